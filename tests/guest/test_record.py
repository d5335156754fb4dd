"""`linetrace record` and `probes --install`, with the real trace-cmd."""

import os
import pwd
import re
import shutil
import signal
from pathlib import Path

from support import (BUILD, LINETRACE, TRACEFS, TestCase, kernel, linetrace, linetrace_json, prepared,
                     program, report, run, usually_on, wait_until)

TICK = ("-x", program("ticker"), "-L", "tick:0")
WHOLE_TICK = (*TICK[:3], "tick")


def prepare():
    linetrace("probes", *kernel().options, "-L", "map_write", "-o", prepared("record.map"))


def hits(trace="trace.dat"):
    """How many line events each task has in a trace, most first."""
    tasks = re.findall(r"-(\d+) +\[\d+\].*: line\d*: ", report(trace, "-N"))
    return sorted((tasks.count(task) for task in set(tasks)), reverse=True)


def refusing(times):
    return {"LD_PRELOAD": str(program("librefuse.so")), "REFUSALS": str(times),
            "ASAN_OPTIONS": "verify_asan_link_order=0"}


def offsets(definitions):
    return [int(offset, 16) for offset in re.findall(r":(0x\w+) site=", definitions)]


@usually_on("newest")
class Record(TestCase):
    def test_lines_show_inside_a_call_graph_without_the_probe_machinery(self):
        run(BUILD / "linetrace-cmd-record", "--map", prepared("record.map"), "-p", "function_graph",
            "-g", "proc_uid_map_write", program("failing"), "uidmap_overlap", status=1)
        text = report()
        line = kernel().line_of("kernel/user_namespace.c", "if (mappings_overlap(")
        self.assertRegex(text, rf"(?s)proc_uid_map_write\(\).*user_namespace.c:{line}:.*kfree")
        self.assertNotRegex(text, "kprobe(?!-optimize)|optimized_callback|pre_handler|singlestep")
        self.assertEqual(os.listdir(), ["trace.dat"])

    def test_follow_and_user_act_on_the_command_and_its_status_comes_back(self):
        spaced = self.dir / "a b#" / "tick er"
        spaced.parent.mkdir()
        shutil.copy(program("ticker"), spaced)
        done = linetrace("record", "-x", spaced, "-L", "tick:0", "-F", "--user", "nobody", "-o", "a b",
                         "sh", "-c", '"$0" 5 >/dev/null; exec "$0" 3 42', spaced, status=42)
        self.assertEqual(done.stdout, f"{pwd.getpwnam('nobody').pw_uid}\n")
        self.assertEqual(hits("a b"), [3])

    def test_children_are_followed_and_values_filtered_in_a_pid_namespace(self):
        run("unshare", "--pid", "--fork", "--mount-proc", LINETRACE, "record", *TICK[:3],
            "tick:0 n=%di:s32", "--filter", "n >= 6", "-Fc", "-B", "mine", program("ticker"), 10,
            "fork")
        self.assertEqual(hits(), [4, 4])

    def test_pid_takes_every_thread_until_the_process_exits(self):
        ticker = self.start(program("ticker"), 5, "threads")
        wait_until(Path("ready").exists)
        recorder = self.start(LINETRACE, "record", *TICK, "--pid", ticker.pid)
        self.assertIn("Ctrl-C", recorder.stderr.readline())
        run(program("ticker"), 9)
        Path("go").touch()
        self.assertEqual(recorder.wait(), 0)
        self.assertEqual(hits(), [5, 5, 5])

    def test_trace_cmds_own_pid_option_ends_with_the_process(self):
        ticker = self.start(program("ticker"), 5, "threads")
        wait_until(Path("ready").exists)
        recorder = self.start(LINETRACE, "record", *TICK, "-P", ticker.pid)
        self.assertIn("Ctrl-C", recorder.stderr.readline())
        Path("go").touch()
        self.assertEqual(recorder.wait(), 0)
        self.assertEqual(hits(), [5])

    def test_hits_that_the_kernel_missed_are_noted_in_the_trace(self):
        # Recording a hit on the second function calls the first.
        done = linetrace("record", "--no-source", "-L", "strnlen_user_nofault:0", "-L",
                         "do_sys_openat2:0 +0(%si):ustring", "-F", "true")
        missed = re.search(r"missed (\d+) hits", done.stderr)[1]
        self.assertIn(f"hits_{missed};", run("trace-cmd", "dump", "--events").stdout)

    def test_a_signal_reaches_the_command_and_saves_the_trace(self):
        recorder = self.start(LINETRACE, "record", *TICK, program("ticker"), 4, "hold")
        wait_until(Path("ticked").exists)
        recorder.send_signal(signal.SIGHUP)
        self.assertEqual(recorder.wait(), 128 + signal.SIGHUP)
        self.assertEqual(hits(), [4])

    def test_a_failed_run_leaves_the_earlier_trace(self):
        Path("small").mkdir()
        run("mount", "-t", "tmpfs", "-o", "size=256k", "none", "small")
        self.addCleanup(run, "umount", "small")
        Path("small/t.dat").write_text("earlier")
        Path("plain").touch()
        for options, status, message in [
            (["missing"], 127, "missing: command not found"),
            (["./plain"], 126, "Permission denied"),
            (["-e", "no_such_event", "true"], 125, "(?s)No events enabled.*trace-cmd failed"),
            (["--filter", "comm >> 1", "true"], 2, "filter"),
            (["-L", "main", "--max-sites", "2", "true"], 125, r"needs \d+ probe sites"),
            (["true"], 125, "No space left"),
        ]:
            with self.subTest(options):
                done = linetrace("record", *TICK, "-o", "small/t.dat", *options, status=status)
                self.assertRegex(done.stderr, message)
                self.assertEqual(os.listdir("small"), ["t.dat"])
                self.assertEqual(Path("small/t.dat").read_text(), "earlier")


