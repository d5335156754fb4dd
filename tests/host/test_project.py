"""`cover -- COMMAND` on a whole project, as CI runs it."""

import json
import re
from pathlib import Path

from support import TestCase, linetrace, run

UTIL = """#include <stdio.h>
#include <stdlib.h>
int {name}(int number)
{{
	if (number < 0) {{
		puts("negative");
		return -1;
	}}
	if (number > 100)
		abort(); /* LCOV_EXCL_LINE */
	return printf("%d\\n", atoi("1") + number);
}}
"""
FILES = {
    "Makefile": "check:\n\t$(MAKE) -C a\n\t$(MAKE) -C b\n\t$(MAKE) -C tests\n",
    "a/Makefile": "liba.so: util.c\n\tgcc -O2 -g -shared -fPIC -o $@ util.c\n",
    "b/Makefile": "util.o: util.c\n\tgcc -O2 -g -c util.c\n",
    "a/util.c": UTIL.format(name="first"),
    "b/util.c": UTIL.format(name="second"),
    "tests/Makefile": "check: one two\n\t./one\n\t./two\n"
                      "%: %.c ../b/util.o\n\tgcc -O2 -g -o $@ $^ -L../a -la -Wl,-rpath,'$$ORIGIN/../a'\n",
    "tests/one.c": "int first(int), second(int);\nint main(void) { first(1); second(1); }\n",
    "tests/two.c": "int second(int);\nint main(void) { second(-1); }\n",
}


def git(*words):
    return run("git", "-c", "user.name=T", "-c", "user.email=t@example.com", *words,
               env={"GIT_CONFIG_GLOBAL": "/dev/null"}).stdout


def states(*options, command=("make", "-s", "check")):
    linetrace("cover", *options, "--format", "json", "-o", "report.json", "--", *command)
    return {file["path"]: {line["line"]: line["state"] for line in file["lines"]}
            for file in json.loads(Path("report.json").read_text())["files"]}


class Project(TestCase):
    def setUp(self):
        super().setUp()
        for path, text in FILES.items():
            Path(path).parent.mkdir(exist_ok=True)
            Path(path).write_text(text)
        git("init", "-q")
        git("add", ".")
        git("commit", "-qm", "Start")

    def test_recursive_make_gives_paths_from_the_top_and_adds_up_shared_files(self):
        lines = states("--exclude", "tests/*")
        self.assertEqual(sorted(lines), ["a/util.c", "b/util.c"])
        self.assertEqual([lines["a/util.c"].get(n) for n in (5, 6, 10, 11)], ["hit", "missed", None, "hit"])
        self.assertEqual([lines["b/util.c"].get(n) for n in (5, 6, 10, 11)], ["hit", "hit", None, "hit"])

    def test_the_lcov_file_names_files_that_exist(self):
        linetrace("cover", "--format", "lcov", "-o", "../coverage.info", "--", "make", "-s", "-C", "..", cwd="a")
        self.assertEqual(re.findall("^SF:(.*)", Path("coverage.info").read_text(), re.M),
                         ["a/util.c", "b/util.c", "tests/one.c", "tests/two.c"])

    def test_a_directory_takes_in_no_system_header(self):
        run("make", "-s")
        for spec, expected in ("./", ["b/util.c", "tests/one.c"]), ("b/", ["b/util.c"]):
            lines = states("--backend", "ptrace", "--root", ".", "-x", "tests/one", "-L", spec,
                           command=["tests/one"])
            self.assertEqual(sorted(lines), expected)

    def test_a_patch_fails_the_gate_for_the_check_that_no_test_takes(self):
        source = Path("a/util.c")
        source.write_text(source.read_text().replace(
            "\tif (number > 100)", '\tif (number == 42)\n\t\treturn puts("answer");\n\tif (number > 100)'))
        done = linetrace("cover", "--patch", "-", "--fail-under", "100", "--", "sh", "-c", "make >/dev/null",
                         input=git("diff"), status=1)
        self.assertEqual(done.stdout, 'a/util.c:10: did not run: return puts("answer");\n'
                                      "1 of 2 changed lines ran\n")

    def test_a_patch_with_no_code_still_runs_the_command_and_gives_its_status(self):
        Path("Makefile").write_text(FILES["Makefile"] + "# A comment.\n")
        gate = "cover", "--patch", "-", "--fail-under", "100", "--"
        self.assertIn("negative", linetrace(*gate, "make", "-s", input=git("diff")).stdout)
        linetrace(*gate, "sh", "-c", "exit 3", input=git("diff"), status=3)

    def test_a_command_that_runs_none_of_the_project_does_not_pass_a_gate(self):
        done = linetrace("cover", "--fail-under", "50", "--", "true", status=1)
        self.assertIn("no program", done.stderr)

    def test_names_a_program_that_has_no_debuginfo(self):
        run("make", "-s")
        run("strip", "tests/two")
        self.assertRegex(linetrace("cover", "--", "sh", "-c", "tests/one; tests/two").stdout,
                         "lack of debuginfo.*tests/two")
