"""lcov and Cobertura, as the tools that CI gives them to read them."""

import os
from pathlib import Path
from xml.etree import ElementTree

from support import ROOT, TestCase, linetrace, linetrace_json, run
from support.debian import from_suite
from support.results import result_file, save_result

ROWS = [
    ("int outer(int a)", 2),
    ("\tif (a && b)", 2, (1, 1), (1, "-")),
    ("\t\tauto f = [] {", 1),
    ("\t\t\treturn 1;", "-"),
    ("\tif (exits(), c)", 1, ("-", "-")),
    ("\tif (d)", 1, ("?", "?")),
    "}",
    ("int never(void)", "-"),
    ("\tif (e)", "-", ("-", "-")),
    "}",
]
FUNCTIONS = [("outer", 1, 7, 2), ("outer::operator()", 4, 4, "-"), ("never", 8, 10, "-")]


def genhtml_1(*words):
    return run("perl", from_suite("bookworm", "usr/bin/genhtml"), *words)


def genhtml_2(*words):
    library = from_suite("trixie", "usr/lib/lcov")
    return run("perl", "-I", library, from_suite("trixie", "usr/bin/genhtml"), *words)


class Readers(TestCase):
    def inputs(self):
        """Awkward made-up coverage, and a real trace of the first format."""
        for path in (save_result("made.json", result_file("src/a b.cc", ROWS, FUNCTIONS)),
                     ROOT / "samples/map_write.dat", ROOT / "tests/data/v1.dat"):
            result = linetrace_json("annotate", path)
            for file in result["files"]:
                os.makedirs(Path(file["path"]).parent, exist_ok=True)
                Path(file["path"]).write_text("x;\n" * 2000)
            lines = result["totals"]["lines"]
            yield path, f"({lines['hit']} of {lines['hit'] + lines['missed']} lines)"

    def test_each_genhtml_reads_its_form_with_branches_and_no_warning(self):
        for path, lines in self.inputs():
            for form, genhtml in (("lcov", genhtml_1), ("lcov2", genhtml_2)):
                linetrace("annotate", path, "--format", form, "-o", "out.info")
                done = genhtml("--branch-coverage", "-o", form, "out.info")
                self.assertNotRegex(done.stdout + done.stderr, "(?i)warning:|error:")
                self.assertIn(lines, done.stdout)
                self.assertRegex(done.stdout, r"of \d+ branches\)")

    def test_genhtml_2_reads_the_older_form_and_only_misses_the_end_lines(self):
        for path, lines in self.inputs():
            linetrace("annotate", path, "--format", "lcov", "-o", "out.info")
            self.assertNotRegex(Path("out.info").read_text(), "(?m)^#")
            done = genhtml_2("--branch-coverage", "-o", "html", "out.info")
            self.assertIn(lines, done.stdout)
            for row in done.stderr.splitlines():
                self.assertRegex(row, "end lines|to suppress this warning")

    def test_branches_are_the_conditions(self):
        save_result("made.json", result_file("a.cc", ROWS, FUNCTIONS))
        written = linetrace("annotate", "made.json", "--format", "lcov2").stdout.split()
        self.assertEqual([row for row in written if row.startswith(("BR", "FN:"))], [
            "FN:1,7,outer", "FN:4,4,outer::operator()", "FN:8,10,never", "BRDA:2,0,0,1",
            "BRDA:2,0,1,1", "BRDA:2,1,0,1", "BRDA:2,1,1,0", "BRDA:9,0,0,-", "BRDA:9,0,1,-",
            "BRF:6", "BRH:3"])

    def test_cobertura_is_valid_by_its_dtd(self):
        dtd = from_suite("trixie", "source/gcovr/gcovr/tests/cobertura.coverage-04.dtd")
        for path, _ in self.inputs():
            linetrace("annotate", path, "--format", "cobertura", "-o", "out.xml")
            run("xmllint", "--noout", "--nonet", "--dtdvalid", dtd, "out.xml")
            for element in ElementTree.parse("out.xml").iter("class"):
                self.assertTrue(Path(element.get("filename")).exists())

    def test_fail_under_branches_counts_each_condition_true_and_false(self):
        save_result("made.json", result_file("a.cc", ROWS[:4]))
        linetrace("annotate", "made.json", "--fail-under-branches", "75")
        self.assertIn("3 of 4 branches",
                      linetrace("annotate", "made.json", "--fail-under-branches", "76", status=1).stderr)


class Merging(TestCase):
    def result(self, name, mark, path="lib.c", location="/p/lib.c", digest="aa", **program):
        file = result_file(path, [("first();", 1), ("second();", mark, (mark, 1))],
                           location=location, digest=digest)
        return save_result(name, file, **program)

    def test_programs_that_share_a_file_add_up_even_with_one_name(self):
        a = self.result("a.json", "-", program="/p/a/test", build_id="0a")
        b = self.result("b.json", 3, program="/p/b/test", build_id="0b")
        [file] = linetrace_json("annotate", a, b)["files"]
        self.assertEqual([line["count"] for line in file["lines"]], [2, 3])
        self.assertEqual(file["lines"][1]["conditions"][0]["false"]["count"], 2)

    def test_one_file_under_two_paths_is_one_file(self):
        a = self.result("a.json", "-", "lib.c", "/p/src/lib.c", program="/p/a", build_id="0a")
        b = self.result("b.json", 3, "src/lib.c", "/p/src/lib.c", program="/p/b", build_id="0b")
        for order in ((a, b), (b, a)):
            self.assertEqual([f["path"] for f in linetrace_json("annotate", *order)["files"]], ["src/lib.c"])

    def test_different_text_is_refused_until_a_root_tells_the_files_apart(self):
        a = self.result("a.json", 1, location="/p/a/lib.c", program="/p/a/x", build_id="0a")
        b = self.result("b.json", 1, location="/p/b/lib.c", digest="bb", program="/p/b/y", build_id="0b")
        self.assertIn("--root", linetrace("annotate", a, b, status=125).stderr)
        self.assertEqual([f["path"] for f in linetrace_json("annotate", a, b, "--root", "/p")["files"]],
                         ["a/lib.c", "b/lib.c"])

    def test_two_builds_of_one_program_are_refused(self):
        a, b = (self.result(f"{id}.json", 1, build_id=id) for id in ("0a", "0b"))
        self.assertIn("different builds of test", linetrace("annotate", a, b, status=125).stderr)


class Excluding(TestCase):
    def kept(self, *options):
        files = [result_file(path, ROWS, FUNCTIONS, location=f"/tests/p/{path}")
                 for path in ("src/a.cc", "tests/b.cc", "tests/deep/c.cc")]
        result = linetrace_json("annotate", save_result("r.json", *files), *options)
        return {file["path"]: len(file["lines"]) for file in result["files"]}

    def test_a_glob_takes_what_is_below_it_and_not_what_is_above_the_root(self):
        for glob in ("tests/*", "tests/", "tests", "./tests/*", "/tests/p/tests"):
            self.assertEqual(self.kept("--exclude", glob), {"src/a.cc": 8}, glob)

    def test_functions_go_with_their_lines(self):
        self.assertEqual(self.kept("--exclude", "nev*", "--exclude", "[bc].cc"), {"src/a.cc": 6})
