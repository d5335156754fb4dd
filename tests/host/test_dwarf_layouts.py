"""DWARF that is kept outside its compilation units: in type units, a .dwp package, or by `dwz -5`."""

import re
import shutil
from pathlib import Path

from support import LINETRACE, TestCase, compile_program, linetrace, run
from support.rearranged import build, traceable

USER = """
struct account;
extern account *current;
int audit(account *);
int main() { return audit(current); }
"""
OWNER = """
struct account { long id; int balance; };
account *current;
int limit = 7;
int audit(account *a) { return a ? a->balance : limit; }
"""


class TypeUnits(TestCase):
    def test_types_and_globals_of_another_unit_are_found(self):
        Path("owner.cc").write_text(OWNER)
        for compiler in ("g++", "clang++"):
            for version in (4, 5):
                with self.subTest(compiler=compiler, version=version):
                    program = compile_program(USER, "owner.cc", f"-gdwarf-{version}", "-fdebug-types-section",
                                              compiler=compiler)
                    self.assertRegex(run("readelf", "-wi", program).stdout, "DW_TAG_type_unit")
                    text = linetrace("probes", "-x", program, "-L", "main:0 current->balance limit").stdout
                    self.assertRegex(text, r" balance=\+8\(@\S+\):s32")
                    self.assertRegex(text, r" limit=@\S+:s32")


class Packages(TestCase):
    def test_each_unit_of_a_dwp_has_its_own_lines_or_the_package_is_named(self):
        program = build("gcc-split-dwarf4")
        expected = {spec: traceable(program, spec) for spec in ("twin", "in_header", "other_entry")}
        run("dwp", "-e", program, cwd=program.parent)
        for part in program.parent.glob("*.dwo"):
            part.unlink()
        program.touch()
        libdw = re.search(r"libdw\.so\.1 => (\S+)", run("ldd", LINETRACE).stdout)[1]
        if b"dwarf_cu_dwp_section_info" in Path(libdw).read_bytes():
            self.assertEqual({spec: traceable(program, spec) for spec in expected}, expected)
        else:
            done = linetrace("list", "-x", program, "-L", "in_header", status=125)
            self.assertRegex(done.stderr, r"program\.dwp.*elfutils 0\.191")

    def test_dwarf_that_dwz_5_has_split_is_refused(self):
        program = build("gcc")
        shutil.copy(program, program.with_name("sibling"))
        run("dwz", "-5", "-m", "common.debug", "program", "sibling", cwd=program.parent)
        done = linetrace("list", "-x", program, "-L", "only_inlined", status=125)
        self.assertIn("split by `dwz -5`", done.stderr)
