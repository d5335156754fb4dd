"""Calls, end to end: following them, selecting them live, and timing them."""

import json
import re
from pathlib import Path

from support import TestCase, kernel, linetrace, linetrace_json, program, usually_on


def stream(*arguments: object, status: int = 0) -> list[dict]:
    done = linetrace("stream", "--format", "json", *arguments, status=status)
    return [json.loads(row) for row in done.stdout.splitlines()]


def results(hits: list[dict], function: str) -> list[int]:
    return [hit["values"]["arg1"] for hit in hits if hit.get("return") and hit["function"] == function]


class Kernel(TestCase):
    def test_when_prints_the_path_of_the_failing_call_and_nothing_else(self) -> None:
        hits = stream("-L", "may_open", "--when", "$retval < 0", "--user", "nobody",
                      "cat", "/etc/passwd", "/etc/shadow", status=1)
        check = kernel().line_of("fs/namei.c", "error = inode_permission(", after="static int may_open(")
        self.assertEqual(results(hits, "may_open"), [-13])
        self.assertEqual([hit["line"] for hit in hits].count(check), 1)

    @usually_on("6.12")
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
