"""`annotate` and the plugin on stored traces: formats, merging, and input that is not sound."""

import json
import random
import re
import shutil
import struct
from pathlib import Path
from xml.etree import ElementTree

from support import (LINETRACE, ROOT, TestCase, linetrace, linetrace_json,
                     plugin_environment, report, run)
from support.debian import from_suite

DATA = ROOT / "tests/data"
# `paths depth 3` under `-L descend`; tests/data/README.md says how these were made.
TRACE, SAVED, MAP = DATA / "v1.dat", DATA / "v1.json", DATA / "v1.map"
KERNEL_TRACE = ROOT / "samples/map_write.dat"
COUNTS = {"bottom++": 1, "odd++": 2, "even += 2": 1, "unwound++": 3, "never += 3": 0}
PAGE = 4096


def counts_of(result):
    file = result["files"][0]
    counts = {line["line"]: line["count"] for line in file["lines"]}
    return {text: counts[row["line"]] for row in file["source"] for text in COUNTS
            if text in row["text"]}


def line_with(result, text):
    file = result["files"][0]
    number = next(row["line"] for row in file["source"] if text in row["text"])
    return next(line for line in file["lines"] if line["line"] == number)


def saved(name, change):
    result = json.loads(SAVED.read_text())
    change(result)
    Path(name).write_text(json.dumps(result))
    return name


def converted(version, compression="none", trace=TRACE):
    name = f"{version}-{compression}.dat"
    run("trace-cmd", "convert", "--file-version", version, "--compression", compression,
        "-i", trace, "-o", name)
    return Path(name)


def data_offset(trace):
    """Of the one page of a version 6 file, which is its last."""
    return trace.stat().st_size - PAGE


def big_endian(data):
    """A version 6 trace of one page of line events, as a big-endian machine would have made it."""
    data, at = bytearray(data), 14

    def turn(size):
        nonlocal at
        at += size
        data[at - size:at] = data[at - size:at][::-1]
        return int.from_bytes(data[at - size:at], "big")

    def skip(size=None):
        """Passes a string, or a text after its length."""
        nonlocal at
        length = turn(size) if size else data.index(0, at) + 1 - at
        at += length

    data[12] = 1
    turn(4)
    for size in (None, 8, None, 8):
        skip(size)
    for _ in range(turn(4)):
        skip(8)
    for _ in range(turn(4)):
        skip()
        for _ in range(turn(4)):
            skip(8)
    for size in (4, 4, 8):
        skip(size)
    cpus = turn(4)
    skip()
    while turn(2):
        size = turn(4)
        if size in (4, 8):
            turn(size)
        else:
            at += size
    skip()
    for _ in range(2 * cpus + 1):
        turn(8)
    at = len(data) - PAGE
    turn(8)
    end = turn(8) + at
    while at < end:
        header = struct.unpack_from("<I", data, at)[0]
        struct.pack_into(">I", data, at, (header & 31) << 27 | header >> 5)
        at += 4
        for size in (4,) if header & 31 == 30 else (2, 1, 1, 4, 8, 4, *[1] * (header % 32 * 4 - 20)):
            turn(size)
    return data


class OldFiles(TestCase):
    def test_version_1_trace_map_and_result_still_read(self):
        for words in ([TRACE], [SAVED], [TRACE, "--map", MAP]):
            self.assertEqual(counts_of(linetrace_json("annotate", *words)), COUNTS, words)

    def test_every_file_version_gives_the_same_counts(self):
        for form in (("6",), ("7",), ("7", "zstd")):
            result = linetrace_json("annotate", converted(*form))
            self.assertEqual((counts_of(result), result["lost_events"]), (COUNTS, 0), form)

    def test_big_endian_trace_prints_and_counts_the_same(self):
        Path("big.dat").write_bytes(big_endian(converted("6").read_bytes()))
        self.assertEqual(counts_of(linetrace_json("annotate", "big.dat")), COUNTS)
        self.assertEqual(report("big.dat"), report(TRACE))

    def test_a_piece_of_a_split_trace_is_not_taken_for_a_damaged_one(self):
        run("trace-cmd", "split", "-i", TRACE, "-o", "piece.dat", "-e", "6")
        result = linetrace_json("annotate", next(Path().glob("piece.dat*")))
        self.assertEqual(line_with(result, "bottom++")["state"], "unsure")


