"""Code is found by the name that it has in the source, whatever the toolchain did to it."""

import re
from pathlib import Path

from support import TestCase, compile_program, line_of, linetrace, linetrace_json, run
from support.rearranged import CXX_BUILDS, C_BUILDS, SOURCES, build, traceable

C_SPECS = {
    "twin": {"twin of main", "twin of other"},
    "twin@other.c": {"twin of other"},
    "only_inlined": {"only_inlined"},
    "in_header": {"in_header"},
    "cloned": {"cloned"},
    "with_cold_part": {"with_cold_part", "cold part"},
    "o*_[ei]n*": {"only_inlined", "other_entry"},
    "src/other.c": {"twin of other", "other_entry"},
    "include/": {"in_header"},
}
CXX_SPECS = {
    "grow": {"grow int", "grow text", "global grow"},
    "shapes::grow": {"grow int", "grow text"},
    "::grow": {"global grow"},
    "Box::Box": {"constructor"},
    "shapes::Box::~Box": {"destructor"},
    "Box::operator<": {"less"},
    "operator()@classes.cc": {"call"},
    "Box::label": {"label"},
    "pair": {"pair"},
    "Stack::push": {"push"},
    "shapes::Stack<int>::push": {"push"},
    "shapes::hidden": {"hidden"},
    "shapes::Box::*": {"constructor", "destructor", "less", "call", "label"},
}


def probes(program, spec):
    return linetrace("probes", "-x", program, "-L", spec).stdout.splitlines()


def offsets(program, spec):
    return {re.search(r":(0x\w+)", probe)[1] for probe in probes(program, spec)}


def functions(program, *glob):
    return linetrace("list", "-x", program, "--functions", *glob).stdout.splitlines()


def failure(program, spec):
    return linetrace("list", "-x", program, "-L", spec, status=125).stderr


class Toolchains(TestCase):
    def check(self, builds, specs):
        for name in builds:
            program = build(name)
            for spec, expected in specs.items():
                with self.subTest(build=name, spec=spec):
                    self.assertEqual(traceable(program, spec), expected)
            with self.subTest(build=name):
                self.assertEqual(linetrace("list", "-x", program, "-L", "main").stderr, "")

    def test_finds_every_copy_in_c(self):
        self.check(C_BUILDS, C_SPECS)

    def test_finds_cxx_by_its_source_names(self):
        self.check(CXX_BUILDS, CXX_SPECS)

    def test_leaves_out_what_the_linker_dropped(self):
        self.assertEqual(traceable(build("gcc"), "never_called"), {"never_called"})
        for name in (name for name in C_BUILDS if "-gc" in name):
            with self.subTest(build=name):
                program = build(name)
                self.assertIn("no function never_called", failure(program, "never_called"))
                self.assertNotIn("never_called", traceable(program, "main.c"))
                self.assertEqual(len(probes(program, "in_header:0")), 2)

    def test_tells_overloads_and_instances_apart(self):
        for name in ("g++-O0", "g++", "clang++"):
            with self.subTest(build=name):
                program = build(name)
                self.assertEqual(traceable(program, "shapes::grow(int)"), {"grow int"})
                self.assertEqual(traceable(program, '"grow(char const *)"'), {"grow text"})
                self.assertEqual(traceable(program, "_ZN6shapes4growEPKc"), {"grow text"})
                self.assertEqual(len(probes(program, "pair:0")), 2)
                self.assertEqual(len(probes(program, '"pair<int, char>":0')), 1)
                self.assertEqual(len(probes(program, "shapes::pair<long,long>:0")), 1)


