"""The promises of docs/safety.md. The runner fails any test that changes the tracing state."""

import contextlib
import json
import os
import shutil
import signal
from pathlib import Path

from support import (LINETRACE, TRACEFS, TestCase, kernel, line_of, linetrace, linetrace_json, prepared,
                     program, program_source, report, run, tracing_state, usually_on, wait_until, without)

STATE = Path("/run/linetrace")
EXPEDITED = Path("/sys/kernel/rcu_expedited")
TICKER = program("ticker")
TICK = ("-x", TICKER, "-L", "tick")
WATCHERS = ("cover", "stream")


def prepare():
    for name, specs in {"safety-big": ["-L", "fs/namei.c"], "safety-ppid": ["-L", "__do_sys_getppid"],
                        "safety-stacks": ["--stacks", "-L", "__do_sys_getppid:0"],
                        "safety-tun": ["--kmod", next(kernel().module_debuginfo.rglob("tun.ko")),
                                       "-L", "tun_chr_open"]}.items():
        linetrace("probes", *kernel().options, "--no-source", *specs, "-o", prepared(name))


def write(file, text, flags=os.O_TRUNC):
    descriptor = os.open(TRACEFS / file, os.O_WRONLY | flags)
    try:
        os.write(descriptor, text.encode())
    finally:
        os.close(descriptor)


def probe_count():
    return len((TRACEFS / "dynamic_events").read_text().splitlines())


def ticks(result):
    """The count of the line in tick(), in the JSON of cover or annotate."""
    number = line_of(program_source("ticker"), "total += number")
    return [line["count"] for file in result["files"] for line in file["lines"]
            if line["line"] == number and file["path"].endswith("ticker.c")]


class Safety(TestCase):
    def hold(self, subcommand, *options, count=3, ticker=TICKER):
        """Starts a run in a directory of its own, and waits until its command has ticked."""
        directory = self.dir / str(len(list(self.dir.iterdir())))
        directory.mkdir()
        process = self.start(LINETRACE, subcommand, *options, "--", ticker, count, "hold",
                             cwd=directory, start_new_session=True)
        process.dir = directory
        self.addCleanup(self.kill_group, process.pid)
        wait_until(lambda: (directory / "ticked").exists() or process.poll() is not None)
        self.assertIsNone(process.poll(), process.poll() and process.stderr.read())
        return process

    @staticmethod
    def kill_group(group):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)

    @staticmethod
    def kill_with_children(process):
        """As a cgroup is killed: the watchdog and trace-cmd die too."""
        process.send_signal(signal.SIGSTOP)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        for pid in [*map(int, children), process.pid]:
            os.kill(pid, signal.SIGKILL)
        process.wait()

    def stop(self, process, number=signal.SIGTERM):
        process.send_signal(number)
        stdout, stderr = process.communicate()
        self.assertEqual(process.returncode, 128 + number, stderr)
        return stdout, stderr

    def foreign_probe(self):
        write("kprobe_events", "p:probe/theirs __x64_sys_getppid", os.O_APPEND)
        self.addCleanup(write, "kprobe_events", "-:probe/theirs", os.O_APPEND)
        write("events/probe/theirs/filter", "common_pid > 1")
        write("events/probe/theirs/enable", "1")
        self.addCleanup(write, "events/probe/theirs/enable", "0")


