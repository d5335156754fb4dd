"""Getting about in the HTML report: keys, search, links, history and stepping."""

from support import ROOT
from support.html_report import ReportCase, queue_file, save, socket_file, source_file


def long_file(path="long.c"):
    """Forty functions of ten lines, none of which ran."""
    return source_file(path, [(f"\tstep_{n}(argument);", 0) for n in range(1, 401)],
                       [(f"function_{n}", n, n + 9, 0) for n in range(1, 401, 10)])


class Navigation(ReportCase):
    def test_keys_visit_each_run_of_missed_lines_across_files(self):
        self.open()
        for key, place in zip("nnnnNN", ("queue.c:5", "queue.c:12", "socket.c:2", "queue.c:5",
                                         "socket.c:2", "queue.c:12")):
            self.browser.press(key)
            self.assert_at(place)

    def test_a_run_of_missed_lines_ends_with_its_function(self):
        self.open(save("run.json", long_file()))
        self.browser.press("n", "n", "n")
        self.assert_at("long.c:21")

    def test_unsure_and_unprobeable_lines_have_a_key_and_a_reason(self):
        self.open()
        for place, reason in (("queue.c:9", "may or may not have run.*: why unsure"),
                              ("queue.c:10", "No probe can be set.*: why unprobeable")):
            self.browser.press("u")
            self.assert_at(place)
            self.assertRegex(self.browser.texts(".reason")[0], reason)
        self.browser.click("#file-bar button", "1 unsure")
        self.assert_at("queue.c:9")

    def test_search_finds_functions_text_and_places(self):
        self.open()
        for query, place in (("T_CLOSE", "socket.c:2"), ("negative", "queue.c:5"), ("queue.c:9", "queue.c:9")):
            self.browser.press("/", *query, "Enter")
            self.assert_at(place)

    def test_choosing_the_same_result_again_brings_it_back(self):
        self.open(save("run.json", long_file()))
        for _ in range(2):
            self.browser.press("/", *"function_201", "Enter")
            self.assert_at("long.c:201")
            self.browser.evaluate("source.scrollTop = 0")

    def test_a_button_keeps_the_focus_across_files_and_page_down_still_scrolls(self):
        self.open(save("run.json", queue_file(), long_file("z.c")), at="#lib/queue.c")
        self.browser.click("#file-bar button", "Next missed")
        self.browser.press("Enter", "Enter", "Enter")
        self.assert_at("z.c:11")
        for keys in ((), ("/", "Escape")):
            top = self.browser.evaluate("source.scrollTop")
            self.browser.press(*keys)
            self.browser.press("PageDown")
            self.browser.wait_for(f"source.scrollTop > {top} + 300")

    def test_back_and_reload_keep_the_order_the_scroll_and_the_theme(self):
        def state():
            return (self.browser.texts("#functions td:first-child"),
                    self.browser.evaluate("[summary.scrollTop, document.documentElement.className]"))

        self.open(save("run.json", long_file(), socket_file()))
        self.browser.click("#functions th button", "Function")
        self.browser.press("t")
        self.browser.evaluate("summary.scrollTop = 400")
        before = state()
        self.browser.click("#functions a", "function_201")
        self.assert_at("long.c:201")
        self.browser.evaluate("history.back()")
        self.browser.wait_for("!summary.hidden")
        self.assertEqual(state(), before)
        self.browser.reload()
        self.assertEqual(state(), before)
        self.assertEqual(before[1], [400, "dark"])

    def test_a_double_click_near_the_bottom_selects_its_word(self):
        self.open(save("run.json", long_file()))
        last = self.browser.evaluate("Math.floor(source.clientHeight / 20) - 1")
        self.browser.click(".row code", f"step_{last}(", count=2, offset=80)
        self.assertEqual(self.browser.evaluate("[getSelection().toString(), source.scrollTop]"), [f"step_{last}", 0])

    def test_a_link_to_what_is_not_in_the_report_says_so(self):
        for place, message in (("#lib/stack.c:3", "lib/stack.c is not in this report."),
                               ("#lib/queue.c:99", "Line 99 of lib/queue.c is not in this report.")):
            self.open(at=place)
            self.assert_texts("#notice", message)
            self.assertTrue(self.is_in_view("#notice"))
        self.browser.press("n")
        self.assert_texts("#notice", "")

    def test_the_path_of_a_real_trace_can_be_stepped_through(self):
        self.open(ROOT / "samples/map_write.dat")
        steps = [int(number) for number in self.browser.texts("#steps .line-number")]
        self.browser.press(".", ".", ".", ",")
        self.assert_at(f"user_namespace.c:{steps[1]}")
        self.browser.click("#steps li", "kfree(kbuf)")
        self.browser.press(",", ",")
        self.assert_texts(".selected code", "\t\tif (mappings_overlap(&new_map, &extent))")

    def test_a_click_on_a_line_moves_the_path_there_and_a_reload_keeps_it(self):
        self.open(ROOT / "samples/map_write.dat")
        self.browser.click(".row code", "if (mappings_overlap(")
        self.assert_texts("#steps .current code", "if (mappings_overlap(&new_map, &extent))")
        position = self.browser.texts("#step-position")
        self.browser.reload()
        self.assertEqual(self.browser.texts("#step-position"), position)
        self.browser.click(".row.missed code")
        self.assertIn("is not in this task's path", self.browser.texts("#step-position")[0])
