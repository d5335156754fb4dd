"""Debuginfo in its less usual forms: type units, a .dwp package, `dwz -5`, assembly and MiniDebugInfo."""

import re
import shutil
from pathlib import Path

from support import LINETRACE, TestCase, compile_program, linetrace, linetrace_json, run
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
                    self.assertRegex(text, r" balance=\+8\(\+\d+\(%ip\)\):s32")
                    self.assertRegex(text, r" limit=\+\d+\(%ip\):s32")


class Packages(TestCase):
    def test_each_unit_of_a_dwp_has_its_own_lines_or_the_package_is_named(self):
        program = build("gcc-split-dwarf4")
        expected = {spec: traceable(program, spec) for spec in ("twin", "in_header", "other_entry")}
        run("llvm-dwp", "-e", program, "-o", f"{program}.dwp", cwd=program.parent)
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


ASSEMBLY = """\t.text
\t.globl pick, table, other
pick:\ttest %edi, %edi
\tjz zero
\tmov $1, %eax
\tret
zero:\tmov $2, %eax
\tret
table:\t.long 1, 2, 3
other:\tmov $3, %eax
\tret
\t.section .note.GNU-stack,"",@progbits
"""


class OtherFiles(TestCase):
    def test_assembly_with_no_type_or_size_is_covered_but_for_its_data(self):
        Path("a.S").write_text(ASSEMBLY)
        main = "int pick(int); extern int table[]; int main(int n, char **v) { return pick(n) - table[0]; }"
        for compiler in "gcc", "clang":
            with self.subTest(compiler):
                program = compile_program(main, "-O2", "a.S", compiler=compiler)
                [file] = linetrace_json("cover", "--backend", "ptrace", "-x", program, "-L", "a.S", program)["files"]
                self.assertEqual({f["name"]: f["state"] for f in file["functions"]}, {"pick": "hit", "other": "missed"})
                self.assertEqual({line["line"]: line["state"] == "hit" for line in file["lines"]},
                                 {3: True, 4: True, 5: True, 6: True, 7: False, 8: False, 10: False, 11: False})
                linetrace("list", "-x", program, "-L", "table", status=125)

    def test_mini_debuginfo_names_the_functions_of_a_stripped_program(self):
        program = compile_program("static int hidden(void) { return 0; } int main(void) { return hidden(); }", "-O0")
        run("sh", "-ec", "objcopy --only-keep-debug program mini; strip --strip-debug mini; xz mini; strip program")
        linetrace("probes", "-x", program, "-L", "hidden:0", status=125)
        run("objcopy", "--add-section", ".gnu_debugdata=mini.xz", program)
        self.assertIn(f"{program}:0x", linetrace("probes", "-x", program, "-L", "hidden:0").stdout)

    def test_missing_source_names_its_package(self):
        self.assertIn("glibc-source", linetrace("list", "-x", "libc", "-L", "getenv").stderr)