@usually_on("newest")
class NothingLeftBehind(Safety):
    def test_each_signal_ends_each_subcommand_with_its_results(self):
        before = tracing_state()
        for subcommand in WATCHERS:
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                with self.subTest(subcommand=subcommand, signal=number):
                    stdout, _ = self.stop(self.hold(subcommand, *TICK), number)
                    self.assertIn("total += number", stdout)
                    self.assertEqual(tracing_state(), before)

    def test_a_closed_pipe_is_no_error(self):
        for subcommand in WATCHERS:
            with self.subTest(subcommand):
                process = self.start(LINETRACE, subcommand, *TICK, "sh", "-c",
                                     f"{TICKER} 3 >/dev/null")
                process.stdout.close()
                self.assertEqual(process.wait(), 0)

    def test_duration_ends_the_command_and_gives_0(self):
        done = linetrace("cover", *TICK, "--duration", 1, TICKER, 1, "hold")
        self.assertIn("total += number", done.stdout)

    def test_a_signal_while_installing_stops_at_once(self):
        process = self.start(LINETRACE, "record", "--map", prepared("safety-big"), "touch", "ran")
        wait_until(lambda: probe_count() > 5)
        process.send_signal(signal.SIGINT)
        self.assertIn("interrupted while installing", process.communicate()[1])
        self.assertEqual((process.returncode, os.listdir()), (128 + signal.SIGINT, []))

    def test_clean_undoes_a_kill_while_installing(self):
        before = tracing_state()
        process = self.start(LINETRACE, "probes", "--install", "--map", prepared("safety-big"))
        wait_until(lambda: probe_count() > 5)
        self.kill_with_children(process)
        self.assertEqual(EXPEDITED.read_text(), "1\n")
        listed = linetrace("clean", "--list").stdout
        self.assertRegex(listed, r"rcu_expedited\ngroup linetrace \(left by a dead run\)")
        self.assertNotEqual(tracing_state(), before)
        linetrace("clean")
        self.assertEqual(tracing_state(), before)
        self.assertEqual(linetrace("clean", "--list").stdout, "")

    def test_clean_undoes_a_kill_of_trace_cmd_too(self):
        process = self.hold("record", *TICK, "-F", "-p", "function", "-l", "vfs_read", "-e",
                            "sched:sched_switch", "-B", "second")
        self.kill_with_children(process)
        self.assertEqual((TRACEFS / "current_tracer").read_text(), "function\n")
        linetrace("clean")
        self.assertEqual(os.listdir(process.dir), ["ticked"])

    def test_the_next_run_undoes_a_kill(self):
        before = tracing_state()
        for subcommand in WATCHERS:
            with self.subTest(subcommand):
                process = self.hold(subcommand, *TICK)
                self.kill_with_children(process)
                self.assertNotEqual(tracing_state(), before)
                self.assertIn("earlier run", linetrace("cover", *TICK, "true").stderr)
                self.assertEqual(tracing_state(), before)

    def test_clean_undoes_a_kill_of_why_or_of_a_run_with_stacks(self):
        before = tracing_state()
        for words in (["why"], ["record", "--map", prepared("safety-stacks")]):
            with self.subTest(words[0]):
                process = self.hold(*words)
                self.kill_with_children(process)
                self.assertNotEqual(tracing_state(), before)
                linetrace("clean")
                self.assertEqual(tracing_state(), before)

    def test_a_signal_ends_the_wait_for_the_reader_of_a_fifo(self):
        os.mkfifo("fifo")
        stream = self.start(LINETRACE, "stream", *TICK, "-o", "fifo")
        wait_until(probe_count)
        stream.send_signal(signal.SIGTERM)
        self.assertEqual(stream.wait(60), 128 + signal.SIGTERM)

    def test_a_state_directory_of_another_user_is_refused(self):
        STATE.mkdir(exist_ok=True)
        os.chown(STATE, 65534, -1)
        self.addCleanup(os.chown, STATE, 0, -1)
        self.assertIn("other than root", linetrace("clean", status=125).stderr)