class Places(TestCase):
    def test_a_clone_is_named_by_its_symbol(self):
        program = build("gcc")
        self.assertIn(" cloned.constprop.0", run("nm", program).stdout)
        self.assertEqual(traceable(program, "cloned.constprop.0"), {"cloned"})

    def test_lines_are_absolute_in_a_path_and_relative_in_a_function(self):
        program, main = build("gcc"), SOURCES / "src/main.c"
        line = line_of(main, "/* cold part")
        offset = line - line_of(main, "void with_cold_part")
        for spec in (f"main.c:{line}", f"{program.parent}/src/main.c:{line - 1}-{line + 1}",
                     f"./src/m*.c:{line}+1", f"with_cold_part:{offset}",
                     f"with_cold_part:{offset}@main.c", f"with_cold_part@src/main.c:{offset}-99"):
            with self.subTest(spec=spec):
                self.assertEqual(traceable(program, spec), {"cold part"})

    def test_a_file_whose_lines_are_in_another_file_s_function(self):
        Path("cases.def").write_text("\n\nv = 1;\n")
        program = compile_program('volatile int v;\nint main(void)\n{\n#include "cases.def"\n}\n')
        [file] = linetrace_json("list", "-x", program, "-L", "cases.def:3")["files"]
        self.assertEqual((file["path"], file["lines"][0]["text"]), ("cases.def", "v = 1;"))

    def test_an_address_is_the_one_that_nm_prints(self):
        program = build("gcc-fixed")
        address = re.search(r"(\w+) T with_cold_part", run("nm", program).stdout)[1]
        self.assertEqual(offsets(program, f"0x{address}"), {hex(int(address, 16) - 0x400000)})
        self.assertIn("link-time address", failure(program, "0x10"))

    def test_aliases_versions_and_ifuncs_lead_to_the_code_that_runs(self):
        library = build("library")
        self.assertEqual(traceable(library, "aliased"), {"real_work"})
        self.assertEqual(traceable(library, "versioned"), {"version 1", "version 2"})
        self.assertEqual(traceable(library, "chosen"), {"slow way", "fast way"})
        self.assertEqual(traceable(library, "choose"), {"chooser"})

    def test_a_stripped_library_keeps_its_entries_and_returns(self):
        library = build("library")
        address = re.search(r"(\w+) t slow_way", run("nm", library).stdout)[1]
        specs = ("aliased%return", "versioned%return", "chosen%return", f"0x{address}")
        before = [offsets(library, spec) for spec in specs]
        run("strip", library)
        self.assertEqual([offsets(library, spec) for spec in specs], before)
        self.assertIn("can be traced at its return",
                      linetrace("list", "-x", library, "-L", "aliased%return").stderr)
        self.assertIn("build it with -g", failure(library, "slow_way"))
        self.assertIn("build it with -g", failure(library, "library.c"))

    def test_a_name_that_is_not_found_gets_help(self):
        program = build("gcc")
        for spec, advice in (("only_inlnied", "did you mean: only_inlined?"),
                             ("cold_part", "did you mean: with_cold_part?"),
                             ("mian.c", "did you mean: src/main.c?"),
                             ("lib/main.c", "did you mean: src/main.c?"),
                             ("twin@third.c", "it is defined in src/main.c, src/other.c"),
                             ("main.c:1", "main.c:1 has no code"),
                             ("sink", "sink is a variable"),
                             ("printf", "it is imported from a library")):
            with self.subTest(spec=spec):
                self.assertIn(advice, failure(program, spec))


class Listing(TestCase):
    def test_marks_lines_and_gives_both_their_numbers(self):
        text = linetrace("list", "-x", build("gcc"), "-L", "twin@other.c").stdout
        self.assertTrue(text.startswith("twin@src/other.c\n"), text)
        self.assertRegex(text, r"\n +5 :2 +\* \tsink = value \+ 5;")
        self.assertRegex(text, r"\n\d traceable \(\*\), 0 unprobeable")

    def test_source_text_cannot_act_on_the_terminal(self):
        program = build("gcc")
        source = program.parent / "src/other.c"
        source.write_text(source.read_text().replace("twin of other", "\033[2J"))
        text = linetrace("list", "-x", program, "-L", "twin").stdout
        self.assertIn(r"/* \x1b[2J */", text)

    def test_functions_include_those_that_are_only_inlined(self):
        program = build("gcc")
        self.assertEqual(functions(program, "*in*"),
                         ["_fini", "_init", "complain", "in_header", "main", "only_inlined", "twin"])
        found = linetrace_json("list", "-x", program, "--functions", "[ot][nw]*")["functions"]
        self.assertEqual([(row["name"], row["path"], row["inlined_only"]) for row in found],
                         [("only_inlined", "src/main.c", True), ("twin", "src/main.c", False),
                          ("twin", "src/other.c", False)])

    def test_functions_come_from_symbols_where_there_is_no_dwarf(self):
        program = build("g++")
        run("strip", "--strip-debug", program)
        self.assertEqual(functions(program, "shapes::p*"),
                         ["shapes::pair<int, char>", "shapes::pair<long, long>"])
        self.assertEqual(len(probes(program, "shapes::grow%return")), 2)

    def test_every_listed_name_is_a_spec(self):
        program = build("g++-O0")
        names = functions(program)
        self.assertGreater(len(names), 20)
        words = [word for name in names for word in ("-L", f'"{name}"')]
        linetrace("probes", "-x", program, *words)

    def test_refuses_what_makes_no_sense(self):
        for words in (["--functions", "a", "b"], ["--functions", "-L", "a"], ["main"], [],
                      ["-L", "a", "--format", "html"]):
            with self.subTest(words=words):
                linetrace("list", *words, status=2)