@usually_on("newest")
class Install(TestCase):
    def test_installed_probes_serve_plain_trace_cmd_until_clean(self):
        self.addCleanup(linetrace, "clean")
        linetrace("probes", "--map", prepared("record.map"), "--install")
        again = linetrace("probes", *TICK, "--install", status=125)
        self.assertIn("group linetrace has events already", again.stderr)
        linetrace("probes", *TICK, "--install", "--group", "other")
        run("trace-cmd", "record", "-B", "plain", "-e", "linetrace", program("failing"),
            "uidmap_overlap")
        line = kernel().line_of("kernel/user_namespace.c", "if (mappings_overlap(")
        self.assertIn(f"kernel/user_namespace.c:{line}:", report())
        self.assertEqual(linetrace("clean", "--list").stdout,
                         "group linetrace (installed)\ngroup other (installed)\n")

    def test_the_kernel_takes_the_printed_definitions(self):
        self.addCleanup(linetrace, "clean")
        lines = linetrace("probes", "--map", prepared("record.map")).stdout.splitlines()
        events = os.open(TRACEFS / "kprobe_events", os.O_WRONLY | os.O_APPEND)
        self.addCleanup(os.close, events)
        for line in lines[:5]:
            os.write(events, line.encode())
        self.assertEqual(len((TRACEFS / "kprobe_events").read_text().splitlines()), 5)

    def test_a_refused_site_moves_within_its_block(self):
        self.addCleanup(linetrace, "clean")
        planned = offsets(linetrace("probes", *WHOLE_TICK).stdout)
        linetrace("probes", *WHOLE_TICK, "--install", "-o", "moved.map", env=refusing(1))
        installed = offsets((TRACEFS / "uprobe_events").read_text())
        self.assertGreater(installed[0], planned[0])
        self.assertEqual(installed, offsets(linetrace("probes", "--map", "moved.map").stdout))

    def test_a_site_with_nowhere_to_move_is_unprobeable_not_missed(self):
        done = linetrace("record", *WHOLE_TICK, "-L", "threads_run", program("ticker"), 2,
                         env=refusing(100))
        self.assertIn("the kernel refused 1 of", done.stderr)
        lines = [line for file in linetrace_json("annotate")["files"] for line in file["lines"]]
        self.assertTrue(any("the kernel" in line.get("reason", "") for line in lines), lines)

    def test_a_kernel_without_uprobes_still_carries_the_map(self):
        Path("nothing").touch()
        run("unshare", "-m", "sh", "-c", f'mount -o bind,ro nothing {TRACEFS}/uprobe_events; exec "$@"',
            "-", LINETRACE, "record", "--map", prepared("record.map"), "-F", program("failing"),
            "uidmap_overlap", status=1)
        self.assertIn("if (mappings_overlap(", report())

    def test_a_map_of_another_build_is_refused(self):
        shutil.copy(program("ticker"), "ticker")
        linetrace("probes", "-x", "./ticker", "-L", "tick", "-o", "tick.map")
        shutil.copy(program("ticker-other"), "ticker")
        done = linetrace("probes", "--map", "tick.map", "--install", status=125)
        self.assertIn("build id", done.stderr)

    def test_each_missing_condition_has_its_message(self):
        record = [LINETRACE, "record", "--map", prepared("record.map"), "/bin/true"]
        hidden = "mount -t tmpfs none /sys/kernel/tracing; mount -t tmpfs none /sys/kernel/debug"
        lockdown = ("mount -t tmpfs none /sys/kernel/security; "
                    "echo 'none [confidentiality]' >/sys/kernel/security/lockdown")
        for wrapper, message in [
            (["setpriv", "--reuid=65534"], "needs root"),
            (["env", "PATH=/nowhere"], "needs trace-cmd"),
            (["unshare", "-m", "sh", "-c", f'{hidden}; exec "$@"', "-"], "tracefs is not mounted"),
            (["unshare", "-m", "sh", "-c", f'{lockdown}; exec "$@"', "-"], "lockdown"),
            (["unshare", "-m", "sh", "-c", f'{hidden}; mkdir {TRACEFS}/events; exec "$@"', "-"],
             "no kprobes"),
        ]:
            with self.subTest(message):
                self.assertIn(message, run(*wrapper, *record, status=125).stderr)
