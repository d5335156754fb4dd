"""No line is shown as run or missed against the evidence of gcov, or of the kernel's source."""

import re

from support import ROOT, TestCase, kernel, linetrace, prepared, program, report, run, usually_on
from support.truth import Case, score, unifdef

DECEPTIVE = Case(ROOT / "tests/truth/deceptive.c", ("12",))
COMPILERS = ("gcc", "clang")


def real_program():
    """What is judged does not depend on the kernel, so the two share out the compilers."""
    return unifdef(kernel().source), COMPILERS[kernel().series != "6.1"]


def prepare():
    for compiler in COMPILERS:
        DECEPTIVE.prepare(prepared(f"deceptive-{compiler}"), compiler)
    case, compiler = real_program()
    case.prepare(prepared("unifdef"), compiler)


@usually_on("6.1")
class Truth(TestCase):
    def judge(self, case, name, share):
        run(*case.command(prepared(name), "out.json"), status=None)
        result = score(prepared(name), "out.json")
        self.assertEqual((result.false_hits, result.false_misses), ([], []), name)
        self.assertGreaterEqual(result.judged, share * result.lines, name)
        return result

    def test_misleading_rows_give_no_wrong_line_or_count(self):
        counted = [number for number, text in enumerate(DECEPTIVE.source.read_text().split("\n"), 1)
                   if text.endswith("/* counted */")]
        for compiler in COMPILERS:
            result = self.judge(DECEPTIVE, f"deceptive-{compiler}", 0.8)
            self.assertEqual({n: result.counts.get(n) for n in counted},
                             {n: result.true_counts[n] for n in counted}, compiler)

    def test_a_real_program_is_judged_almost_whole(self):
        self.judge(real_program()[0], "unifdef", 0.95)

    def test_the_plugin_prints_no_line_of_a_branch_that_shares_a_jump_target(self):
        linetrace("record", "-L", "shmem_parse_one", program("failing"), "mount_tmpfs_size", status=1)
        printed = {int(n) for n in re.findall(r"mm/shmem\.c:(\d+):\d+ shmem_parse_one", report())}
        branch = kernel().line_of("mm/shmem.c", "if (*rest == '%')")
        test = kernel().line_of("mm/shmem.c", "if (*rest)", after="if (*rest == '%')")
        self.assertEqual(printed & set(range(branch, test + 2)), {branch, test, test + 1})
