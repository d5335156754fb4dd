"""Finding source text, reading it as it was saved, and noticing when it is not what was built."""

import json
import os
import shutil
import time
from pathlib import Path

from support import TestCase, compile_program, linetrace, run
from support.rearranged import build

MISMATCH = "does not match the binary"


def listing(program, spec, *options, **keywords):
    """The text of each line by (path, number), and the notices."""
    done = linetrace("list", "--format", "json", *options, "-x", program, "-L", spec, **keywords)
    return {(file["path"], line["line"]): line.get("text")
            for file in json.loads(done.stdout)["files"] for line in file["lines"]}, done.stderr


def moved_build(name):
    """Builds ./program, and leaves its source in ./moved, where the compiler never saw it."""
    shutil.rmtree("moved", ignore_errors=True)
    build(name, "deep/prefix/project").rename("program")
    Path("deep/prefix/project").rename("moved")
    return "./program"


class Finding(TestCase):
    def assert_has_text(self, *options, **keywords):
        texts, notices = listing("./program", "twin", *options, **keywords)
        self.assertIn("twin of other", texts["src/other.c", 5])
        self.assertEqual(notices, "")

    def test_without_source_lines_still_show_with_one_notice(self):
        texts, notices = listing(moved_build("gcc"), "twin")
        self.assertIsNone(texts["src/other.c", 5])
        self.assertEqual(notices.count("linetrace:"), 1)
        self.assertIn("--source DIR", notices)

    def test_a_directory_serves_whatever_prefix_the_build_used(self):
        for name in ("gcc", "clang", "gcc-reproducible", "gcc-dwarf4"):
            moved_build(name)
            for root in ("moved", "moved/src", self.dir / "moved"):
                with self.subTest(build=name, root=root):
                    self.assert_has_text("--source", "deep", "--source", root)

    def test_a_path_is_short_after_a_build_outside_the_tree(self):
        build("gcc", "project")
        Path("project/out").mkdir()
        run("gcc", "-g", self.dir / "project/src/main.c", "../src/other.c", "-o", "../../program",
            cwd="project/out")
        self.assert_has_text()

    def test_an_archive_is_read_once(self):
        moved_build("gcc")
        env = {"XDG_CACHE_HOME": str(self.dir / "cache")}
        for archive in ("source.tar.xz", "source.tar.gz", "source.tar.zst"):
            run("tar", "-caf", archive, "moved")
            self.assert_has_text("--source", archive, env=env)

        # Only the cache has the text now, and it has that of the program's other files too.
        run("tar", "-cf", "source.tar", "moved")
        self.assert_has_text("--source", "source.tar", env=env)
        before = os.stat("source.tar")
        Path("source.tar").write_bytes(Path("source.tar").read_bytes().replace(b"sink", b"SINK"))
        os.utime("source.tar", ns=(before.st_atime_ns, before.st_mtime_ns))
        texts, _ = listing("./program", "in_header", "--source", "source.tar", env=env)
        self.assertIn("sink = value + 100", texts["include/shared.h", 10])

    def test_a_bad_root_is_named(self):
        moved_build("gcc")
        Path("junk.tar").write_text("junk\n" * 1000)
        for root, cause in (("absent", "No such file"), ("junk.tar", "as a source archive"),
                            ("moved/src/main.c", "give the directory")):
            with self.subTest(root=root):
                done = linetrace("list", "--source", root, "-x", "./program", "-L", "twin", status=125)
                self.assertIn(cause, done.stderr)

    def test_a_cut_archive_is_reported_and_not_remembered_as_empty(self):
        moved_build("gcc")
        run("tar", "-cf", "whole.tar", "moved/src/classes.cc", "moved/src/other.c")
        Path("cut.tar").write_bytes(Path("whole.tar").read_bytes()[:1500])
        for _ in range(2):
            self.assertIn("cannot read cut.tar", listing("./program", "twin", "--source", "cut.tar")[1])

    def test_only_regular_files_within_the_limit_are_read(self):
        program = build("gcc")
        source = program.parent / "src/other.c"
        for make in (os.mkfifo, lambda path: path.symlink_to("/dev/zero"),
                     lambda path: run("truncate", "-s", "65M", path)):
            source.unlink()
            make(source)
            self.assertIn("no source for src/other.c", listing(program, "other_entry")[1])


