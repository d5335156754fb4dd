"""What the HTML report shows, in headless Chromium."""

from pathlib import Path

from support import ROOT
from support.html_report import ReportCase, queue_file, save, socket_file, source_file

HOSTILE = '</script><img src=x onerror="window.owned=1"><!-- \x1b[2J \u202e'


class Report(ReportCase):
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
        self.assert_texts(".note", "why unsure", "why unprobeable")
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

    def test_a_diff_opens_at_the_differences_under_the_names_of_the_runs(self):
        self.open("--diff", save("good.json", queue_file()), save("bad.json", queue_file(errors=1)))
        self.assert_texts(".headline", "2 lines ran only in bad.json, and 0 lines only in good.json.")
        self.assert_texts("#differences th", "Line", "good.json", "bad.json", "Source")
        self.assertTrue(self.is_in_view("#differences a"))

    def test_a_narrow_window_keeps_line_numbers_counts_and_code_in_view(self):
        path = "drivers/net/ethernet/vendor/family/core/transmit_queue.c"
        runs = [save(f"{count}.json", socket_file(), source_file(path, [("call(x);" * 40, count)] * 50))
                for count in (0, 1)]
        for size in ((800, 600), (683, 384)):
            self.resize(*size)
            self.open("--diff", *runs)
            self.assertTrue(self.is_in_view("#differences .place :last-child"))
            self.browser.press("d")
            self.browser.evaluate("source.scrollLeft = 900")
            self.assertTrue(self.is_in_view(".selected .gutter"))
            width, height = self.browser.evaluate(
                '[source.clientWidth - source.querySelector(".gutter").offsetWidth, source.clientHeight]')
            self.assertGreater(width, size[0] * 0.6)
            self.assertGreater(height, size[1] * 0.5)

    def test_conditions_are_true_and_false_and_stand_for_the_branches(self):
        file = queue_file()
        file["lines"][1]["conditions"] = [{"column": 6, "true": {"state": "missed", "count": 0},
                                           "false": {"state": "hit", "count": 1000}}]
        self.open(save("run.json", file), at="#lib/queue.c:4")
        self.assert_texts(".way", "✗ true", "✓ 1,000 false", "item < 0) {")
        self.assert_texts(".selected .ways", "1/2")

    def test_a_patch_lists_and_folds_to_its_changed_lines(self):
        Path("change.diff").write_text("--- a/lib/queue.c\n+++ b/lib/queue.c\n@@ -5,0 +6 @@\n+\t\treturn -1;\n"
                                       "@@ -6,0 +8 @@\n+\tgrow();\n")
        self.open("--patch", "change.diff", save("run.json", queue_file(), socket_file()))
        self.assert_texts(".headline", "1 of 2 changed lines ran.")
        self.assert_texts("#changed a", "lib/queue.c:6")
        self.browser.press("n", "o")
        self.assert_texts(".chunk .line-number", *map(str, range(3, 12)))
        self.assert_texts(".row:has(.changed:not(:empty)) .line-number", "6", "8")

    def test_a_copy_is_the_source_with_its_blank_lines_and_no_notes(self):
        rows = [("a();", 1), ("", None), ("", None), ("\tb();", "unprobeable"), ("", None), ("c();", 0)]
        file = source_file("a.c", rows)
        file["lines"][0]["values"] = ["x=1"]
        self.open(save("run.json", file))
        self.assertEqual(self.browser.evaluate("""{
            const codes = document.querySelectorAll(".row code");
            getSelection().setBaseAndExtent(codes[0], 0, codes[5], 1);
            return getSelection().toString();
        }"""), "\n".join(text for text, _ in rows))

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
        self.assert_texts(".row code, .note, .sample", shown, f"before this line: {shown}", shown)
        self.assertEqual(self.browser.evaluate("[document.images.length, window.owned ?? 0]"), [0, 0])

    def test_a_large_report_links_deep_into_a_file_and_lists_every_function(self):
        rows = [(f"\tstep({n});", n % 3) for n in range(4000)]
        functions = [(f"f{n}", n + 1, n + 10, 1) for n in range(0, 4000, 10)]
        self.open(save("run.json", *(source_file(f"fs/{n}.c", rows, functions) for n in "ab")), at="#fs/b.c:3500")
        self.assert_at("b.c:3500")
        self.browser.press("s")
        self.assertEqual(len(self.browser.texts("#functions tbody tr")), 800)
        self.assertTrue(self.browser.evaluate('find("b.c:3991")'))

    def test_a_report_with_no_source_or_no_files_opens(self):
        self.open(save("run.json", {**queue_file(), "source": []}), at="#lib/queue.c:12")
        self.assert_at("queue.c:12")
        self.open(save("run.json"), at="#%ff:x")
        self.browser.press("n", ".", "o", "f")
        self.assert_texts(".card b", "–", "–", "–")

    def test_odd_file_names_have_links_that_survive_a_reload(self):
        names = "a b#c%20?.c", "dir/x.c:12", "é/<i>&.c", "functions"
        self.open(save("run.json", *(source_file(name, [("f();", 0)], [(f"f{i}", 1, 1, 0)])
                                     for i, name in enumerate(names))))
        for i, name in enumerate(names):
            self.browser.press("s")
            self.browser.click("#functions a", f"f{i}")
            self.browser.reload()
            self.assert_at(f"{Path(name).name}:1")

    def test_lost_events_and_notes_show_on_every_page(self):
        self.open(save("run.json", queue_file(), lost_events=7, incomplete=True, notes=["A <b>note</b>."]),
                  at="#lib/queue.c:4")
        self.assertRegex(self.browser.texts("#warnings")[0], r"(?s)7 events were lost.*A <b>note</b>\.")
        self.assertTrue(self.is_in_view("#warnings"))


class Calls(ReportCase):
    GOOD, BAD, WAIT = (ROOT / f"tests/data/calls-{name}.dat" for name in ("good", "bad", "wait"))

    def test_it_opens_where_two_runs_diverge(self):
        self.open(self.BAD, "--diverge", self.GOOD, "--when", 'name == "request"')
        self.assertIn("if (user > 999)", self.browser.texts(".row.selected")[0])
        self.assertRegex(self.browser.texts("#divergence")[0],
                         r"(?s)calls-bad.dat: in serve.*1000\) = -13.*calls-good.dat: in serve.*user=5\) = 45")

    def test_the_slowest_line_has_its_time(self):
        self.open(self.WAIT, "--time")
        self.assertRegex(self.browser.texts("#summary tbody tr")[0], r"6\d\d\sms")

    def test_steps_are_nested_in_calls_with_their_results(self):
        self.open(self.BAD)
        self.browser.press(".")
        self.assertRegex(" ".join(self.browser.texts("#steps .call")[:3]), r"^▾serve\(\) → \S*0 ▾permit\(\) → \S*0 ▾finish")
        self.browser.click("#steps li:not(.call)", "if (user > 999) {")
        self.assertEqual(self.browser.texts("#call-stack button")[-2:], ["serve", "permit"])
