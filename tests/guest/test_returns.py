"""`%return` in a program: it computes the same result, and each return shows once, with its value."""

import json
import re
from pathlib import Path

from support import (TestCase, line_of, linetrace, linetrace_json, program, program_source, report, run,
                     usually_on)

PARTS = ("fibers", "unwinding", "nested", "tails", "seccomp")
RESULTS = {
    "step": [10, 11], "step_by_tail": [10],
    "fragile": [20, 22, 24], "fragile_by_tail": [20],
    "nested": list(range(100)),
    "chain": [-22, 100, 200, 300, 900],
    "even": [1, 1, 1], "odd": [1, 1, 0],
    # The second call is through a pointer, and ends in a tail call to libc.
    "parse": [41, None],
    "apply": [600],
    "rarely": [6, 63],
}


class Returns(TestCase):
    def trace(self, name, *arguments, subcommand=("stream", "--format", "json")):
        done = linetrace(*subcommand, "-x", program(name), *arguments, "sh", "-c", '"$@" >out', "sh",
                         program(name), *PARTS)
        self.assertEqual(Path("out").read_text(), run(program(name), *PARTS).stdout)
        return done

    def test_every_return_shows_once_with_its_value(self):
        for name in ("returns", "returns-clang", "returns-stripped"):
            with self.subTest(name):
                specs = [word for function in RESULTS for word in ("-L", f"{function}%return r=$retval:s32")]
                found = {function: [] for function in RESULTS}
                for hit in map(json.loads, self.trace(name, *specs).stdout.splitlines()):
                    self.assertEqual((hit["return"], "tail_call" in hit), (True, hit["values"]["r"] is None))
                    found[hit["function"]].append(hit["values"]["r"])
                self.assertEqual(found, RESULTS)

    @usually_on("newest")
    def test_a_filter_sees_the_results_of_tail_calls_and_of_no_other_call(self):
        done = self.trace("returns", "-L", "chain%return r=$retval", "--filter", "r >= 200",
                          "-L", "parse%return r=$retval", "--filter", "r > 0",
                          subcommand=("record", "-F", "-c"))
        self.assertIn("only in callers that are in the same file", done.stderr)
        self.assertEqual(re.findall(r"(\w+): (?:returned|ended in a tail call) r=(.*)", report()),
                         [("chain", "200"), ("chain", "300"), ("parse", "41"), ("chain", "900")])

    @usually_on("newest")
    def test_a_return_comes_after_the_entry_and_lines_at_its_address(self):
        for first in ("nothing", "nothing:0 zero"):
            for specs in (("-L", first, "-L", "nothing%return"), ("-L", "nothing%return %ax", "-L", first)):
                rows = self.trace("returns", *specs, subcommand=("stream",)).stdout.splitlines()
                self.assertGreater(len(rows), 1)
                self.assertEqual([row for row in rows if "returned" in row], rows[-1:], rows)

    @usually_on("6.1")
    def test_cover_does_not_count_the_other_calls_of_a_tail_callee(self):
        result = linetrace_json("cover", "-x", program("returns"), "-L", "chain%return", "sh", "-c",
                                '"$0" tails >out', program("returns"))
        number = line_of(program_source("returns"), "int chain(")
        self.assertEqual([(line["line"], line["count"]) for line in result["files"][0]["lines"]], [(number, 4)])


@usually_on("newest")
class Threads(TestCase):
    def test_the_varying_flags_of_uprobes_break_no_path(self):
        linetrace("record", "-x", program("returns"), "-L", "busy", "-F", "-c", program("returns"), "threads")
        result = linetrace_json("annotate")
        first = result["files"][0]["lines"][0]
        self.assertEqual((first["count"], result["incomplete"], result["notes"]), (2000, False, []))
        self.assertNotRegex(linetrace("annotate").stdout, r"\d\+ ")