class Printing(TestCase):
    def test_plugin_and_timeline_print_lines_in_the_order_they_ran(self):
        for printed in (report(TRACE), linetrace("annotate", "--timeline", TRACE).stdout):
            self.assertEqual(re.findall(r"paths\.c:\d+:\d+ descend: (bottom|odd|even|never)", printed),
                             ["bottom", "odd", "even", "odd"])

    def test_every_row_of_a_hit_has_its_task_and_time(self):
        rows = [row for row in report(KERNEL_TRACE).splitlines() if "user_namespace.c" in row]
        self.assertGreater(len(rows), 40)
        for row in rows:
            self.assertRegex(row, r"^ +failing-\d+ +\[\d+\] +(\S+ +)?[\d.]+: line: ")

    def test_depth_chooses_the_helpers(self):
        def shows(*options):
            printed = report(KERNEL_TRACE, *options)
            return [text in printed for text in ("[inlined in map_write at", "include/linux/")]

        self.assertEqual(shows("-O", "linetrace:depth=0"), [False, False])
        self.assertEqual(shows(), [True, False])
        self.assertEqual(shows("-O", "linetrace:depth=all"), [True, True])

    def test_source_and_colour_options(self):
        self.assertNotIn("odd++", report(TRACE, "-O", "linetrace:source=0"))
        self.assertNotIn("\033", report(TRACE))
        self.assertIn("\033[", report(TRACE, "-O", "linetrace:color=always"))

    def test_indented_lines_sit_with_the_calls_they_make_and_leave_the_graph_alone(self):
        plain, indented = report(KERNEL_TRACE), report(KERNEL_TRACE, "-O", "linetrace:indent")
        column = lambda text: next(row.index(text) for row in indented.splitlines() if text in row)
        self.assertEqual(column("kernel/user_namespace.c"), column("memdup_user_nul() {"))
        self.assertEqual(*(re.findall("funcgraph.*", text) for text in (plain, indented)))

    def test_branches_follow_the_path(self):
        test = line_with(json.loads(SAVED.read_text()), "if (depth % 2)")["line"]
        printed = linetrace("annotate", "--branches", TRACE).stdout
        ways = re.findall(rf":{test} descend -> \S+:(\d+) (taken|not taken)$", printed, re.M)
        self.assertEqual([int(line) - test for line, _ in ways], [1, 3, 1])
        self.assertEqual(len(set(ways)), 2)

    def test_closed_pipe_ends_a_timeline_quietly(self):
        done = run("bash", "-o", "pipefail", "-c", '"$@" | true', "-", LINETRACE, "annotate",
                   "--timeline", KERNEL_TRACE)
        self.assertEqual(done.stderr, "")

    def test_event_names_of_the_python_tool_give_lines_without_debuginfo(self):
        printed = linetrace("annotate", "--timeline", DATA / "named-events-6.1.dat").stdout
        self.assertEqual(re.findall(r"user_namespace\.c:(\d+):", printed)[:8],
                         ["928", "931", "932", "933", "934", "935", "938", "942"])


class Formats(TestCase):
    def test_lcov_is_read_by_genhtml_with_the_same_totals(self):
        result = linetrace_json("annotate", TRACE)
        source = Path(result["files"][0]["path"])
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text("\n" * 200)
        linetrace("annotate", TRACE, "--format", "lcov", "-o", "out.info")
        done = run("perl", from_suite("bookworm", "usr/bin/genhtml"), "--branch-coverage", "-o", "html", "out.info")
        for kind in ("lines", "functions", "branches"):
            totals = result["totals"][kind]
            self.assertRegex(done.stdout,
                             rf"\({totals['hit']} of {totals['hit'] + totals['missed']} {kind[:4]}")
        self.assertNotIn("WARNING", done.stderr)

    def test_formats_of_others_count_only_judged_lines(self):
        def doubt(result):
            line_with(result, "odd++").update(state="unsure", count=0)

        name = saved("unsure.json", doubt)
        result = json.loads(SAVED.read_text())
        lines = {text: line_with(result, text)["line"] for text in COUNTS}
        expected = {lines[text]: count for text, count in COUNTS.items() if text != "odd++"}
        written = lambda form: linetrace("annotate", name, "--format", form).stdout
        xml = ElementTree.fromstring(written("cobertura"))
        for pairs in (re.findall(r"^DA:(\d+),(\d+)$", written("lcov"), re.M),
                      [(line, count.replace("#####", "0")) for count, line in
                       re.findall(r"^ *(\d+|#####): *(\d+):", written("gcov"), re.M)],
                      [(line.get("number"), line.get("hits")) for line in xml.iterfind(".//class/lines/line")]):
            self.assertEqual({int(line): int(count) for line, count in pairs
                              if int(line) in lines.values()}, expected)

    def test_hostile_text_stays_text_and_losses_show_everywhere(self):
        def spoil(result):
            nasty = "</x>&\"--> \033[2J\nDA:1,1\f\ufffe"
            result.update(lost_events=4711, scope=nasty, notes=[nasty])
            file = result["files"][0]
            file["path"] = file["functions"][0]["name"] = file["source"][0]["text"] = nasty

        name = saved("nasty.json", spoil)
        for form in ("text", "json", "html", "lcov", "gcov", "cobertura"):
            done = linetrace("annotate", name, "--format", form)
            self.assertIn("4711", done.stdout, form)
            self.assertNotRegex(done.stdout + done.stderr, "\033|\nDA:1,1", form)
        ElementTree.fromstring(done.stdout)


