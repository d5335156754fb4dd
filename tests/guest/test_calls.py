"""Calls, end to end: following them, selecting them live, and timing them."""

import json
import os
import re
from pathlib import Path

from support import (LINETRACE, TRACEFS, TestCase, kernel, line_of, linetrace, linetrace_json, program,
                     program_source, report, run, tracing_state, usually_on, wait_until)
from support.kernels import only_if


def stream(*arguments: object, status: int = 0) -> list[dict]:
    done = linetrace("stream", "--format", "json", *arguments, status=status)
    return [json.loads(row) for row in done.stdout.splitlines()]


def results(hits: list[dict], function: str) -> list[int]:
    return [hit["values"]["arg1"] for hit in hits if hit.get("return") and hit["function"] == function]


class Kernel(TestCase):
    def test_when_prints_the_path_of_the_failing_call_and_nothing_else(self) -> None:
        Path("private").touch(0o600)
        hits = stream("-L", "may_open", "--when", "$retval < 0", "--user", "nobody",
                      "cat", "/etc/passwd", "private", status=1)
        check = kernel().line_of("fs/namei.c", "error = inode_permission(", after="static int may_open(")
        self.assertEqual(results(hits, "may_open"), [-13])
        self.assertEqual([hit["line"] for hit in hits].count(check), 1)

    @usually_on("newest")
    def test_a_denied_open_parts_from_a_permitted_one_in_a_callee(self) -> None:
        for name, mode, status in (("denied", 0o640, 1), ("permitted", 0o644, 0)):
            path = Path("/dev/shm") / name
            path.touch()
            path.chmod(mode)
            self.addCleanup(path.unlink)
            linetrace("record", "-L", "may_open", "--follow", "2", "--exclude", "kernel/*", "--exclude", "security/*",
                      "-F", "--user", "nobody", "-o", f"{name}.dat", "cat", path, status=status)
        found = linetrace_json("annotate", "denied.dat", "--diverge", "permitted.dat")["divergence"]
        self.assertEqual(found["function"], "acl_permission_check")
        tree = linetrace("annotate", "denied.dat", "--tree", "--when", "$retval < 0").stdout
        self.assertEqual(re.findall(r"(\w+)\(\) = -13", tree), ["may_open", "inode_permission", "generic_permission"])


@usually_on("6.1")
class Program(TestCase):
    def test_when_fetches_the_argument_and_count_ends_the_stream(self) -> None:
        hits = stream("-x", program("calls"), "-L", "serve", "--follow", "1", "--when", "length > 2", "--count", "2",
                      program("calls"), "serve", "6", "1", "0")
        self.assertEqual(results(hits, "serve"), [6, 10])
        self.assertEqual(results(hits, "weigh"), [1, 2, 3, 1, 2, 3, 4])

    def test_slower_than_prints_the_slow_call_alone(self) -> None:
        hits = stream("-x", program("calls"), "-L", "take_time", "--slower-than", "500ms", program("calls"), "wait")
        self.assertEqual(results(hits, "take_time"), [600])

    def test_rerun_follows_a_call_through_a_pointer(self) -> None:
        for options, expected in (((), []), (("--rerun",), [107, 100])):
            hits = stream("-x", program("calls"), "-L", "serve", "--follow", "1", *options,
                          program("calls"), "serve", "0", "1", "7")
            self.assertEqual(results(hits, "by_pointer"), expected)


class Rerun(TestCase):
    @usually_on("6.1")
    def test_follow_takes_the_calls_that_are_made_through_pointers_too(self) -> None:
        size = (TRACEFS / "buffer_size_kb").read_text()
        writer = "new_sync_write" if kernel().series == "5.10" else r"\w*pipe_write"  # Later ones inline it.
        done = linetrace("record", "-L", "do_pipe2", "-L", "vfs_write", "--follow", "1", "--exclude", "rw_verify_area",
                         "--rerun", "-F", "-c", "sh", "-c", "echo run >>runs; echo hello | cat")
        self.assertEqual((Path("runs").read_text(), done.stdout), ("run\nrun\n", "hello\nhello\n"))
        self.assertRegex(linetrace("annotate", "--tree").stdout, rf"(?s)\nvfs_write\(\) = 6 .*\n +{writer}\(\) = 6 ")
        functions = {function["name"] for file in linetrace_json("annotate")["files"] for function in file["functions"]}
        # The first is under do_pipe2, which is not followed, and the second is excluded.
        self.assertFalse(functions & {"create_pipe_files", "rw_verify_area"})
        self.assertGreaterEqual(int(re.findall(r"\d+", (TRACEFS / "buffer_size_kb").read_text())[-1]),
                                int(re.findall(r"\d+", size)[-1]))

    @usually_on("newest")
    def test_cover_calls_a_function_missed_only_if_neither_run_entered_it(self) -> None:
        done = linetrace("cover", "--rerun", "-L", "*pipe_write@fs/pipe.c", "-L", "fifo_open", "-L", "pipe_fcntl",
                         "--format", "json", "sh", "-c",
                         "echo hello | cat; test -e /dev/shm/fifo && exec 3<>/dev/shm/fifo; mkfifo /dev/shm/fifo",
                         status=1)
        Path("/dev/shm/fifo").unlink()
        functions = {function["name"].removeprefix("anon_"): function
                     for file in json.loads(done.stdout)["files"] for function in file["functions"]
                     if function["name"] != "fifo_pipe_write"}
        self.assertEqual({name: functions[name]["state"] for name in ("pipe_write", "fifo_open", "pipe_fcntl")},
                         {"pipe_write": "hit", "fifo_open": "unsure", "pipe_fcntl": "missed"})
        self.assertIn("Lines are unsure in fifo_open", done.stderr)
        self.assertIn("exited with 0 in its first run, but with 1", done.stderr)


