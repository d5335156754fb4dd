"""What a run does when it is killed or signalled, and when the machine changes under it."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

from support import (LINETRACE, TRACEFS, TestCase, kernel, line_of, linetrace, linetrace_json, prepared,
                     program, program_source, report, run, tracing_state, usually_on, wait_until)

TICKER = program("ticker")
TICK = ("-x", TICKER, "-L", "tick")
COPY = ("-x", "./ticker", "-L", "main", "-L", "tick")
KPROBES = Path("/sys/kernel/debug/kprobes/enabled")


def prepare():
    for name, spec in {"lifecycle-ppid": "__do_sys_getppid", "lifecycle-many": "fs/pipe.c",
                       "lifecycle-big": "fs/namei.c"}.items():
        linetrace("probes", *kernel().options, "--no-source", "-L", spec, "-o", prepared(name))


def write(file, text, flags=os.O_TRUNC):
    descriptor = os.open(TRACEFS / file, os.O_WRONLY | flags)
    try:
        os.write(descriptor, text.encode())
    finally:
        os.close(descriptor)


def probes():
    return (TRACEFS / "dynamic_events").read_text().splitlines()


def ticks(result):
    number = line_of(program_source("ticker"), "total += number")
    return [line["count"] for file in result["files"] for line in file["lines"] if line["line"] == number]


class Lifecycle(TestCase):
    def hold(self, *words):
        """Starts a run, and waits until its command is running."""
        Path("running").unlink(missing_ok=True)
        process = self.start(LINETRACE, *words, "--", "sh", "-c", ": >running; exec sleep 1000",
                             start_new_session=True)
        self.addCleanup(self.kill_group, process.pid)
        wait_until(lambda: Path("running").exists() or process.poll() is not None)
        self.assertIsNone(process.poll(), process.poll() and process.stderr.read())
        return process

    @staticmethod
    def kill_group(group):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)

    def wait_for_watchdog(self):
        wait_until(lambda: not list(Path("/run/linetrace").glob("run.*")))


@usually_on("6.1")
class Killed(Lifecycle):
    def test_a_new_build_copied_just_after_kill_9_runs_unharmed(self):
        before = tracing_state()
        for words in (["stream", "--all"], ["record", "-F", "-p", "function", "-l", "vfs_read"], ["cover", "--all"]):
            with self.subTest(words[0]):
                shutil.copy(TICKER, "ticker")
                self.kill_group(self.hold(*words, *COPY).pid)
                shutil.copyfile(program("ticker-other"), "ticker")
                self.assertEqual(probes(), [])
                self.assertEqual(run("./ticker", 3).stdout, "0\n")
                self.assertEqual(tracing_state(), before)
                self.assertEqual(sorted(os.listdir()), ["running", "ticker"])

    def test_why_and_an_unfinished_install_leave_nothing_after_kill_9(self):
        before = tracing_state()
        self.hold("why", "--map", prepared("lifecycle-ppid")).kill()
        self.wait_for_watchdog()
        self.assertEqual(tracing_state(), before)
        process = self.start(LINETRACE, "probes", "--install", "--map", prepared("lifecycle-big"))
        wait_until(lambda: len(probes()) > 5)
        process.kill()
        process.wait()
        linetrace("clean")  # It waits for the watchdog.
        self.assertEqual(tracing_state(), before)


class Writes(Lifecycle):
    def test_opens_that_change_no_code_leave_the_run_and_its_counts_alone(self):
        shutil.copy(TICKER, "ticker")
        script = ("./ticker 1; touch ticker; ./ticker 2; : >>ticker; ./ticker 4; echo tail >>ticker;"
                  f"dd if={TICKER} of=ticker conv=notrunc bs=1M 2>/dev/null; sleep 1.5; ./ticker 8")
        self.assertEqual(ticks(linetrace_json("cover", *COPY, "sh", "-c", script)), [15])

    def test_code_written_in_place_runs_only_when_the_probes_are_gone(self):
        shutil.copy(TICKER, "ticker")
        process = self.start(LINETRACE, "stream", "--all", *COPY)
        self.assertIn("tracing at", process.stderr.readline())
        run("touch", "ticker")
        with open("ticker", "r+b") as file:
            file.write(Path(program("ticker-other")).read_bytes())
        self.assertEqual(run("./ticker", 3).stdout, "0\n")
        self.assertEqual(probes(), [])
        self.assertIn("overwritten", process.communicate()[1])


@usually_on("6.1")
class Signalled(Lifecycle):
    def test_a_signal_before_the_command_starts_gives_128_and_its_number(self):
        for words, number in ((["cover", "--fail-under", "99", "-o", "out"], signal.SIGTERM),
                              (["record", "-o", "out"], signal.SIGTERM),
                              (["stream", "-o", "out"], signal.SIGHUP), (["why", "-o", "out"], signal.SIGINT)):
            with self.subTest(words[0]):
                Path("out").write_text("earlier")
                process = self.start(LINETRACE, *words, "--map", prepared("lifecycle-big"), "touch", "ran")
                wait_until(lambda: probes() or process.poll() is not None)
                process.send_signal(number)
                self.assertEqual(process.wait(), 128 + number, process.stderr.read())
                self.assertEqual((os.listdir(), Path("out").read_text()), (["out"], "earlier"))


@usually_on("6.1")
class User(Lifecycle):
    def test_the_command_of_another_user_is_traced(self):
        words = "--user", "nobody", *TICK, "sh", "-c", f"{TICKER} 3 >/dev/null; test $(id -un)$USER = nobodynobody"
        self.assertEqual(ticks(linetrace_json("cover", *words)), [3])
        self.assertEqual(linetrace("stream", *words).stdout.count("total += number"), 3)


@usually_on("newest")
class Settings(Lifecycle):
    def test_a_failed_recording_leaves_no_pid_filter_and_others_their_filters_and_triggers(self):
        os.mkdir("full")
        run("mount", "-t", "tmpfs", "-o", "size=64k", "none", "full")
        self.addCleanup(run, "umount", self.dir / "full")
        write("events/sched/sched_wakeup/filter", "pid == 7")
        self.addCleanup(write, "events/sched/sched_wakeup/filter", "0")
        write("events/sched/sched_process_exit/trigger", "snapshot if pid == 1", os.O_APPEND)
        self.addCleanup(write, "events/sched/sched_process_exit/trigger", "!snapshot", os.O_APPEND)
        linetrace("record", *TICK, "-F", "-c", "-e", "sched:sched_switch", "-f", "prev_pid == 1",
                  "-o", "full/trace.dat", TICKER, 3, status=125)
        self.assertEqual([(TRACEFS / file).read_text() for file in (
            "set_ftrace_pid", "events/sched/sched_wakeup/filter", "events/sched/sched_process_exit/enable",
            "events/sched/sched_switch/filter")], ["no pid\n", "pid == 7\n", "0*\n", "none\n"])
        # A filter with no PID left reads as empty, and matches no task.
        write("trace", "")
        write("events/task/task_newtask/enable", "1")
        self.addCleanup(write, "events/task/task_newtask/enable", "0")
        run("true")
        self.assertIn("task_newtask", (TRACEFS / "trace").read_text())

    def test_slow_removal_is_announced_if_the_probes_are_many(self):
        normal = Path("/sys/kernel/rcu_normal")
        self.addCleanup(normal.write_text, normal.read_text())
        normal.write_text("1")
        self.assertNotIn("slow", linetrace("stream", *TICK, "true").stderr)
        done = linetrace("stream", "--map", prepared("lifecycle-many"), "--", "sh", "-c", f"echo 0 >{normal}")
        self.assertRegex(done.stderr, "slow.*rcu_normal")


@usually_on("newest")
class Changes(Lifecycle):
    def test_a_recording_survives_modules_that_come_and_go(self):
        restrict = Path("/proc/sys/kernel/kptr_restrict")
        self.addCleanup(restrict.write_text, restrict.read_text())
        restrict.write_text("2")
        churn = self.start("sh", "-c", "until [ -e stop ]; do modprobe tun; rmmod tun; done")
        self.addCleanup(churn.wait)
        self.addCleanup((self.dir / "stop").touch)
        linetrace("record", *TICK, "-F", "-p", "function", "-l", "do_exit", TICKER, 3)
        self.assertRegex(report(), "function: +do_exit")
        self.assertEqual(restrict.read_text(), "2\n")

    def test_kprobes_switched_off_for_a_moment_are_reported(self):
        self.addCleanup(KPROBES.write_text, "1")
        words = "--map", prepared("lifecycle-ppid"), "sh", "-c", f"echo 0 >{KPROBES}; sh -c :; echo 1 >{KPROBES}"
        for subcommand in ("stream", "record"):
            self.assertRegex(linetrace(subcommand, *words).stderr, "hits may be missing: kprobes")
        result = linetrace_json("annotate")
        self.assertTrue(result["incomplete"])
        self.assertRegex(" ".join(result["notes"]), "kprobes .* switched off")

    def test_a_cpu_that_comes_online_is_streamed_and_is_reported_by_record(self):
        online = Path("/sys/devices/system/cpu/cpu1/online")
        self.addCleanup(online.write_text, "1")
        command = "sh", "-c", f"echo 1 >{online}; taskset 2 {TICKER} 3"
        online.write_text("0")
        self.assertEqual(linetrace("stream", *TICK, *command).stdout.count("total += number"), 3)
        online.write_text("0")
        self.assertIn("CPU 1 came online", linetrace("record", *TICK, "-B", "new", *command).stderr)
        self.assertNotIn("missed", {line["state"] for file in linetrace_json("annotate")["files"]
                                    for line in file["lines"]})
