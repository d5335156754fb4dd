"""The sample prints what samples/ says. After a change of output on purpose, run `make samples`."""

import re

from support import ROOT, TestCase, linetrace, report

TRACE = "samples/map_write.dat"


class Sample(TestCase):
    def test_report_prints_the_saved_text(self):
        # trace-cmd 3.3 adds a column of latency flags.
        printed = re.sub(r"(?m)^( *\S+ +\[\d+\]) [.\w]{5,6}(?= )", r"\1", report(TRACE, cwd=ROOT))
        self.assertRegex(printed, r"kernel/user_namespace.c:1029:\d+ map_write: if \(mappings_overlap")
        self.assertEqual(printed, (ROOT / "samples/map_write.report.txt").read_text())

    def test_annotate_prints_the_saved_text(self):
        self.assertEqual(linetrace("annotate", TRACE, cwd=ROOT).stdout,
                         (ROOT / "samples/map_write.annotate.txt").read_text())
