"""The views of calls, on stored traces of tests/programs/calls.c; tests/data/README.md says how they were made."""

import json
import re
from pathlib import Path

from support import ROOT, TestCase, linetrace, linetrace_json, report

GOOD, BAD, WAIT = (ROOT / f"tests/data/calls-{name}.dat" for name in ("good", "bad", "wait"))
MS = 1_000_000


def annotate(*arguments: object) -> str:
    return linetrace("annotate", *arguments).stdout


def tree(*arguments: object) -> list[str]:
    """Its rows without line numbers and durations."""
    text = re.sub(r"  (>=)?[\d.]+ [mun]?s\b", "", annotate("--tree", *arguments))
    return re.sub(r"calls\.c:\d+  |  calls\.c:\d+", "", text).splitlines()


def outermost(*arguments: object) -> list[str]:
    return [row for row in tree(*arguments) if re.match(r"\w+\(", row)]


def lines_by_text(result: dict) -> dict[str, dict]:
    file = result["files"][0]
    texts = {row["line"]: row["text"].strip() for row in file["source"]}
    return {texts[line["line"]]: line for line in file["lines"]}


class Tree(TestCase):
    def assert_run_of_rows(self, rows: list[str], expected: list[str]) -> None:
        self.assertIn("\n".join(expected), "\n".join(rows))

    def test_each_call_has_its_arguments_and_result(self) -> None:
        self.assertEqual(outermost(GOOD), [
            'serve(name="start-up", length=0, user=0) = 0', 'serve(name="start-up", length=1, user=0) = 1',
            'serve(name="start-up", length=2, user=0) = 3', 'serve(name="request", length=9, user=5) = 45',
            'serve(name="shutdown", length=2, user=0) = 3'])

    def test_a_callee_shows_only_under_the_named_function(self) -> None:
        """main() calls weigh(77) too, which returns 78."""
        self.assertNotIn("= 78", annotate("--tree", GOOD))
        self.assertEqual(lines_by_text(linetrace_json("annotate", GOOD))["return item + 1;"]["count"], 14)
        text = report(GOOD)
        self.assertEqual(text.count("weigh: return item + 1;"), 14)
        self.assertIn("(not under a named function)", text)

    def test_a_loop_is_folded_but_an_iteration_that_differs_stays(self) -> None:
        rows = tree(GOOD, "--when", "length == 9")
        self.assertEqual([row.strip() for row in rows if "iteration" in row],
                         ["[iteration 1 of 9, and 6 more like it]", "[iteration 4 of 9, and 1 more like it]"])
        self.assert_run_of_rows(rows, ["  |   weigh() = 4", "  |     if (item % 4 == 3)", "  |     sink += 2;"])

    def test_tail_calls_recursion_and_inlined_calls_nest(self) -> None:
        rows = [row for row in tree(GOOD, "--when", "length == 9") if re.match(r" +\w+\(", row)]
        self.assertEqual(rows, ["    clamp()  [inlined]", "    permit(user=5) = 0", "    finish() = 2",
                                "        depth_of() = 2", "            depth_of() = 1",
                                "                depth_of() = 0"])

    def test_it_fits_100_columns(self) -> None:
        for trace in (GOOD, ROOT / "samples/map_write.dat", ROOT / "tests/data/v1-values.dat"):
            self.assertLessEqual(max(map(len, annotate("--tree", "--depth", "all", trace).splitlines())), 100)

    def test_a_trace_of_the_first_release_has_calls_too(self) -> None:
        rows = [row for row in tree(ROOT / "tests/data/v1.dat") if "descend()" in row]
        self.assertEqual([len(row) - len(row.lstrip()) for row in rows], [0, 4, 8, 12])


class Selection(TestCase):
    def test_when_keeps_the_calls_that_match(self) -> None:
        for condition, lengths in (("$retval < 0", [12]), ("$retval == -EACCES", [12]), ('name ~ "s*n"', [2]),
                                   ("length > 2 && $retval >= 0", [3, 4]), ("length == 99", [])):
            with self.subTest(condition):
                found = re.findall(r"length=(\d+)", "".join(outermost(BAD, "--when", condition)))
                self.assertEqual(list(map(int, found)), lengths)

    def test_a_report_counts_only_those_calls(self) -> None:
        lines = lines_by_text(linetrace_json("annotate", BAD, "--when", "$retval < 0"))
        self.assertEqual([lines[text]["count"] for text in ("total += weigh(i);", "sink++;", "sink--;")],
                         [12, 1, 0])

    def test_the_results_that_record_adds_are_no_lines(self) -> None:
        for trace, heading in ((BAD, "APART static int weigh(int item)"), (WAIT, "APART static int take_time(int milliseconds)")):
            self.assertNotIn("at_least", lines_by_text(linetrace_json("annotate", trace)).get(heading, {}))

    def test_slower_than_keeps_the_slow_call(self) -> None:
        self.assertEqual(outermost(WAIT, "--slower-than", "400ms"), ["take_time() = 600"])
        self.assertEqual(outermost(WAIT, "--slower-than", "2s"), [])

    def test_a_value_that_the_trace_lacks_is_an_error(self) -> None:
        self.assertIn("colour", linetrace("annotate", BAD, "--when", "colour == 1", status=125).stderr)

    def test_what_does_not_parse_is_a_usage_error(self) -> None:
        for words in (("--when", "length >"), ("--when", ""), ("--slower-than", "50"), ("--slower-than", "-1s"),
                      ("--tree", "--format", "lcov"), ("--tree", "--timeline"), (GOOD, "--diverge", GOOD)):
            with self.subTest(words):
                linetrace("annotate", BAD, *words, status=2)