def serve(length: int) -> str:
    return f"{program('calls')} serve 0 {length} 0"


@usually_on("newest")
class Scopes(TestCase):
    def weighed(self, *arguments: object) -> tuple[int, str]:
        """How often weigh() ran, and the state of its line that no length under 4 reaches."""
        result = linetrace_json(*arguments)
        lines = {line["line"]: line for line in result["files"][0]["lines"]}
        source = program_source("calls")
        return lines[line_of(source, "return item + 1")]["count"], lines[line_of(source, "sink += 2")]["state"]

    def test_comm_leaves_out_other_tasks_and_paths_are_still_inferred(self) -> None:
        os.symlink(program("calls"), "a-name-of-over-15-bytes")
        words = ("-x", program("calls"), "-L", "weigh", "--comm", "a-name-of-over-15-bytes",
                 "sh", "-c", f"{serve(20)}; ./a-name-of-over-15-bytes serve 0 3 0")
        linetrace("record", *words)
        self.assertEqual(self.weighed("annotate"), (6, "missed"))
        self.assertEqual(self.weighed("cover", *words), (6, "missed"))

    @only_if(lambda kernel: kernel.has("HIST_TRIGGERS"))
    def test_cgroup_takes_its_tasks_their_children_and_those_that_join(self) -> None:
        os.mkdir("/dev/shm/groups")
        self.addCleanup(os.rmdir, "/dev/shm/groups")
        run("mount", "-t", "cgroup2", "none", "/dev/shm/groups")
        self.addCleanup(run, "umount", "/dev/shm/groups")
        group = Path("/dev/shm/groups/ours")
        (group / "below").mkdir(parents=True)
        self.addCleanup(run, "rmdir", group / "below", group)
        join = f"echo $$ >{group}/below/cgroup.procs"
        for name in ("go", "done"):
            os.mkfifo(f"/dev/shm/{name}")
            self.addCleanup(os.unlink, f"/dev/shm/{name}")
        member = self.start("sh", "-c", f"{join}; read x </dev/shm/go; {serve(3)}; echo >/dev/shm/done")
        wait_until(lambda: (group / "below/cgroup.procs").read_text())
        words = ("-x", program("calls"), "-L", "weigh", "--cgroup", group, "sh", "-c")
        self.assertEqual(self.weighed("cover", *words, f"{serve(20)}; echo >/dev/shm/go; read x </dev/shm/done"),
                         (6, "missed"))
        member.wait()
        self.assertEqual(self.weighed("cover", *words, f"{serve(20)}; {join}; sleep 1; {serve(3)}"), (6, "unsure"))


class StopAt(TestCase):
    def record(self, *words: object) -> list[str]:
        """The outermost calls in the trace. The command would not end by itself."""
        done = linetrace("record", "-x", program("calls"), "-L", "serve", "-L", "serve:0 name", *words, "-b", "32",
                         "sh", "-c", f"{program('calls')} serve 150 3 1000; exec sleep 600")
        self.assertIn("--stop-at has run", done.stderr)
        tree = linetrace("annotate", "--tree").stdout
        self.assertIn("events were lost", tree)
        return re.findall(r'(?m)^serve\(name="(.*)"', tree)

    @usually_on("6.1")
    def test_the_trace_ends_at_the_line_and_holds_only_what_came_just_before(self) -> None:
        calls = self.record("--stop-at", f"calls.c:{line_of(program_source('calls'), 'sink++')}")
        self.assertEqual(calls[-2:], ["start-up", "request"])
        self.assertLess(len(calls), 50)

    @usually_on("newest")
    def test_a_return_that_must_be_paired_with_its_call_stops_it_too(self) -> None:
        done = linetrace("record", "-x", program("returns"), "--stop-at", "chain%return r=$retval",
                         "--filter", "r == 200", "sh", "-c", f"{program('returns')} tails; exec sleep 600")
        self.assertIn("--stop-at has run", done.stderr)
        self.assertIn("chain: returned r=200", report())

    @usually_on("newest")
    def test_kill_9_leaves_no_trigger_and_no_paused_recorder(self) -> None:
        before = tracing_state()
        process = self.start(LINETRACE, "record", "-x", program("calls"), "--stop-at", "permit",
                             "sh", "-c", "touch running; exec sleep 30")
        wait_until(Path("running").exists)
        process.kill()
        process.wait()
        linetrace("clean")
        self.assertEqual(tracing_state(), before)
        run("pgrep", "-x", "trace-cmd", "-r", "T", status=1)
