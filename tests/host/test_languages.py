"""Rust, Go and Fortran are named as in their source."""

import re
import shutil
import unittest
from pathlib import Path

from support import TestCase, line_of, linetrace, linetrace_json, program, program_source, run

RUST_SPECS = {
    "weigh": {"weigh"},
    "words::weigh": {"weigh"},
    "shelf::words::weigh": {"weigh"},
    "Shelf::put": {"put"},
    "shelf::Shelf::relabel": {"relabel"},
    "Shelf::fmt": {"display", "debug"},
    "Display::fmt@shelf.rs": {"display"},
    "<Shelf as Debug>::fmt": {"debug"},
    "<shelf::Shelf as core::fmt::Display>::fmt": {"display"},
    "Shelf::*": {"put", "relabel", "display", "debug"},
    "Stack::stow": {"stow"},
    "Stack<T>::stow": {"stow"},
    "stow::<u8>": {"stow"},
    "main::{closure#0}": {"closure"},
    "shelf::later": {"later"},
}
GO_SPECS = {
    "weigh": {"weigh"},
    "main.f": {"f"},
    "Put@shelf.go": {"put", "big put"},
    "Shelf.Put": {"put"},
    "main.(*Shelf).Put": {"put"},
    "(*Shelf).Count": {"count"},
    "main.Shelf.*": {"put", "count"},
    "inlined@shelf.go": {"inlined"},
    "main.twice": {"twice"},
    "main.main.func1": {"closure"},
}


def listed(path, spec):
    return linetrace_json("list", "-x", path, "-L", spec)["files"]


def marks(path, spec):
    """The comments at the ends of the lines that a SPEC selects."""
    return {line["text"].rpartition("// ")[2] for file in listed(path, spec) for line in file["lines"]
            if "// " in line.get("text", "")}


def functions(path, glob):
    return linetrace("list", "-x", path, "--functions", glob).stdout.splitlines()


def probes(path, spec):
    return linetrace("probes", "-x", path, "-L", spec).stdout.splitlines()


def without_dwarf(path):
    run("objcopy", "--strip-debug", path, "stripped")
    return "./stripped"


@unittest.skipUnless(shutil.which("rustc"), "needs rustc")
class Rust(TestCase):
    BUILDS = ("shelf-legacy", "shelf-v0")

    def test_functions_are_found_by_their_source_names(self):
        for name in self.BUILDS:
            for spec, expected in RUST_SPECS.items():
                with self.subTest(build=name, spec=spec):
                    self.assertEqual(marks(program(name), spec), expected)

    def test_both_manglings_show_the_same_names(self):
        for name in self.BUILDS:
            [file] = listed(program(name), "shelf.rs")
            self.assertEqual({function["name"] for function in file["functions"]} - {"shelf::later"}, {
                "shelf::Shelf::put", "<shelf::Shelf as core::fmt::Display>::fmt", "shelf::Stack::stow",
                "<shelf::Shelf as core::fmt::Debug>::fmt", "shelf::words::weigh", "shelf::Shelf::relabel",
                "shelf::apply", "shelf::later::{async_fn#0}", "shelf::hold", "shelf::main",
                "shelf::main::{closure#0}"})

    def test_no_name_is_left_mangled_and_each_is_a_spec(self):
        for name in self.BUILDS:
            names = functions(program(name), "*")
            self.assertEqual([n for n in names if re.search(r"^_[RZ]N|::h[0-9a-f]{16}|\$u..\$|\$LT\$", n)], [])
            some = [n for n in names if "::" in n and not re.search(r"[*\[]", n)][::40]
            self.assertGreater(len(some), 10)
            # A function that was inlined to nothing is found too, and said to have no code.
            while (done := linetrace("list", "-x", program(name), *(word for n in some for word in ("-L", f'"{n}"')),
                                     status=None)).returncode:
                self.assertRegex(done.stderr, '" has no code')
                some.remove(re.search('"(.*)" has no code', done.stderr)[1])
            self.assertGreater(len(some), 5)

    def test_main_is_the_sources_and_not_the_stub_that_calls_it(self):
        done = linetrace("probes", "-x", program("shelf-v0"), "-L", "main:0")
        self.assertEqual((len(done.stdout.splitlines()), done.stderr), (1, ""))

    def test_symbols_alone_give_the_names(self):
        for name in self.BUILDS:
            stripped = without_dwarf(program(name))
            self.assertEqual(functions(stripped, "shelf::S*::[ps]*"), ["shelf::Shelf::put", "shelf::Stack::stow"])
            self.assertEqual(len(probes(stripped, "<Shelf as Display>::fmt:0")), 1)


@unittest.skipUnless(shutil.which("go"), "needs Go")
class Go(TestCase):
    def test_functions_are_found_by_their_source_names(self):
        for spec, expected in GO_SPECS.items():
            with self.subTest(spec):
                self.assertEqual(marks(program("shelf-go"), spec), expected)

    def test_a_file_takes_lines(self):
        line = line_of(program_source("shelf-go"), "// count")
        self.assertEqual(marks(program("shelf-go"), f"shelf.go:{line}"), {"count"})

    def test_a_package_may_have_directories(self):
        for spec in ("unicode/utf8.RuneCountInString", "unicode/utf8.RuneCountInString:0-4",
                     "unicode/utf8.RuneCountIn*", "utf8.RuneCountInString@utf8.go"):
            with self.subTest(spec):
                [file] = listed(program("shelf-go"), spec)
                self.assertTrue(file["path"].endswith("unicode/utf8/utf8.go"), file["path"])
        self.assertIn("did you mean: unicode/utf8.RuneCountInString",
                      linetrace("list", "-x", program("shelf-go"), "-L", "unicode/utf8.RuneCountInStrng",
                                status=125).stderr)

    def test_a_package_lists_what_its_source_has(self):
        expected = ["main.(*BigShelf).Put", "main.(*Shelf).Put", "main.Shelf.Count", "main.f", "main.main",
                    "main.main.func1", "main.twice", "main.weigh"]
        self.assertEqual(functions(program("shelf-go"), "main.*"), sorted([*expected, "main.inlined"]))
        stripped = without_dwarf(program("shelf-go"))
        self.assertLessEqual(set(expected), set(functions(stripped, "main.*")))
        self.assertEqual(len(probes(stripped, "Shelf.Put:0")), 1)


@unittest.skipUnless(shutil.which("gfortran"), "needs gfortran")
class Fortran(TestCase):
    def test_a_file_is_known_by_any_suffix_that_the_program_has(self):
        for name in ("prog.f90", "prog.f", "prog.for"):
            with self.subTest(name):
                Path(name).write_text("      program prog\n      print *, 1\n      end\n")
                run("gfortran", "-g", "-o", "prog", name)
                [file] = listed("./prog", f"{name}:2")
                self.assertEqual([line["line"] for line in file["lines"]], [2])
                self.assertEqual(listed("./prog", name)[0]["path"], name)