class Time(TestCase):
    def test_sleep_is_told_from_work_and_cheap_lines_have_no_figure(self) -> None:
        lines = lines_by_text(linetrace_json("annotate", "--time", WAIT))
        sleep, spin = lines["usleep(milliseconds * 1000);"]["time"], lines["spin(milliseconds / 2);"]["time"]
        for figure in sleep.values():
            self.assertAlmostEqual(figure, 600 * MS, delta=20 * MS)
        self.assertAlmostEqual(spin["total_ns"], 300 * MS, delta=100 * MS)
        self.assertEqual(spin["asleep_ns"], 0)
        self.assertNotIn("time", lines["sink += i;"])

    def test_the_slowest_line_comes_first(self) -> None:
        rows = annotate("--time", WAIT).splitlines()
        self.assertIn("usleep(", rows[1])
        self.assertRegex(rows[-1], r"A uprobe cost [\d.]+ us")

    def test_times_survive_saving(self) -> None:
        annotate("--time", WAIT, "--format", "json", "-o", "saved.json")
        self.assertEqual(linetrace_json("annotate", "saved.json")["files"],
                         json.loads(Path("saved.json").read_text())["files"])


class Divergence(TestCase):
    def test_it_names_the_test_despite_start_up_and_loops_of_other_lengths(self) -> None:
        for trace, base in ((BAD, GOOD), (GOOD, BAD)):
            result = linetrace_json("annotate", trace, "--diverge", base, "--when", 'name == "request"')
            found = result["divergence"]
            self.assertEqual((found["path"], found["line"], found["function"]),
                             ("calls.c", lines_by_text(result)["if (user > 999) {"]["line"], "permit"))

    def test_it_says_which_way_the_condition_went_in_each(self) -> None:
        found = linetrace_json("annotate", BAD, "--diverge", GOOD)["divergence"]
        self.assertEqual((found["here"]["way"], found["base"]["way"]), ("true", "false"))

    def test_it_compares_the_calls_that_are_most_alike(self) -> None:
        self.assertEqual(re.findall(r"permit\(.*", annotate(BAD, "--diverge", GOOD)),
                         ["permit(user=1000) = -13 (EACCES)", "permit(user=5) = 0"])

    def test_a_trace_does_not_part_from_itself(self) -> None:
        self.assertIsNone(linetrace_json("annotate", BAD, "--diverge", BAD)["divergence"])

    def test_traces_of_other_code_are_refused(self) -> None:
        self.assertIn("has no call of", linetrace("annotate", BAD, "--diverge", WAIT, status=125).stderr)


class Formats(TestCase):
    def test_perfetto_slices_nest(self) -> None:
        events = [event for event in json.loads(annotate(GOOD, "--format", "perfetto"))["traceEvents"]
                  if event["ph"] == "X"]
        ends: list[int] = []
        for event in events:
            start = round(event["ts"] * 1000)
            end = start + round(event["dur"] * 1000)
            ends = [other for other in ends if other > start]
            self.assertLessEqual(end, min(ends, default=end))
            ends.append(end)
        self.assertEqual(sum(event["name"] == "weigh" for event in events), 14)

    def test_folded_stacks_add_up_to_the_time(self) -> None:
        rows = [row.rsplit(" ", 1) for row in annotate(WAIT, "--format", "folded").splitlines()]
        self.assertAlmostEqual(sum(int(weight) for _, weight in rows), 900 * MS, delta=100 * MS)
        self.assertRegex(annotate(GOOD, "--format", "folded"), r"(?m)^calls;serve;finish;depth_of;calls\.c:\d+ \d+$")

    def test_each_quickfix_row_starts_with_its_place(self) -> None:
        for words in ((BAD,), (WAIT, "--time"), (BAD, "--diverge", GOOD)):
            self.assertRegex(annotate(*words, "--format", "quickfix"), r"\A(calls\.c:\d+:\d+: .+\n)+\Z")

    def test_the_timeline_gives_what_stream_does(self) -> None:
        hits = [json.loads(row) for row in annotate(BAD, "--timeline", "--format", "json").splitlines()]
        self.assertLessEqual({"time", "cpu", "pid", "comm", "path", "line", "column", "function", "values"},
                             hits[0].keys())
        self.assertIn({"name": "request", "length": 12, "user": 1000}, [hit["values"] for hit in hits])

    def test_every_row_of_the_report_says_something(self) -> None:
        text = report(BAD)
        self.assertNotRegex(text, r"(?m) \.\.\.$")
        for expected in ("permit: permit(user=1000)", "permit: returned -13 (EACCES)", "(the condition at column"):
            self.assertIn(expected, text)
