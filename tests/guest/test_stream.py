"""`linetrace stream`: what it prints, how it ends, and what its own output causes."""

import json
import os
import pty
import re
import select
import signal
import subprocess
from pathlib import Path

from support import (LINETRACE, TRACEFS, TestCase, kernel, line_of, linetrace, prepared, program,
                     program_source, run, usually_on, wait_until)

COUNTED = program("counted")
ENTRY = ("-x", COUNTED, "-L", "classify:0")
KERNEL_MAPS = {"stream-getppid.map": "__do_sys_getppid:0", "stream-pipe.map": "*pipe_write@fs/pipe.c:0",
               "stream-tty.map": "flush_to_ldisc:0"}


def prepare():
    for name, spec in KERNEL_MAPS.items():
        linetrace("probes", *kernel().options, "-L", spec, "-o", prepared(name))


def objects(text):
    return [json.loads(row) for row in text.splitlines()]


class StreamCase(TestCase):
    def attach(self, *args, **options):
        """Starts `stream`, and returns once it traces."""
        stream = self.start(LINETRACE, "stream", *args, **options)
        self.assertIn("tracing at", stream.stderr.readline())
        return stream


class Output(StreamCase):
    def test_text_has_a_header_and_the_lines_in_order_and_the_status_comes_back(self):
        done = linetrace("stream", "--header", "-x", COUNTED, "-L", "classify", "sh", "-c",
                         '"$0" calls 2; exit 7', COUNTED, status=7)
        header, *rows = done.stdout.splitlines()
        self.assertRegex(header, r"^# +TASK-PID +\[CPU\]")
        odd = line_of(program_source("counted"), "/* odd */")
        self.assertRegex(rows[-2], rf"^ +counted-\d+ +\[00\d\] +\d+\.\d{{6}}: "
                                   rf"\S*counted.c:{odd}:\d+ classify: odds\+\+;")
        self.assertTrue(rows[-1].endswith("classify: }"), rows[-1])
        self.assertEqual(rows[:len(rows) // 2][-2].split(": ", 1)[1], rows[-2].split(": ", 1)[1])

    def test_json_is_in_time_order_across_cpus_and_has_the_output_to_itself(self):
        done = linetrace("stream", "--format", "json", "--map", prepared("stream-getppid.map"),
                         "bash", "-c", 'for cpu in 0 1; do taskset -c $cpu "$0" calls 1500 & done; '
                         "wait; echo done", COUNTED)
        hits = [hit for hit in objects(done.stdout) if hit["comm"] == "counted"]
        self.assertEqual([sum(hit["cpu"] == cpu for hit in hits) for cpu in (0, 1)], [1500, 1500])
        self.assertEqual([hit["time"] for hit in hits], sorted(hit["time"] for hit in hits))
        self.assertLessEqual({"time", "cpu", "pid", "comm", "path", "line", "column", "function",
                              "values"}, set(hits[0]))
        self.assertIn("done\n", done.stderr)

    def test_lost_events_are_reported_in_place_and_add_up(self):
        stream = self.attach("--format", "json", "--buffer-size", 16,
                             "--map", prepared("stream-getppid.map"))
        stream.send_signal(signal.SIGSTOP)
        run("taskset", "-c", 0, COUNTED, "calls", 5000)
        stream.send_signal(signal.SIGCONT)
        stream.send_signal(signal.SIGINT)
        output, notices = stream.communicate()
        loss, *hits = objects(output)
        # The events that give tasks their names are lost too.
        self.assertAlmostEqual(loss["lost"] + len(hits), 5002, delta=2)
        self.assertIn(f"{loss['lost']} events were lost", notices)

    def test_the_top_level_buffer_keeps_its_size(self):
        linetrace("stream", *ENTRY, "--buffer-size", 16, "true")
        self.assertGreater(int(re.findall(r"\d+", (TRACEFS / "buffer_size_kb").read_text())[-1]), 1000)


@usually_on("6.1")
class Ending(StreamCase):
    def test_duration_ends_it_and_its_command(self):
        linetrace("stream", *ENTRY, "--duration", 0.2, "sleep", 1000)

    def test_reader_that_leaves_ends_it_though_nothing_is_printed(self):
        stream = self.attach(*ENTRY)
        stream.stdout.close()
        self.assertEqual(stream.wait(60), 0)

    def test_head_ends_it_and_a_busy_command(self):
        done = run("bash", "-o", "pipefail", "-c", '"$@" | head -n 3', "bash", LINETRACE, "stream",
                   *ENTRY, COUNTED, "spin")
        self.assertEqual(done.stdout.count(" classify: "), 3)

    def test_signal_ends_it_though_its_reader_has_stalled(self):
        stream = self.attach(*ENTRY)
        run(COUNTED, "calls", 3000)
        stream.terminate()
        self.assertEqual(stream.wait(60), 0)

    def test_pid_takes_later_threads_and_ends_with_the_process(self):
        process = self.start(COUNTED, "threads", stdin=subprocess.PIPE)
        process.stdout.readline()
        stream = self.attach("--format", "json", *ENTRY, "--pid", process.pid)
        run(COUNTED, "calls", 9)
        process.communicate("\n")
        pids = [hit["pid"] for hit in objects(stream.communicate(timeout=60)[0])]
        self.assertEqual(sorted(map(pids.count, set(pids))), [3, 5, 7])

    def test_tid_takes_one_thread_and_ctrl_c_ends_it(self):
        server = self.start(program("server"))
        tasks = Path(f"/proc/{server.pid}/task")
        wait_until(lambda: len(os.listdir(tasks)) == 2)
        thread = max(map(int, os.listdir(tasks)))
        stream = self.attach("--format", "json", "-x", program("server"), "-L", "dispatch:0",
                             "--tid", thread)
        self.assertEqual({json.loads(stream.stdout.readline())["pid"] for _ in range(8)}, {thread})
        stream.send_signal(signal.SIGINT)
        self.assertEqual(stream.wait(60), 0)

    def test_in_a_pid_namespace_a_command_is_watched_and_a_pid_is_refused(self):
        inside = ("unshare", "--pid", "--fork", "--mount-proc")
        done = run(*inside, LINETRACE, "stream", *ENTRY, COUNTED, "calls", 3)
        self.assertEqual(len(re.findall(r"counted-\d+ .* classify: ", done.stdout)), 3)
        for subcommand, option in (("stream", "--pid"), ("record", "--tid")):
            done = run(*inside, "sh", "-c", '"$@"; exit $?', "sh", LINETRACE, subcommand, *ENTRY,
                       option, 1, status=125)
            self.assertIn(f"{option} cannot be used inside a PID namespace", done.stderr)


@usually_on("6.1")
class Feedback(StreamCase):
    def test_own_pipeline_is_not_traced(self):
        script = '"$@" 2>notices | cat | cat >output'
        pipeline = self.start("sh", "-c", script, "sh", LINETRACE, "stream", "--duration", 2,
                              "--map", prepared("stream-pipe.map"))
        wait_until(lambda: Path("notices").exists() and Path("notices").read_text())
        reader, writer = os.pipe()
        os.write(writer, b"x")
        os.close(reader)
        os.close(writer)
        pipeline.wait(60)
        tasks = re.findall(r"^ *(\S+)-(\d+) ", Path("output").read_text(), re.MULTILINE)
        self.assertIn(str(os.getpid()), [pid for _, pid in tasks])
        self.assertFalse({"cat", "linetrace"} & {name for name, _ in tasks})

    def test_loop_through_a_terminal_gets_a_warning(self):
        master, terminal = pty.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, terminal)
        stream = self.attach("--map", prepared("stream-tty.map"), stdout=terminal)
        os.write(terminal, b"start\n")
        while stream.stderr not in select.select([master, stream.stderr], [], [], 60)[0]:
            self.assertTrue(os.read(master, 4096))
        stream.terminate()
        self.assertRegex(stream.communicate()[1], "has not paused.*\n.*-o")
