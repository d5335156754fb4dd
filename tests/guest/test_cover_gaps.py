"""`linetrace cover` on a machine that changes under it: what it did not watch is never `missed`."""

import errno
import fcntl
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

from support import (LINETRACE, TRACEFS, TestCase, kernel, line_of, linetrace, linetrace_json, prepared,
                     program, program_source, run, usually_on, without)
from support.kernels import only_if

COUNTED = program("counted")
CLASSIFY = ("-x", COUNTED, "-L", "classify")
KPROBES = Path("/sys/kernel/debug/kprobes/enabled")
SECOND_CPU = Path("/sys/devices/system/cpu/cpu1/online")


def prepare():
    tun = next(kernel().module_debuginfo.rglob("tun.ko"))
    for name, specs in {"gaps-pgid": ["-L", "__x64_sys_getpgid", "-L", "do_getpgid"],
                        "gaps-return": ["-L", "__x64_sys_getpgid%return"],
                        "gaps-tun": ["--kmod", tun, "-L", "tun_chr_open"]}.items():
        linetrace("probes", *kernel().options, *specs, "-o", prepared(name))


def states(result):
    return {line["state"] for file in result["files"] for line in file["lines"]} - {"unprobeable"}


def marked(result, mark):
    """The state and count of the line of counted.c that has this comment."""
    number = line_of(program_source("counted"), f"/* {mark} */")
    return next((line["state"], line["count"]) for file in result["files"] for line in file["lines"]
                if line["line"] == number)


def our_instance():
    return next((TRACEFS / "instances").glob("linetrace_*"))


class GapCase(TestCase):
    def attach(self, *args, prefix=()):
        """Starts `cover`, and returns once it counts."""
        cover = self.start(*prefix, LINETRACE, "cover", "--format", "json", *args)
        for notice in cover.stderr:
            if "counting at" in notice:
                return cover
        self.fail(f"cover exited with {cover.wait()}")

    def stop(self, cover):
        cover.send_signal(signal.SIGINT)
        output, errors = cover.communicate(timeout=60)
        self.assertEqual(cover.returncode, 0, errors)
        return json.loads(output)

    def change(self, path, text):
        """Writes a setting, and puts it back when the test ends."""
        self.addCleanup(Path(path).write_text, Path(path).read_text())
        Path(path).write_text(text)

    def assert_gap(self, result, reason):
        self.assertNotIn("missed", states(result))
        self.assertIn("unsure", states(result))
        self.assertTrue(result["incomplete"])
        self.assertRegex(" ".join(result["notes"]), reason)


class Processors(GapCase):
    def test_cpu_that_comes_online_is_counted(self):
        self.change(SECOND_CPU, "0")
        result = linetrace_json("cover", *CLASSIFY, "sh", "-c",
                                f'echo 1 >{SECOND_CPU} && taskset -c 1 "$0" calls 100', COUNTED)
        self.assertEqual((marked(result, "odd"), marked(result, "even")), (("hit", 100), ("missed", 0)))
        self.assertFalse(result["incomplete"])

    @only_if(lambda kernel: not kernel.has("PREEMPT_RT"))
    def test_spinning_real_time_task_is_neither_waited_for_nor_preempted(self):
        # The kernel's throttling would let a thread that is stuck behind it run once a second.
        self.change("/proc/sys/kernel/sched_rt_runtime_us", "-1")
        self.addCleanup(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, {0})
        process = self.start(COUNTED, "bystand", stdin=subprocess.PIPE)
        process.stdout.readline()
        cover = self.attach(*CLASSIFY, "--pid", process.pid, prefix=("taskset", "-c", "0,1"))
        self.assertEqual({os.sched_getscheduler(int(thread))
                          for thread in os.listdir(f"/proc/{cover.pid}/task")}, {os.SCHED_OTHER})

        spinner = self.start("taskset", "-c", 1, "chrt", "--fifo", 50, "sh", "-c",
                             "echo; while :; do :; done")
        spinner.stdout.readline()
        process.stdin.write("\n" * 3)
        process.stdin.flush()
        for _ in range(3):
            process.stdout.readline()
        self.assertEqual(marked(self.stop(cover), "even"), ("hit", 3))
        self.assertEqual((TRACEFS / "uprobe_events").read_text(), "")
        self.assertIsNone(spinner.poll())


