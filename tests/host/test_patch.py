"""--patch on saved results: the diffs that people really have, and those that do not fit."""

import random
import shutil
from pathlib import Path

from support import TestCase, linetrace, linetrace_json, run
from support.results import result_file, save_result

BEFORE = ["int f(int a)", "{", "\tuse(a);", "", "\treturn 0;", "}"]
AFTER = [("int f(int a)", 1), "{", "\t/* Zoë's check. */", ("\tif (a < 0)", 1, ("-", 1)),
         ("\t\treturn -1;", "-"), ("\tuse(a);", 1), "", ("\treturn 0;", 1), "}"]
TEXT = [row if isinstance(row, str) else row[0] for row in AFTER]


def git(*words):
    return run("git", "-c", "user.name=T", "-c", "user.email=t@example.com", *words,
               env={"GIT_CONFIG_GLOBAL": "/dev/null"}).stdout


def write(path, lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines))


def commit(files):
    for path, lines in files.items():
        write(path, lines)
    git("add", "-A", "src")
    git("commit", "-qm", "Subject\n\n--- not a header\n+ nor a line")


class Patches(TestCase):
    def setUp(self):
        super().setUp()
        git("init", "-q")

    def change(self, path="src/a.c"):
        commit({path: BEFORE, "src/gone.c": ["int gone;"]})
        Path("src/gone.c").unlink()
        commit({path: TEXT, "src/notes.txt": ["words"]})
        return save_result("r.json", result_file(path, AFTER))

    def printed(self, diff, status=0, *options):
        Path("p.diff").write_bytes(diff if isinstance(diff, bytes) else diff.encode())
        done = linetrace("annotate", "r.json", "--patch", "p.diff", *options, status=status)
        return done.stdout + done.stderr

    def test_prints_each_changed_line_that_did_not_run_and_fails_the_gate(self):
        self.change()
        done = linetrace("annotate", "r.json", "--patch", "-", "--fail-under", "100",
                         input=git("diff", "HEAD~"), status=1)
        self.assertEqual(done.stdout, "src/a.c:5: did not run: return -1;\n1 of 2 changed lines ran\n")

    def test_every_usual_form_gives_the_same(self):
        path = "src/a ü.c"
        self.change(path)
        plain = git("diff", "HEAD~")
        write(f"old/{path}", BEFORE)
        write(f"new/{path}", TEXT)
        forms = [git("diff", "HEAD~", *words) for words in (["-U0"], ["--no-prefix"], ["-w"])]
        forms += [git("format-patch", "--stdout", "-1"), git("show"), plain.rstrip("\n"),
                  git("-c", "diff.mnemonicPrefix", "-c", "core.quotePath=false", "diff", "HEAD~"),
                  run("diff", "-ruN", "old", "new", status=1).stdout,
                  run("diff", "-u", f"old/{path}", path, status=1).stdout,
                  plain.replace("\n", "\r\n"), plain.replace("\n \n", "\n\n"),
                  plain.encode("utf-8-sig"), plain.encode("latin-1"), plain.encode("utf-16")]
        for form in forms:
            self.assertEqual(self.printed(form),
                             f"{path}:5: did not run: return -1;\n1 of 2 changed lines ran\n", form)

    def test_new_and_renamed_files(self):
        commit({"src/old.c": BEFORE})
        git("mv", "src/old.c", "src/a.c")
        commit({"src/a.c": TEXT, "src/new.c": ["other();"]})
        save_result("r.json", result_file("src/a.c", AFTER), result_file("src/new.c", [("other();", 2)]))
        diff = git("diff", "-M30", "HEAD~")
        self.assertIn("rename from", diff)
        self.assertIn("2 of 3 changed lines ran", self.printed(diff))

    def test_a_diff_without_code_passes(self):
        self.change()
        write("src/a.c", TEXT[:2] + ["\t/* Before. */"] + TEXT[3:])
        for diff in ("", git("diff", "-R"), git("diff", "HEAD~", "HEAD", "--", "src/gone.c", "src/notes.txt")):
            self.assertIn("0 of 0 changed lines ran", self.printed(diff, 0, "--fail-under", "100"))

    def test_a_changed_file_that_was_not_measured_is_named(self):
        self.change()
        commit({"src/unlinked.c": ["other();"]})
        self.assertIn("src/unlinked.c, but none", self.printed(git("diff", "HEAD~")))

    def test_doubt_does_not_pass_the_gate(self):
        self.change()
        save_result("r.json", result_file("src/a.c", AFTER[:4] + [("\t\treturn -1;", "?")] + AFTER[5:]))
        self.assertIn("1 of 2 changed lines ran, and 1 more may have",
                      self.printed(git("diff", "HEAD~"), 1, "--fail-under", "100"))

    def test_a_change_inside_a_long_statement_counts_for_it(self):
        commit({"src/a.c": ["call(1,", "     2);"]})
        commit({"src/a.c": ["call(1,", "     3);"]})
        file = result_file("src/a.c", [("call(1,", "-"), "     3);"])
        file["lines"][0]["last_line"] = 2
        save_result("r.json", file)
        self.assertIn("0 of 1 changed", self.printed(git("diff", "HEAD~")))

    def test_what_does_not_fit_or_parse_is_refused_with_the_place(self):
        self.change()
        diff = git("diff", "HEAD~", "--", "src/a.c")
        for bad, cause in ((diff.replace("a < 0", "a > 0"), r"src/a.c:4 \(line 9 of p.diff\)"),
                           (git("diff", "-R", "HEAD~"), "does not fit the source at src/a.c:3"),
                           (diff[:diff.index(" \tuse")], r"p.diff:10: the diff is cut short"),
                           (diff.replace("@@ -1,", "@@ -x,"), "p.diff:5: this hunk's header"),
                           (git("diff", "--color", "HEAD~"), "--no-color"),
                           ("hello\n", "not a unified diff")):
            self.assertRegex(self.printed(bad, 125), cause)

    def test_a_series_gives_the_lines_that_its_patches_leave(self):
        choose, made = random.Random(1), iter(range(10**6))
        for round in range(6):
            shutil.rmtree("src", ignore_errors=True)
            path, lines = f"src/{round}.c", [f"old{next(made)}();" for _ in range(40)]
            commit({path: lines})
            for step in range(4):
                for _ in range(3):
                    at = choose.randrange(len(lines))
                    lines[at:at + choose.randrange(3)] = [f"new{next(made)}();" for _ in range(choose.randrange(1, 3))]
                if step == 2:
                    git("mv", path, path := f"src/renamed{round}.c")
                commit({path: lines})
            save_result("r.json", result_file(path, [(text, 1) for text in lines]))
            Path("p.diff").write_text(git("format-patch", "--stdout", "-4", f"-U{round % 3}"))
            [file] = linetrace_json("annotate", "r.json", "--patch", "p.diff")["files"]
            self.assertEqual([line["line"] for line in file["lines"]],
                             [number for number, text in enumerate(lines, 1) if text.startswith("new")])
