"""The check of the folders' order rejects what it is meant to."""

from pathlib import Path

from support import ROOT, TestCase, run


class Layers(TestCase):
    def complaints(self, files, status=1):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        return run(ROOT / "tests/lint_layers", ".", status=status).stderr

    def test_accepts_includes_from_earlier_layers(self):
        self.assertEqual(self.complaints({"cli/a.c": '#include "lib/util/b.h"\n',
                                          "lib/util/b.h": "struct b {\n"}, status=0), "")

    def test_rejects_an_include_from_a_later_layer(self):
        self.assertIn("lib/util/a.c includes lib/map/b.h",
                      self.complaints({"lib/util/a.c": '#include "lib/map/b.h"\n'}))

    def test_rejects_a_cycle_within_a_layer(self):
        self.assertIn("folders include each other", self.complaints({
            "preprocess/a.c": '#include "preprocess/lines/b.h"\n',
            "preprocess/lines/b.h": '#include "preprocess/a.h"\n'}))

    def test_rejects_another_folders_private_header(self):
        self.assertIn("private", self.complaints({"why/a.c": '#include "source/b_private.h"\n'}))

    def test_rejects_a_struct_that_two_headers_define(self):
        self.assertIn("struct frame is defined in lib/trace/a.h and why/b.h", self.complaints({
            "lib/trace/a.h": "struct frame {\n", "why/b.h": "struct frame {\n"}))
