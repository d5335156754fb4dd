"""`linetrace cover`: its counts against the truth, in each scope, and when tasks get in the way."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

from support import (LINETRACE, TRACEFS, TestCase, kernel, line_of, linetrace, linetrace_json, prepared,
                     program, program_source, run, usually_on, wait_until)
from support.kernels import only_if

COUNTED = program("counted")
CLASSIFY = ("-x", COUNTED, "-L", "classify")
WORK = ("-x", COUNTED, "-L", "classify", "-L", "collatz", "-L", "interrupted")
KERNEL_MAPS = {
    "cover-getppid.map": ["__do_sys_getppid"],
    "cover-pipe-read.map": [kernel().pipe_read],
    "cover-seq.map": ["seq_read"],
    "cover-signal.map": ["do_sigtimedwait"],
    # So many sites that calls are trusted.
    "cover-large.map": ["fs/pipe.c", "fs/eventfd.c", "vfs_read", "vfs_write", "ksys_read", "ksys_write",
                        "do_fcntl"],
}


def prepare():
    for name, specs in KERNEL_MAPS.items():
        linetrace("probes", *kernel().options, *(word for spec in specs for word in ("-L", spec)),
                  "-o", prepared(name))
    run("valgrind", "--tool=callgrind", "--dump-instr=yes", "--dump-line=no", "--compress-pos=no",
        "--compress-strings=no", f"--callgrind-out-file={prepared('counted.callgrind')}",
        COUNTED, "work")


def callgrind_counts():
    """How often each instruction of the program ran."""
    counts, inside, after_call = {}, False, False
    for row in prepared("counted.callgrind").read_text().splitlines():
        if row.startswith("ob="):
            inside = row.endswith("/counted")
        elif inside and not after_call and (cost := re.fullmatch(r"(0x\w+) (\d+)", row)):
            counts[int(cost[1], 16)] = counts.get(int(cost[1], 16), 0) + int(cost[2])
        after_call = row.startswith("calls=")
    return counts


def tally(item):
    """An exact count, "N+", "unsure" or "unprobeable"."""
    if item["state"] in ("hit", "missed"):
        return f"{item['count']}+" if item.get("at_least") else item["count"]
    return item["state"]


def lines(result):
    return {(file["path"], line["line"]): tally(line)
            for file in result["files"] for line in file["lines"]}


def branches(result):
    return {(file["path"], way["line"], way["address"], way["target"]): tally(way)
            for file in result["files"] for way in file["branches"]}


def marked(result, mark):
    """The tally of the line of counted.c that has this comment."""
    number = line_of(program_source("counted"), f"/* {mark} */")
    return next(count for (_, line), count in lines(result).items() if line == number)


def calls(result, function):
    return next(tally(item) for file in result["files"] for item in file["functions"]
                if item["name"] == function)


class CoverCase(TestCase):
    def attach(self, *args):
        """Starts `cover`, and returns once it counts. Its `sites` are how many it uses."""
        cover = self.start(LINETRACE, "cover", "--format", "json", *args)
        for notice in cover.stderr:
            if ready := re.search(r"counting at (\d+) site", notice):
                cover.sites = int(ready[1])
                return cover
        self.fail(f"cover exited with {cover.wait()}")

    def result(self, cover):
        output, _ = cover.communicate(timeout=120)
        self.assertEqual(cover.returncode, 0)
        return json.loads(output)

    def start_waiting(self, *argv):
        return self.start(*argv, stdin=subprocess.PIPE)


@usually_on("6.1")
class Program(CoverCase):
    def test_inferred_counts_are_those_of_every_block_and_of_callgrind(self):
        inferred = linetrace_json("cover", *WORK, COUNTED, "work")
        measured = linetrace_json("cover", "--every-block", *WORK, COUNTED, "work")
        self.assertEqual(inferred["files"], measured["files"])
        self.assertEqual((calls(inferred, "interrupted"), marked(inferred, "came back")), (9, 6))
        self.assertIn("counted work` and its children", inferred["scope"])

        blocks, truth = {}, callgrind_counts()
        for way in inferred["files"][0]["branches"]:
            blocks.setdefault(int(way["address"], 16), []).append(tally(way))
        # Block counts leave some edges open.
        blocks = {address: ways for address, ways in blocks.items()
                  if all(isinstance(way, int) for way in ways)}
        self.assertGreater(len(blocks), 4)
        self.assertEqual({address: sum(ways) for address, ways in blocks.items()},
                         {address: truth[address] for address in blocks})

    def test_process_keeps_its_probes_when_its_children_exit(self):
        # Plain inherited perf events lose about half of these.
        # A kernel that swaps events between tasks can still win the race, and cover must then say so.
        for _ in range(5):
            result = linetrace_json("cover", *CLASSIFY, COUNTED, "tree", 3)
            if "exited so soon" not in " ".join(result["notes"]):
                break
            self.assertEqual(marked(result, "even"), "unsure")
        self.assertEqual((marked(result, "odd"), marked(result, "even")), (424, 0))

    def test_crash_makes_neither_way_of_its_branch_a_hit(self):
        result = linetrace_json("cover", "-x", COUNTED, "-L", "crash", COUNTED, "crash",
                                status=128 + signal.SIGSEGV)
        self.assertIn("crashed", " ".join(result["notes"]))
        for way in "one way", "the other way":
            self.assertIn(marked(result, f"after the fault, {way}"), (0, "unsure"))

    def test_bystander_gets_no_breakpoints_and_two_runs_count_apart(self):
        first, second, bystander = (self.start_waiting(COUNTED, "bystand") for _ in range(3))
        for process in first, second, bystander:
            self.assertEqual(process.stdout.readline(), "clean\n")
        covers = [self.attach(*CLASSIFY, "--pid", process.pid) for process in (first, second)]
        self.assertEqual(bystander.communicate("\n")[0], "clean\n")
        self.assertEqual(first.communicate("\n" * 3)[0], "probed\n" * 3)
        second.communicate("\n" * 5)
        self.assertEqual([marked(self.result(cover), "even") for cover in covers], [3, 5])

    def test_counts_stay_exact_when_the_rings_overflow(self):
        process = self.start_waiting("taskset", "-c", 0, COUNTED, "bystand")
        process.stdout.readline()
        cover = self.attach(*CLASSIFY, "--pid", process.pid)
        cover.send_signal(signal.SIGSTOP)
        process.communicate("\n" * 4000)
        cover.send_signal(signal.SIGCONT)
        self.assertEqual(marked(self.result(cover), "even"), 4000)

    def test_signal_saves_the_result_though_the_command_stays(self):
        cover = self.start_waiting(LINETRACE, "cover", *CLASSIFY, "--format", "json", "-o", "out",
                                   "sh", "-c", 'trap "" TERM; "$0" calls 2; echo; read line; exit 3',
                                   COUNTED)
        cover.stdout.readline()
        cover.terminate()
        wait_until(Path("out").exists)
        self.assertEqual(marked(json.loads(Path("out").read_text()), "odd"), 2)
        cover.communicate("\n")
        self.assertEqual(cover.returncode, 3)

    def test_once_takes_breakpoints_out_and_still_sees_a_late_line(self):
        done = linetrace("cover", "--once", "--format", "json", *CLASSIFY, COUNTED, "retire")
        result = json.loads(done.stdout)
        self.assertEqual([marked(result, mark) for mark in ("negative", "odd", "even")],
                         [0, "1+", "1+"])

    def test_filter_counts_only_matches_and_calls_nothing_missed(self):
        spec = ("-x", COUNTED, "-L", "collatz:0 n=%di:s64", "--filter")
        for scope in (), ("--all",):
            result = linetrace_json("cover", *scope, *spec, "n >= 26", COUNTED, "work")
            self.assertEqual([line["count"] for line in result["files"][0]["lines"]], [4])
        result = linetrace_json("cover", *spec, "n > 99", COUNTED, "work")
        self.assertEqual(list(lines(result).values()), ["unsure"])

    def test_busy_process_gives_no_false_line_when_time_is_up(self):
        busy = self.start(COUNTED, "spin")
        result = linetrace_json("cover", *CLASSIFY, "--pid", busy.pid, "--duration", 0.5)
        self.assertEqual((marked(result, "negative"), marked(result, "even")), (0, 0))
        self.assertGreater(int(str(marked(result, "odd")).rstrip("+")), 10)

    def test_too_many_sites_are_refused_before_the_command_runs(self):
        done = linetrace("cover", *WORK, "--max-sites", 2, "touch", "ran", status=125)
        self.assertRegex(done.stderr, r"needs \d+ probe sites, and the limit is 2")
        self.assertEqual(os.listdir(), [])


@usually_on("newest")
class Scope(CoverCase):
    def test_pid_tid_and_all_take_their_own_threads(self):
        process = self.start_waiting(COUNTED, "threads")
        thread = process.stdout.readline().strip()
        scopes = ("--pid", process.pid), ("--tid", thread), ("--all",)
        user = [self.attach(*CLASSIFY, *scope) for scope in scopes]
        system = [self.attach("--map", prepared("cover-getppid.map"), *scope) for scope in scopes]
        run(COUNTED, "calls", 100)
        process.communicate("\n")
        for cover in user[2], system[2]:
            cover.send_signal(signal.SIGINT)
        self.assertEqual([marked(self.result(cover), "odd") for cover in user], [15, 3, 115])
        self.assertEqual([calls(self.result(cover), "__do_sys_getppid") for cover in system],
                         [15, 3, 115])

    def test_command_is_counted_inside_a_pid_namespace_where_pid_is_refused(self):
        inside = ("unshare", "--pid", "--fork", "--mount-proc")
        cover = (LINETRACE, "cover", "--format", "json", "--map", prepared("cover-getppid.map"))
        result = json.loads(run(*inside, *cover, COUNTED, "calls", 6).stdout)
        self.assertEqual(calls(result, "__do_sys_getppid"), 6)
        done = run(*inside, "sh", "-c", '"$@" --pid 1; exit', "sh", *cover, status=125)
        self.assertIn("PID namespace", done.stderr)

    def test_holding_the_command_is_not_counted_as_its_work(self):
        result = linetrace_json("cover", "--map", prepared("cover-signal.map"), "true")
        self.assertEqual(set(lines(result).values()) - {"unprobeable"}, {0})

    @only_if(lambda kernel: kernel.has("HIST_TRIGGERS"))
    def test_reading_the_counters_is_not_counted_as_the_systems_work(self):
        result = linetrace_json("cover", "--map", prepared("cover-seq.map"), "--duration", 0.1)
        self.assertEqual(calls(result, "seq_read"), 0)


class Kernel(CoverCase):
    def sleep_in_pipe_read(self, script):
        shell = self.start_waiting("sh", "-c", f"read line; {script}")
        wait_until(lambda: "pipe_read" in Path(f"/proc/{shell.pid}/stack").read_text())
        return shell

    def assert_pipe_read(self, result, expected):
        found = lines(result)
        self.assertEqual({text: found["fs/pipe.c", kernel().line_of("fs/pipe.c", text, "pipe_read(")]
                          for text in expected}, expected)

    def test_sleeper_counts_from_where_it_wakes(self):
        shell = self.sleep_in_pipe_read(":")
        cover = self.attach("--map", prepared("cover-pipe-read.map"), "--pid", shell.pid)
        shell.communicate("\n")
        self.assert_pipe_read(self.result(cover), {"(total_len == 0)": 0, "copy_page_to_iter(": 1})

    def hide_return_address(self, function):
        """A return probe puts its trampoline there."""
        def write(file, text):
            with open(TRACEFS / file, "r+b", buffering=0) as stream:
                stream.write(text.encode())

        write("kprobe_events", f"r:other/back {function}")
        self.addCleanup(write, "kprobe_events", "-:other/back")
        write("events/other/enable", "1")
        self.addCleanup(write, "events/other/enable", "0")

    @usually_on("6.1")
    @only_if(lambda kernel: kernel.has("HIST_TRIGGERS"))
    def test_large_plan_agrees_with_every_block_though_tasks_sleep_and_returns_are_probed(self):
        self.hide_return_address("vfs_write")
        shell = self.sleep_in_pipe_read("seq 20000 | cat | wc; echo done; read line")
        scope = ("--map", prepared("cover-large.map"), "--pid", shell.pid)
        covers = [self.attach(*scope), self.attach(*scope, "--every-block")]
        self.assertLess(covers[0].sites, 0.55 * covers[1].sites)
        shell.stdin.write("\n")
        shell.stdin.flush()
        wait_until(lambda: shell.stdout.readline() == "done\n")
        wait_until(lambda: "pipe_read" in Path(f"/proc/{shell.pid}/stack").read_text())
        for cover in covers:
            cover.send_signal(signal.SIGINT)
        results = [self.result(cover) for cover in covers]
        inferred, measured = ({**lines(result), **branches(result)} for result in results)
        exact = {place: count for place, count in measured.items() if isinstance(count, int)}
        self.assertGreater(sum(count > 0 for count in exact.values()), 200)

        caller = next(item for file in results[0]["files"] for item in file["functions"]
                      if item["name"] == "ksys_write")
        differing = [place for place in exact if inferred[place] != exact[place]]
        for place in differing:
            self.assertEqual(place[0], "fs/read_write.c", place)
            self.assertIn(place[1], range(caller["first_line"], caller["last_line"] + 1))
            self.assertRegex(str(inferred[place]), r"unsure|\+")
        self.assertTrue(differing, "no call was counted at its callee")

    def test_once_disarms_what_has_fired(self):
        def armed():
            return sum("DISABLED" not in row
                       for row in Path("/sys/kernel/debug/kprobes/list").read_text().splitlines())

        cover = self.attach("--map", prepared("cover-pipe-read.map"), "--once")
        before = armed()
        reader, writer = os.pipe()

        def is_retired():
            for _ in range(50):
                os.write(writer, b"x")
                os.read(reader, 1)
            return armed() < before

        wait_until(is_retired)
        os.write(writer, b"xy")
        os.read(reader, 1)
        os.close(writer)
        os.close(reader)
        cover.send_signal(signal.SIGINT)
        self.assert_pipe_read(self.result(cover),
                              {"copy_page_to_iter(": "1+", "buf->flags & PIPE_BUF_FLAG_WHOLE": "1+",
                               "if (!ret)": 0})
