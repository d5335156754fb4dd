"""Slips on the command line cost no file, and are not passed over in silence."""

import shutil
from pathlib import Path

from support import ROOT, TestCase, compile_program, linetrace

DATA = ROOT / "tests/data"


class Slips(TestCase):
    def test_an_output_never_replaces_an_input(self):
        compile_program("int main(void) { return 0; }")
        for name in ("v1.dat", "v1.map"):
            shutil.copy(DATA / name, name)
        for name, status, words in (("v1.dat", 2, ["annotate", "v1.dat"]),
                                    ("v1.dat", 2, ["annotate", DATA / "v1.dat", "--diff", "v1.dat"]),
                                    ("v1.map", 2, ["annotate", "v1.dat", "--map", "v1.map"]),
                                    ("program", 125, ["probes", "-x", "./program", "-L", "main"])):
            with self.subTest(words):
                before = Path(name).read_bytes()
                self.assertIn("would overwrite", linetrace(*words, "-o", name, status=status).stderr)
                self.assertEqual(Path(name).read_bytes(), before)

    def test_a_program_with_no_spec_and_help_on_nothing_are_refused(self):
        self.assertIn("-x sh", linetrace("list", "-x", "sh", "-x", "libc", "-L", "getenv", status=2).stderr)
        self.assertIn("unknown subcommand", linetrace("help", "nonsense", status=2).stderr)

    def test_a_dash_is_the_trace_on_standard_input(self):
        with open(DATA / "v1.dat") as trace:
            self.assertIn("descend", linetrace("annotate", "-", stdin=trace).stdout)