class Merging(TestCase):
    def test_traces_and_results_add_up(self):
        result = linetrace_json("annotate", TRACE, SAVED, TRACE)
        self.assertEqual(counts_of(result), {text: 3 * count for text, count in COUNTS.items()})
        single = linetrace_json("annotate", TRACE)["files"][0]
        for kind in ("functions", "branches"):
            self.assertEqual([row["count"] for row in result["files"][0][kind]],
                             [3 * row["count"] for row in single[kind]])

    def test_doubt_in_one_run_bars_a_miss_in_the_sum(self):
        name = saved("a.json", lambda result: line_with(result, "never").update(state="unsure"))
        self.assertEqual(line_with(linetrace_json("annotate", TRACE, name), "never")["state"], "unsure")

    def test_other_builds_are_refused_even_under_another_name(self):
        for change in ({"build_id": "00"}, {"build_id": "00", "name": "renamed"}):
            name = saved("b.json", lambda result: result["objects"][0].update(change))
            for words in ([name], ["--diff", name]):
                self.assertIn("different builds", linetrace("annotate", TRACE, *words, status=125).stderr)

    def test_diff_marks_only_what_one_ran_and_the_other_missed(self):
        def change(result):
            line_with(result, "never").update(state="hit", count=5)
            line_with(result, "odd++").update(state="missed", count=0)
            line_with(result, "even +=").update(state="unsure", count=0)

        name = saved("base.json", change)
        result = linetrace_json("annotate", TRACE, "--diff", name)
        self.assertEqual([line_with(result, text).get("diff") for text in ("never", "odd++", "even +=")],
                         ["only_base", "only_here", None])
        self.assertRegex(linetrace("annotate", TRACE, "--diff", name).stdout, r"\n> \S+: odd\+\+;\n")

    def test_fail_under_is_not_fooled_by_lost_events(self):
        def lose(result):
            result["lost_events"] = 9
            line_with(result, "never")["state"] = "unsure"

        linetrace("annotate", TRACE, "--fail-under", "50")
        linetrace("annotate", TRACE, "--fail-under", "100", status=1)
        linetrace("annotate", saved("lossy.json", lose), "--fail-under", "100", status=1)
        linetrace("annotate", TRACE, "--fail-under", "101", status=2)


class BadInput(TestCase):
    def refused(self, data, cause):
        Path("bad").write_bytes(data)
        Path("out").write_text("earlier")
        self.assertRegex(linetrace("annotate", "bad", "-o", "out", status=125).stderr,
                         f"^linetrace: bad: .*{cause}")
        self.assertEqual(Path("out").read_text(), "earlier")

    def test_wrong_types_are_named(self):
        for data, cause in ((b"", "empty"), (MAP.read_bytes(), "a map"), (b"PERFILE2" * 9, "perf"),
                            (Path(LINETRACE).read_bytes()[:99], "ELF"), (b"hello\n", "neither"),
                            (b'{"files": []}', "not a saved result"), (b'{"version": 99}', "newer"),
                            (SAVED.read_bytes()[:-40], "cut short|not valid"),
                            (SAVED.read_bytes().replace(b'"count": 2', b'"count": -2'), "damaged")):
            self.refused(data, f"({cause})")
        self.assertIn("directory", linetrace("annotate", ".", status=125).stderr)

    def test_result_with_a_byte_order_mark_and_crlf_reads(self):
        text = json.dumps(json.loads(SAVED.read_text()), indent=1).replace("\n", "\r\n")
        Path("a b.json").write_bytes(b"\xef\xbb\xbf" + text.encode())
        self.assertEqual(counts_of(linetrace_json("annotate", "a b.json")), COUNTS)

    def test_cut_traces_are_refused(self):
        for trace in (converted("6"), converted("7"), converted("7", "zstd")):
            data = trace.read_bytes()
            for size in (5, 100, len(data) // 2, len(data) - PAGE // 2, len(data) - 30):
                self.refused(data[:size], "cut short")

    def test_blank_page_and_wrong_site_are_refused(self):
        trace = converted("6")
        data, start = trace.read_bytes(), data_offset(trace)
        self.refused(data[:start] + bytes(PAGE), "damaged")
        site = start + 16 + 4 + 16
        self.refused(data[:site] + struct.pack("<I", 3) + data[site + 4:], "damaged")

    def test_no_damage_changes_a_count_in_silence_or_takes_trace_cmd_down(self):
        trace = converted("6")
        data, start = trace.read_bytes(), data_offset(trace)
        used = 16 + struct.unpack_from("<I", data, start + 8)[0] % PAGE
        carrier = data.index(b"name: linetrace_map0")
        choose = random.Random(1)
        for attempt in range(40):
            in_map = attempt % 4 == 0
            spot = carrier + choose.randrange(400, 1400) if in_map else start + choose.randrange(used)
            Path("bad").write_bytes(data[:spot] + bytes([data[spot] ^ 1 << choose.randrange(3)]) + data[spot + 1:])
            done = linetrace("annotate", "bad", "--format", "json", status=None)
            if done.returncode == 0 and not done.stderr:
                self.assertEqual(counts_of(json.loads(done.stdout)), COUNTS, spot)
            self.assertIn(done.returncode, (0, 125), spot)
            if in_map:
                run("trace-cmd", "report", "bad", env=plugin_environment())

    def test_output_never_replaces_the_trace(self):
        shutil.copy(TRACE, "trace.dat")
        linetrace("annotate", "-o", "trace.dat", status=2)
        self.assertEqual(Path("trace.dat").read_bytes(), TRACE.read_bytes())
