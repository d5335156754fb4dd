"""The HTML report, used as a reader would in headless Chromium."""

import json
from pathlib import Path

from support import ROOT, TestCase, linetrace
from support.browser import Browser

HOSTILE = '</script><img src=x onerror="window.owned=1"><!-- \x1b[2J \u202e'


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


class Report(TestCase):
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

    def test_loads_nothing_but_itself(self):
        self.open()
        self.assertEqual(self.browser.requests, [(self.dir / "out.html").as_uri()])

    def test_the_tree_sums_directories_and_leaves_out_what_is_not_judged(self):
        self.open()
        self.assert_texts("#tree .node", *(f"{name}50.0%" for name in (
            "All files", "lib/", "queue.c", "net/core/", "socket.c")))
        self.assert_texts(".card p", "4 of 8, 1\xa0unsure, 1\xa0unprobeable", "2 of 4", "1 of 2")
        self.browser.click("#tree a", "net/core/")
        self.assert_texts("#functions td:first-child", "socket_open", "socket_close")

    def test_a_nearly_full_share_is_not_rounded_to_all(self):
        self.open(save("run.json", source_file("a.c", [("f();", 1)] * 3000 + [("g();", 0)])))
        self.assert_texts("#file-bar b", "99.9%")

    def test_functions_sort_by_any_column_both_ways(self):
        self.open()
        names = ["queue_drop", "queue_push", "socket_close", "socket_open"]
        self.assertEqual(self.browser.texts("#functions td:first-child")[:2], ["queue_push", "socket_open"])
        self.browser.click("#functions th button", "Function")
        self.assert_texts("#functions td:first-child", *names)
        self.browser.click("#functions th button", "Function")
        self.assert_texts("#functions td:first-child", *reversed(names))

    def test_the_four_states_differ_without_colour_and_heat_follows_the_count(self):
        self.open(at="#lib/queue.c")
        self.assert_texts(".chunk .count", "", "", "✓1,000", "✓1,000", "✗", "✗", "", "✓3", "?", "∅", "", "✗")
        self.assert_texts(".note", "why unprobeable")
        heat = self.browser.evaluate(
            '[...document.querySelectorAll(".count.hit")].map((e) => +e.style.getPropertyValue("--heat"))')
        self.assertEqual([round(value, 1) for value in heat], [1, 1, 0.2])

    def test_highlighting_follows_comments_across_lines_but_not_into_strings(self):
        self.open(at="#lib/queue.c")
        self.assert_texts(".comment", "/* A comment that", "   goes on: return */")
        self.assert_texts(".string", '"negative /* item"')
        self.assert_texts(".row code", *(row["text"] for row in queue_file()["source"]))

    def test_a_line_shows_its_branches_which_link_to_their_targets(self):
        self.open(at="#lib/queue.c:4")
        self.assert_at("queue.c:4")
        self.assert_texts(".selected .ways", "1/2")
        self.assert_texts(".way", "✗ falls through to line 5", "✓ 3 jumps to line 8")
        self.browser.click(".way a", "line 8")
        self.assert_at("queue.c:8")
        self.assertEqual(self.browser.evaluate("location.hash"), "#lib/queue.c:8")

    def test_keys_visit_each_run_of_missed_lines_across_files(self):
        self.open()
        for key, place in zip("nnnnNN", ("queue.c:5", "queue.c:12", "socket.c:2", "queue.c:5",
                                         "socket.c:2", "queue.c:12")):
            self.browser.press(key)
            self.assert_at(place)

    def test_search_finds_functions_text_and_places(self):
        self.open()
        for query, place in (("T_CLOSE", "socket.c:2"), ("negative", "queue.c:5"), ("queue.c:9", "queue.c:9")):
            self.browser.press("/", *query, "Enter")
            self.assert_at(place)

    def test_the_theme_follows_the_system_and_can_be_switched(self):
        def is_dark():
            return self.browser.evaluate("getComputedStyle(document.body).backgroundColor") != "rgb(255, 255, 255)"

        self.addCleanup(self.browser.call, "Emulation.setEmulatedMedia", features=[])
        self.browser.call("Emulation.setEmulatedMedia",
                          features=[{"name": "prefers-color-scheme", "value": "dark"}])
        self.open()
        self.assertTrue(is_dark())
        self.browser.press("t")
        self.assertFalse(is_dark())

    def test_a_diff_marks_visits_and_folds_to_what_differs(self):
        self.open("--diff", save("good.json", queue_file(), socket_file(closes=1)),
                  save("bad.json", queue_file(errors=1), socket_file()))
        self.assertEqual(self.browser.texts("#tree .changes")[0], "+2 −1")
        self.assert_texts("#differences a", "lib/queue.c:5", "lib/queue.c:6", "net/core/socket.c:2")
        self.assert_texts("#differences tr:last-child .badge", "✓ 1", "✗")
        self.browser.press("d")
        self.assert_at("queue.c:5")
        self.assert_texts(".only-here .change", "+", "+")
        self.browser.press("o")
        self.assert_texts(".chunk .line-number", *"23456789")
        self.browser.press("d")
        self.assert_at("socket.c:2")
        self.assert_texts(".only-base .count", "✓1", "✗")

    def test_lost_events_are_announced(self):
        self.open(save("run.json", socket_file(closes=1), lost_events=123))
        self.assertIn("123", self.browser.texts("#warnings")[0])

    def test_markup_and_control_characters_stay_text(self):
        path = 'a dir/<b>"%41#?:1.c'
        file = source_file(path, [(HOSTILE, 1)], [(HOSTILE, 1, 1, 1)])
        file["lines"][0]["values"] = [HOSTILE]
        self.open(save("run.json", file, socket_file(), scope=HOSTILE, notes=[HOSTILE]))
        self.browser.click("#functions a", "onerror")
        shown = HOSTILE.replace("\x1b", "\\x1b").replace("\u202e", "\\u202e")
        self.assert_at('<b>"%41#?:1.c:1')
        self.assert_texts(".row code, .note, .sample", shown, shown, shown)
        self.assertEqual(self.browser.evaluate("[document.images.length, window.owned ?? 0]"), [0, 0])

    def test_a_large_report_links_deep_into_a_file_and_pages_its_tables(self):
        rows = [(f"\tstep({n});", n % 3) for n in range(8000)]
        functions = [(f"f{n}", n + 1, n + 20, 1) for n in range(0, 8000, 20)]
        self.open(save("run.json", *(source_file(f"fs/{n}.c", rows, functions) for n in "ab")), at="#fs/b.c:7500")
        self.assert_at("b.c:7500")
        self.browser.press("s")
        self.assertEqual(len(self.browser.texts("#functions tbody tr")), 200)
        self.browser.click("#summary button", "Show all 800")
        self.assertEqual(len(self.browser.texts("#functions tbody tr")), 800)

    def test_a_report_with_no_source_or_no_files_opens(self):
        self.open(save("run.json", {**queue_file(), "source": []}), at="#lib/queue.c:12")
        self.assert_at("queue.c:12")
        self.open(save("run.json"), at="#%ff:x")
        self.browser.press("n", ".", "o", "f")
        self.assert_texts(".card b", "–", "–", "–")

    def test_the_path_of_a_real_trace_can_be_stepped_through(self):
        self.open(ROOT / "samples/map_write.dat")
        steps = [int(number) for number in self.browser.texts("#steps .line-number")]
        self.browser.press(".", ".", ".", ",")
        self.assert_at(f"user_namespace.c:{steps[1]}")
        self.browser.click("#steps li", "kfree(kbuf)")
        self.browser.press(",", ",")
        self.assert_texts(".selected code", "\t\tif (mappings_overlap(&new_map, &extent))")