@usually_on("newest")
class Company(Safety):
    def test_runs_at_once_each_get_their_own_result_and_clean_spares_them(self):
        first = self.hold("record", *TICK, "-F", count=2)
        second = self.hold("record", *TICK, "-F", count=3)
        cover = self.hold("cover", *TICK, "--format", "json", "-o", "out.json", count=4)
        stream = self.hold("stream", *TICK, count=5)
        during = tracing_state()
        linetrace("clean")
        self.assertEqual(tracing_state(), during)
        for process in (first, second, cover):
            self.stop(process)
        stdout, stderr = self.stop(stream)
        self.assertEqual(stdout.count("total += number"), 5, stdout + stderr)
        results = [first.dir / "trace.dat", second.dir / "trace.dat", cover.dir / "out.json"]
        self.assertEqual([ticks(linetrace_json("annotate", r)) for r in results], [[2], [3], [4]])

    def test_seven_runs_that_start_together_each_get_their_result(self):
        ppid = "--map", prepared("safety-ppid")
        runs = [self.start(LINETRACE, *words, *ppid, "sh", "-c", "sh -c :; cd /missing")
                for name in "ab" for words in (["record", "-F", "-c", "-o", f"{name}.dat"],
                                               ["cover", "--format", "json", "-o", f"{name}.json"],
                                               ["stream", "-o", f"{name}.txt"])]
        why = self.start(LINETRACE, "why", *ppid, "sh", "-c", "cd /missing")
        for process in runs:
            errors = process.communicate()[1]
            self.assertEqual(process.returncode, 2, errors)
        self.assertIn("ENOENT", "".join(why.communicate()))
        for name in "a.dat", "b.dat", "a.json", "b.json":
            self.assertEqual({line["count"] for file in linetrace_json("annotate", name)["files"]
                              for line in file["lines"] if line["state"] == "hit"}, {2}, name)
        for name in "a.txt", "b.txt":
            self.assertIn("getppid", Path(name).read_text())

    def test_runs_on_one_kernel_function_count_apart_beside_perf_probe(self):
        # Given no debuginfo, perf goes by kallsyms.
        run(*without("/usr/lib/debug"), "perf", "probe", "--add", "theirs=__x64_sys_getppid")
        self.addCleanup(write, "kprobe_events", "-:probe/theirs", os.O_APPEND)
        cover = "cover", "--map", prepared("safety-ppid"), "--format", "json", "-o"
        shell = "sh -c :"  # A shell asks for its parent once.
        done = run("perf", "stat", "-x,", "-e", "probe:theirs", "sh", "-c", '"$@"', "sh",
                   LINETRACE, *cover, "outer.json", "sh", "-c", f'{shell}; {shell}; "$@"', "sh",
                   LINETRACE, *cover, "inner.json", *shell.split())
        inner, outer = ({line["count"] for file in json.loads(Path(name).read_text())["files"]
                         for line in file["lines"] if line["state"] == "hit"} for name in ("inner.json", "outer.json"))
        # A command that linetrace holds asks once too, before its own run has begun to count.
        self.assertEqual((inner, outer), ({1}, {5}))
        self.assertRegex(done.stderr, r"(?m)^7,,probe:theirs")

    def test_a_private_buffer_leaves_another_tracer_its_events_and_data(self):
        self.foreign_probe()
        os.getppid()
        done = linetrace("record", "--map", prepared("safety-ppid"), "-F", "-B", "mine", "sh", "-c", ":")
        self.assertNotIn("someone else", done.stderr)
        self.assertIn("kernel/sys.c", report())
        self.assertRegex((TRACEFS / "trace").read_text(), rf"-{os.getpid()} .* theirs:")

    def test_the_top_buffer_is_taken_with_a_warning_and_given_back(self):
        self.foreign_probe()
        before = tracing_state()
        self.assertRegex(linetrace("record", *TICK, "true").stderr, "someone else.*\n.*-B")
        self.assertEqual(tracing_state(), before)
        self.assertEqual((TRACEFS / "events/probe/theirs/filter").read_text(), "common_pid > 1\n")

    def test_what_another_user_turned_off_hides_no_line(self):
        switch = Path("/sys/kernel/debug/kprobes/enabled")
        switch.write_text("0")
        self.addCleanup(switch.write_text, "1")
        self.assertIn("kprobes are turned off",
                      linetrace("cover", "--map", prepared("safety-ppid"), "true", status=125).stderr)
        self.addCleanup(write, "tracing_cpumask", (TRACEFS / "tracing_cpumask").read_text())
        write("tracing_cpumask", "1")
        linetrace("record", *TICK, "taskset", "2", TICKER, 3)
        self.assertEqual(ticks(linetrace_json("annotate")), [3])

    def test_a_module_can_unload_in_mid_run(self):
        tun = ("cover", "--map", prepared("safety-tun"))
        self.assertIn("not loaded", linetrace("probes", "--install", *tun[1:], status=125).stderr)
        run("modprobe", "tun")
        result = linetrace_json(*tun, "sh", "-c", ": </dev/net/tun && rmmod tun")
        self.assertIn("hit", {line["state"] for file in result["files"] for line in file["lines"]})

    def test_a_program_written_over_in_mid_run_gets_no_stale_probes(self):
        shutil.copy(TICKER, "ticker")
        process = self.start(LINETRACE, "stream", "--all", "-x", "./ticker", "-L", "main")
        wait_until(lambda: any(file.read_text() for file in TRACEFS.glob("instances/*/set_event")))
        shutil.copyfile(program("ticker-other"), "ticker")
        self.assertEqual(probe_count(), 0)
        self.assertIn("overwritten", process.communicate()[1])


@usually_on("newest")
class Hazards(Safety):
    def test_probed_returns_leave_a_shell_its_setjmp_and_vfork(self):
        done = linetrace("stream", "-x", "libc", "-L", "*setjmp*%return", "-L", "*fork%return", "-L", "wait3%return",
                         "dash", "-c", "command eval '${missing?}'; /bin/true; echo survived >out")
        self.assertEqual(Path("out").read_text(), "survived\n")
        self.assertRegex(done.stdout, r"setjmp\w*: returned")
        self.assertEqual(done.stdout.count("vfork: returned"), 2)
        self.assertIn("wait3: returned", done.stdout)

    def test_probes_leave_the_results_of_harmful_instructions_alone(self):
        for name in ("hazards", "hazards-gc"):
            with self.subTest(name):
                done = linetrace("stream", "-x", program(name), "-L", "hazards.c", "sh", "-c",
                                 f"{program(name)} >out")
                self.assertEqual(Path("out").read_text(), run(program(name)).stdout)
                self.assertIn("vpor ff\n", Path("out").read_text())
                for hazard in "vpor vpcmpeqb vpxor lock cs notrack int3 hlt".split():
                    self.assertIn(f" on_{hazard}:", done.stdout)