@usually_on("6.1")
class Kernel(GapCase):
    def test_kprobes_switched_off_and_on_again(self):
        self.addCleanup(KPROBES.write_text, "1")
        covers = [self.attach("--map", prepared("gaps-pgid"), prefix=prefix)
                  for prefix in ((), without("/sys/kernel/debug"))]
        KPROBES.write_text("0")
        os.getpgid(os.getpid())
        KPROBES.write_text("1")
        for cover in covers:
            self.assert_gap(self.stop(cover), "kprobes were switched off")

    def test_text_report_gives_the_reason(self):
        self.addCleanup(KPROBES.write_text, "1")
        done = linetrace("cover", "--map", prepared("gaps-pgid"), "sh", "-c", f"echo 0 >{KPROBES}")
        self.assertRegex(" ".join(done.stdout.split()), "because kprobes were switched off")
        self.assertNotRegex(done.stdout, r"##### +\d")

    @only_if(lambda kernel: kernel.has("HIST_TRIGGERS"))
    def test_other_tools_writes_to_our_instance(self):
        def pause_histogram(instance):
            trigger = next(instance.glob("events/linetrace_*/*/trigger"))
            with open(trigger, "a") as file:
                file.write("hist:keys=site:size=128:pause")

        own = ("--pid", os.getpid())
        for name, scope, write in (
                ("trigger", own, pause_histogram),
                ("set_event_pid", own, lambda instance: (instance / "set_event_pid").write_text("1")),
                ("enable", (), lambda instance: (instance / "events/enable").write_text("0"))):
            with self.subTest(name):
                cover = self.attach("--map", prepared("gaps-pgid"), *scope)
                write(our_instance())
                os.getpgid(os.getpid())
                self.assert_gap(self.stop(cover), f"wrote to the probes' `{name}` file")

    def call_with_ftrace_off(self):
        """Newer kernels refuse. Older ones lose count if a probe is removed while it is off."""
        switch = Path("/proc/sys/kernel/ftrace_enabled")
        try:
            switch.write_text("0")
        except OSError as error:
            self.assertEqual(error.errno, errno.EOPNOTSUPP)
        finally:
            os.getpgid(os.getpid())
            switch.write_text("1")

    @only_if(lambda kernel: kernel.has("HIST_TRIGGERS"))
    def test_tracing_on_and_ftrace_enabled_do_not_affect_blocks(self):
        cover = self.attach("--map", prepared("gaps-pgid"), "--pid", os.getpid())
        self.change(TRACEFS / "tracing_on", "0")
        (our_instance() / "tracing_on").write_text("0")
        self.call_with_ftrace_off()
        result = self.stop(cover)
        self.assertEqual(states(result) - {"unsure"}, {"hit", "missed"})
        self.assertFalse(result["incomplete"])

    @usually_on("6.1")
    def test_return_probe_needs_ftrace(self):
        cover = self.attach("--map", prepared("gaps-return"), "--pid", os.getpid())
        self.call_with_ftrace_off()
        result = self.stop(cover)
        # The call is seen after all where the kernel refuses.
        if kernel().series == "6.1" or states(result) != {"hit"}:
            self.assert_gap(result, "ftrace_enabled")

    def test_module_that_is_loaded_again(self):
        run("modprobe", "tun")
        self.addCleanup(run, "rmmod", "tun")
        result = linetrace_json("cover", "--map", prepared("gaps-tun"), "sh", "-c",
                                "rmmod tun && modprobe tun")
        self.assert_gap(result, "module tun was unloaded")


@usually_on("6.1")
class MissedHits(GapCase):
    def test_other_runs_cannot_delete_events_while_missed_hits_are_read(self):
        # A FIFO in place of the profile holds `record` at the moment when it reads that file.
        os.mkfifo("profile")
        record = self.start("unshare", "--mount", "sh", "-ec",
                            f'mount --bind profile {TRACEFS}/kprobe_profile; exec "$@"', "sh",
                            LINETRACE, "record", "--map", prepared("gaps-pgid"), "-F", "true")
        with open("profile", "w") as profile, open("/run/linetrace/events") as lock:
            with self.assertRaises(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            profile.write("  line 0 7\n")
        record.communicate()
        self.assertEqual(linetrace_json("annotate")["lost_events"], 7)


@usually_on("newest")
class Programs(GapCase):
    def test_program_that_never_ran_is_named(self):
        shutil.copy(COUNTED, "other")
        for scope in (), ("--all",):
            result = linetrace_json("cover", *scope, *CLASSIFY, "./other", "calls", 1)
            self.assertRegex(" ".join(result["notes"]), "/counted never ran")
        self.assertEqual(linetrace_json("cover", *CLASSIFY, COUNTED, "calls", 0)["notes"], [])

    def test_program_replaced_under_once(self):
        shutil.copy(COUNTED, "counted")
        process = self.start("./counted", "bystand", stdin=subprocess.PIPE)
        process.stdout.readline()
        cover = self.attach("--once", "-x", "./counted", "-L", "classify", "--pid", process.pid)
        shutil.copy(COUNTED, "new")
        os.replace("new", "counted")
        # Hot sites are retired by probing the others anew, which would now go to the new file.
        process.stdin.write("\n" * 2000)
        process.stdin.flush()
        self.assertRegex(cover.stderr.readline(), "stay armed from now on: .*was replaced")
        result = self.stop(cover)
        self.assertEqual(marked(result, "even"), ("hit", 1))
        self.assert_gap(result, "counted was replaced during the run")

    def test_once_calls_nothing_missed_after_a_sole_hit_was_lost(self):
        spec = ("--once", *CLASSIFY, "-L", "collatz", "-L", "crash")
        shell = self.start("taskset", "-c", 0, "sh", "-c",
                           'read line; "$0" calls 6000; "$0" work; echo; read line', COUNTED,
                           stdin=subprocess.PIPE)
        cover = self.attach(*spec, "--pid", shell.pid)
        cover.send_signal(signal.SIGSTOP)
        # Hits in a process that another run traces make uprobe_profile useless for filling the gap.
        linetrace("cover", *CLASSIFY, COUNTED, "calls", 5)
        shell.stdin.write("\n")
        shell.stdin.flush()
        shell.stdout.readline()
        cover.send_signal(signal.SIGCONT)
        result = self.stop(cover)
        self.assertGreater(result["lost_events"], 0)
        self.assert_gap(result, "hits were lost")

    @only_if(lambda kernel: kernel.has("HIST_TRIGGERS"))
    def test_failed_removal_is_an_error_but_keeps_the_report(self):
        self.addCleanup(linetrace, "clean")
        cover = self.start(LINETRACE, "cover", "--all", *CLASSIFY, "--format", "json", "-o", "out",
                           "sh", "-c", '"$0" calls 2; echo; read line', COUNTED,
                           stdin=subprocess.PIPE)
        cover.stdout.readline()
        with open(our_instance() / "trace_pipe"):
            _, errors = cover.communicate("\n")
        self.assertRegex(errors, "cannot remove .*\n.*linetrace clean")
        self.assertEqual(cover.returncode, 125)
        self.assertEqual(marked(json.loads(Path("out").read_text()), "odd"), ("hit", 2))