class Mismatch(TestCase):
    def test_a_checksum_shows_any_change(self):
        moved_build("clang")
        source = Path("moved/src/other.c")
        source.write_text(source.read_text().replace("+ 5", "+ 6"))
        self.assertIn("other.c: its checksum differs", listing("./program", "twin", "--source", "moved")[1])

    def test_moved_lines_show_without_a_checksum(self):
        moved_build("gcc")
        source = Path("moved/src/other.c")
        whole = source.read_text()
        for text, cause in (("\n" + whole, "on other lines"), (whole[:60], "too short")):
            source.write_text(text)
            self.assertIn(cause, listing("./program", "twin", "--source", "moved")[1])

    def test_an_edit_after_the_build_shows(self):
        for name, warns in (("gcc", True), ("clang", False)):
            program = build(name)
            os.utime(program.parent / "src/other.c", (time.time() + 60,) * 2)
            self.assertEqual(MISMATCH in listing(program, "twin")[1], warns)

    def test_the_root_that_fits_wins(self):
        moved_build("gcc")
        shutil.copytree("moved", "newer")
        Path("newer/src/other.c").write_text("\n\n" + Path("moved/src/other.c").read_text())
        texts, notices = listing("./program", "twin", "--source", "newer", "--source", "moved")
        self.assertIn("twin of other", texts["src/other.c", 5])
        self.assertEqual(notices, "")

    def test_functions_that_macros_make_are_no_mismatch(self):
        program = compile_program("#define GETTER(name) int get_##name(void) { return 1; }\n"
                                  "#define renamed real_name\n"
                                  "int get_a(void);\nGETTER(a)\nint renamed(void) { return 2; }\n"
                                  "int\nmain(void)\n{ return get_a(); }\n")
        self.assertEqual(listing(program, "program.c")[1], "")


class AsSaved(TestCase):
    TEXT = "volatile int v;\n/* \f */\nint main(void)\n{\n\tv = 1; /* café € */\n\treturn 0;\n}"

    def test_lines_keep_the_compiler_s_numbers_and_become_utf8(self):
        forms = {"plain": self.TEXT.encode(), "bom": self.TEXT.encode("utf-8-sig"),
                 "crlf": self.TEXT.replace("\n", "\r\n").encode(),
                 "cr": self.TEXT.replace("\n", "\r").encode(), "windows": self.TEXT.encode("cp1252")}
        for compiler in ("gcc", "clang"):
            for form, content in forms.items():
                with self.subTest(compiler=compiler, form=form):
                    source = Path("my source", f"{form} é.c")
                    source.parent.mkdir(exist_ok=True)
                    source.write_bytes(content)
                    texts, notices = listing(compile_program(source, compiler=compiler), f'"{source}"')
                    self.assertEqual(texts[str(source), 5], "\tv = 1; /* café € */")
                    self.assertEqual(notices, "")

    def test_a_file_name_that_is_not_utf8(self):
        source = Path(os.fsdecode(b"caf\xe9.c"))
        source.write_text(self.TEXT)
        texts, _ = listing(compile_program(source), "main")
        self.assertIn("v = 1", texts["caf\ufffd.c", 5])

    def test_a_huge_line_is_cut(self):
        program = compile_program(self.TEXT.replace("café", "é" * 100000))
        text = listing(program, "main")[0]["program.c", 5]
        self.assertLess(len(text), 4100)
        self.assertTrue(text.endswith("éé..."))
