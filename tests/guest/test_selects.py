"""The flags at a conditional select tell which arm ran, through each kind of probe."""

import re
import shutil
from pathlib import Path

from support import ROOT, TestCase, kernel, linetrace, linetrace_json, prepared, report, run

SOURCE = ROOT / "tests/truth/marked/selects.c"
MARKS = {number: int(mark[1]) for number, text in enumerate(SOURCE.read_text().split("\n"), 1)
         if (mark := re.search(r"// @(\d+)$", text))}
KERNEL_FUNCTION = "__do_sys_alarm"


def prepare():
    run("gcc", "-O2", "-g", "-o", prepared("selects"), SOURCE)


def counts(result, wanted):
    return {row["line"]: row["count"] if row["state"] in ("hit", "missed") else row["state"]
            for file in result["files"] for row in file["lines"] if row["line"] in wanted}


class Program(TestCase):
    def setUp(self):
        super().setUp()
        self.command = "-x", prepared("selects"), "-L", SOURCE, prepared("selects")

    def test_cover_counts_each_arm(self):
        linetrace("cover", "--backend", "probes", "--format", "json", "-o", "saved.json", *self.command)
        self.assertEqual(counts(linetrace_json("annotate", "saved.json"), MARKS), MARKS)

    def test_cover_once_is_unsure_rather_than_wrong(self):
        for line, count in counts(linetrace_json("cover", "--backend", "probes", "--once", *self.command), MARKS).items():
            self.assertTrue(count == "unsure" or bool(count) == bool(MARKS[line]), line)

    def test_a_trace_prints_and_counts_the_arm_that_was_picked(self):
        linetrace("record", *self.command)
        printed = [int(number) for number in re.findall(r"selects\.c:(\d+):\d+ ", report())]
        self.assertEqual({line: printed.count(line) for line in MARKS}, MARKS)
        self.assertNotIn("_flags", report())
        self.assertEqual(counts(linetrace_json("annotate"), MARKS), MARKS)
