"""The flags at a conditional select tell which arm ran, through each kind of probe."""

import re
import sys

from support import ROOT, TestCase, kernel, linetrace, linetrace_json, prepared, report, run, usually_on
from support.results import states_by_text

SOURCE = ROOT / "tests/truth/marked/selects.c"
MARKS = {number: int(mark[1]) for number, text in enumerate(SOURCE.read_text().split("\n"), 1)
         if (mark := re.search(r"// @(\d+)$", text))}

READ_EVENTFD = """import ctypes, os
counter = os.eventfd(9, os.EFD_SEMAPHORE)
for buffer in [ctypes.create_string_buffer(8)] * 3 + [ctypes.c_void_p(8)] * 2:
    ctypes.CDLL(None).read(counter, buffer, ctypes.c_size_t(8))
"""


def prepare():
    linetrace("probes", *kernel().options, "-L", "eventfd_read", "-o", prepared("selects.map"))
    run("gcc", "-O2", "-g", "-o", prepared("selects"), SOURCE)


def counts(result, wanted):
    return {row["line"]: row["count"] if row["state"] in ("hit", "missed") else row["state"]
            for file in result["files"] for row in file["lines"] if row["line"] in wanted}


@usually_on("6.1")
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

    def test_a_stream_prints_the_arm_that_was_picked(self):
        printed = [int(number) for number in re.findall(r"selects\.c:(\d+):\d+ ", linetrace("stream", *self.command).stdout)]
        self.assertEqual({line: printed.count(line) for line in MARKS}, MARKS)

    def test_a_function_that_faults_before_its_select_is_not_missed(self):
        command = "-x", prepared("selects"), "-L", "crashes", prepared("selects"), "crash"
        linetrace("cover", "--backend", "probes", "--format", "json", "-o", "saved.json", *command, status=139)
        linetrace("record", *command, status=None)
        # Counters doubt the whole block in which a thread ended.
        for saved, state in ("saved.json", "unsure"), ("trace.dat", "hit"):
            with self.subTest(saved):
                states = states_by_text(linetrace_json("annotate", saved))
                self.assertEqual(states["sink = size + 1;"], state)
                self.assertNotEqual(states["return size * 3;"], "hit")


class Kernel(TestCase):
    def setUp(self):
        super().setUp()
        test = "if (unlikely(copy_to_iter(&ucnt"
        self.marks = {kernel().line_of("fs/eventfd.c", "return -EFAULT;", after=test): 2,
                      kernel().line_of("fs/eventfd.c", "return sizeof(ucnt);", after=test): 3}
        self.command = "--map", prepared("selects.map"), sys.executable, "-c", READ_EVENTFD

    def counts(self, result):
        result["files"] = [file for file in result["files"] if file["path"] == "fs/eventfd.c"]
        return counts(result, self.marks)

    def test_cover_counts_an_error_exit_that_has_no_branch(self):
        self.assertEqual(self.counts(linetrace_json("cover", *self.command)), self.marks)

    def test_a_path_shows_it(self):
        linetrace("record", *self.command)
        printed = [int(number) for number in re.findall(r"fs/eventfd\.c:(\d+):\d+ ", report())]
        self.assertEqual({line: printed.count(line) for line in self.marks}, self.marks)
