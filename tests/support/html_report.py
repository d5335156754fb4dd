"""Small results for the HTML report, and a test case that opens them in a browser."""

import json
from pathlib import Path

from support import TestCase, linetrace
from support.browser import Browser


def source_file(path, rows, functions=(), branches=()):
    """Each row is a line: its text, and a count, a state or None for no code."""
    def tally(value):
        if isinstance(value, str):
            return {"state": value, "count": 0, "reason": f"why {value}"}
        return {"state": "hit" if value else "missed", "count": value}

    return {
        "path": path,
        "source": [{"line": n, "text": text} for n, (text, _) in enumerate(rows, 1)],
        "lines": [{"line": n, **tally(v)} for n, (_, v) in enumerate(rows, 1) if v is not None],
        "functions": [{"name": name, "first_line": first, "last_line": last, **tally(calls)}
                      for name, first, last, calls in functions],
        "branches": [{"line": line, "column": 6, "object": "demo", "address": hex(line),
                      "target": hex(to), "taken": to != line + 1, "to_path": path, "to_line": to,
                      **tally(count)} for line, to, count in branches],
    }


def queue_file(errors=0):
    return source_file("lib/queue.c", [
        ("/* A comment that", None),
        ("   goes on: return */", None),
        ("int queue_push(int item) {", 1000),
        ("\tif (item < 0) {", 1000),
        ('\t\twarn("negative /* item");', errors),
        ("\t\treturn -1;", errors),
        ("\t}", None),
        ("\tgrow();", 3),
        ("\tbarrier();", "unsure"),
        ("\ttrap();", "unprobeable"),
        ("}", None),
        ("void queue_drop(void) {}", 0),
    ], [("queue_push", 3, 11, 1000), ("queue_drop", 12, 12, 0)], [(4, 5, errors), (4, 8, 3)])


def socket_file(closes=0):
    return source_file("net/core/socket.c", [
        ("int socket_open(void) { return 0; }", 7), ("int socket_close(void) { return 0; }", closes),
    ], [("socket_open", 1, 1, 7), ("socket_close", 2, 2, closes)])


def save(name, *files, **more):
    objects = [{"kind": "user", "name": "demo", "path": "/demo", "build_id": "ab12"}]
    Path(name).write_text(json.dumps({
        "version": 1, "scope": "a test", "lost_events": 0, "incomplete": False, "notes": [],
        "objects": objects, "files": files, **more}))
    return name


class ReportCase(TestCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def tearDown(self):
        self.assertEqual(self.browser.problems, [])

    def open(self, *arguments, at=""):
        arguments = arguments or [save("run.json", queue_file(), socket_file())]
        linetrace("annotate", "--format", "html", "-o", "out.html", *arguments)
        self.browser.open("out.html", at)

    def assert_texts(self, selector, *texts):
        self.assertEqual(self.browser.texts(selector), list(texts))

    def assert_at(self, place):
        self.assert_texts("#detail b", place)
        self.assertTrue(self.browser.evaluate("""{
            const box = document.querySelector(".row.selected").getBoundingClientRect();
            return document.elementFromPoint(box.left + 9, box.top + 9).closest(".selected") !== null;
        }"""), "the selected line is out of sight")

    def resize(self, width, height):
        self.addCleanup(self.browser.resize, 1400, 800)
        self.browser.resize(width, height)

    def is_in_view(self, selector):
        """Whether both ends of the first match can be seen, with nothing over them."""
        return self.browser.evaluate(f"""{{
            const node = document.querySelector({json.dumps(selector)});
            const box = node.getBoundingClientRect();
            return [box.left + 2, box.right - 2].every((x) =>
                node.contains(document.elementFromPoint(x, box.top + box.height / 2)));
        }}""")
