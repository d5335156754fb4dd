"""Real traces come out as the paths that were taken, or say what they lack."""

import json
import re

from support import (TRACEFS, TestCase, kernel, line_of, linetrace, linetrace_json, plugin_environment,
                     prepared, program, program_source, report, run, usually_on)

SOURCE = program_source("paths")


def prepare():
    linetrace("probes", *kernel().options, "-L", "ktime_get", "-o", prepared("ktime_get.map"))
    linetrace("probes", "-x", program("paths"), "-L", "descend", "-o", prepared("descend.map"))


def lines_of(result, suffix="paths.c"):
    file = next(file for file in result["files"] if file["path"].endswith(suffix))
    return {line["line"]: line for line in file["lines"]}


def states_of(result):
    return {line["state"] for file in result["files"] for line in file["lines"]}


@usually_on("newest")
class Paths(TestCase):
    def test_recursion_signals_longjmp_and_migration_keep_paths_apart(self):
        linetrace("record", "--map", prepared("descend.map"), "-B", "paths", program("paths"), "tangle")
        result = linetrace_json("annotate")
        lines, printed = lines_of(result), report("trace.dat")
        # Ten descents from 4, one from 3 with a signal's from 1 inside, one from 3 that jumps out.
        for text, count in (("bottom++", 12), ("odd++", 23), ("even += 2", 21), ("unwound++", 44),
                            ("descend(depth - 1", 47), ("never += 3", 0)):
            number = line_of(SOURCE, text)
            self.assertEqual(lines[number]["count"], count, text)
            self.assertEqual(printed.count(f"paths.c:{number}:"), count, text)
        self.assertEqual(result["lost_events"], 0)
        # The frames that longjmp left look like a task that is still inside them.
        self.assertRegex("\n".join(result["notes"]), "^the trace begins or ends.*$")
        self.assertEqual(set(re.findall(r"\[(\d+)\].*paths\.c", printed)), {"000", "001"})

    def test_interrupts_do_not_break_the_path_that_they_land_in(self):
        linetrace("record", "--map", prepared("ktime_get.map"), "-b", "8000", program("paths"),
                  "clock", "2000")
        result = linetrace_json("annotate")
        self.assertEqual(result["lost_events"], 0)
        self.assertEqual([note for note in result["notes"] if "break off" in note], [])
        function = next(function for file in result["files"] for function in file["functions"])
        self.assertGreater(function["count"], 2000)


@usually_on("6.1")
class Installed(TestCase):
    def setUp(self):
        super().setUp()
        linetrace("probes", "--map", prepared("descend.map"), "--install")
        self.addCleanup(linetrace, "clean")

    def test_filtered_events_without_their_map_leave_no_line_missed(self):
        run("trace-cmd", "record", "-B", "own", "-e", "linetrace:line", "-f", "site != 2",
            program("paths"), "repeat", "3")
        self.assertIn("--map", linetrace("annotate", status=125).stderr)
        result = linetrace_json("annotate", "--map", prepared("descend.map"))
        self.assertEqual(states_of(result), {"hit", "unsure"})
        self.assertIn("filtered", result["notes"][0])
        self.assertIn("odd++", report("trace.dat", "-O", f"linetrace:map={prepared('descend.map')}"))

    def test_tiny_buffer_gives_the_number_lost_and_no_missed_line(self):
        instance = TRACEFS / "instances/tiny"
        instance.mkdir()
        self.addCleanup(instance.rmdir)
        (instance / "buffer_size_kb").write_text("8")
        (instance / "events/linetrace/enable").write_text("1")
        run(program("paths"), "repeat", "300")
        run("trace-cmd", "extract", "-B", "tiny", "-k")
        overrun = sum(map(int, re.findall(r"^overrun: (\d+)",
                                          run("trace-cmd", "report", "--stat").stdout, re.M)))
        result = linetrace_json("annotate")
        self.assertGreater(overrun, 0)
        self.assertEqual(result["lost_events"], overrun)
        self.assertEqual(states_of(result), {"hit", "unsure"})
        self.assertTrue(lines_of(result)[line_of(SOURCE, "odd++")]["at_least"])
        timeline = linetrace("annotate", "--timeline").stdout
        self.assertIn("events were lost here", timeline)
        self.assertIn(f"{overrun} events were lost", timeline)

    def test_perf_script_prints_lines(self):
        run("perf", "record", "-B", "-N", "--no-bpf-event", "--synth=no", "-e", "linetrace:*",
            "-o", "perf.data", program("paths"), "depth", "2")
        printed = run("perf", "script", "-i", "perf.data", env=plugin_environment()).stdout
        self.assertEqual([printed.count(text) for text in ("odd++", "even += 2", "never += 3")],
                         [1, 1, 0])


@usually_on("newest")
class OtherTools(TestCase):
    def define(self, kind, definition):
        def write(text):
            with open(TRACEFS / f"{kind}_events", "r+b", buffering=0) as events:
                events.write(text.encode())

        write(definition)
        self.addCleanup(write, "-:" + definition.split()[0][2:])

    def test_probes_set_by_hand_give_lines_and_values(self):
        entry = re.search(r":(0x[0-9a-f]+)", linetrace("probes", "-x", program("paths"),
                                                       "-L", "descend:0").stdout)[1]
        self.define("uprobe", f"p:hand/one {program('paths')}:{entry} depth=%di:s32")
        self.define("kprobe", "p:hand/two do_timerfd_gettime")
        run("modprobe", "tun")
        self.addCleanup(run, "modprobe", "-r", "tun")
        self.define("kprobe", "p:hand/three tun:tun_chr_open")
        run("trace-cmd", "record", "-B", "own", "-e", "hand", "sh", "-c",
            f"{program('paths')} depth 2; {program('paths')} clock 5; : </dev/net/tun")
        done = linetrace("annotate", "--format", "json", "--vmlinux", kernel().vmlinux,
                         "--source", kernel().source, "--kmod", "tun", "-x", program("paths"))
        result = json.loads(done.stdout)
        entry_line = next(iter(lines_of(result).values()))
        self.assertEqual((entry_line["line"], entry_line["count"], entry_line["values"]),
                         (line_of(SOURCE, "void descend"), 3, ["depth=2", "depth=1", "depth=0"]))
        self.assertEqual({line["count"] for line in lines_of(result, "fs/timerfd.c").values()}, {5})
        self.assertEqual({line["count"] for line in lines_of(result, "net/tun.c").values()}, {1})
