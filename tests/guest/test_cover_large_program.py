"""`linetrace cover` on so many sites of a program that a BPF program counts them."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

from support import LINETRACE, TRACEFS, TestCase, linetrace, linetrace_json, prepared, run, usually_on
from support.large_program import build_large_program

FUNCTIONS = 350  # three sites each


def prepare():
    build_large_program(prepared("large"), FUNCTIONS)
    shutil.copy(prepared("large"), prepared("large-doomed"))
    for name in "large", "large-doomed":
        linetrace("probes", "-x", prepared(name), "-L", "step*", "-o", prepared(f"{name}.map"))
        run("strip", "--strip-debug", prepared(name))  # The map is then checked much sooner.


def counts(result, text):
    """For each line that has this text, its count, or its state if that is not known."""
    source = prepared("large.c").read_text().splitlines()
    return [line["count"] if line["state"] in ("hit", "missed") else line["state"]
            for file in result["files"] for line in file["lines"] if text in source[line["line"] - 1]]


def every_hundredth(count):
    return [0 if i % 100 else count for i in range(FUNCTIONS)]


@usually_on("newest")
class Large(TestCase):
    def setUp(self):
        super().setUp()
        self.program, self.map = prepared("large"), ("--map", prepared("large.map"))

    def assert_uses_bpf(self):
        if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 6):
            self.assertEqual((TRACEFS / "uprobe_events").read_text(), "")

    def attach(self, *options):
        cover = self.start(LINETRACE, "cover", "--format", "json", *self.map, *options)
        self.assertTrue(any("counting at" in notice for notice in cover.stderr))
        return cover

    def stop(self, cover):
        cover.send_signal(signal.SIGINT)
        return json.loads(cover.communicate()[0])

    def start_waiting(self, count):
        process = self.start(self.program, count, "wait", stdin=subprocess.PIPE)
        process.stdout.readline()
        return process

    def repeat(self, process):
        process.stdin.write("x")
        process.stdin.flush()
        process.stdout.readline()

    def test_children_and_threads_count_and_a_later_bystander_does_not(self):
        cover = self.start(LINETRACE, "cover", "--format", "json", "-o", "out", *self.map, "sh", "-c",
                           'echo; read line; "$0" 7 & "$0" 4; wait', self.program, stdin=subprocess.PIPE)
        cover.stdout.readline()
        self.assert_uses_bpf()
        run(self.program, 5)
        cover.communicate("\n")
        result = json.loads(Path("out").read_text())
        self.assertEqual((counts(result, "thirds++"), counts(result, "others++"), result["incomplete"]),
                         (every_hundredth(5), every_hundredth(6), False))

    def test_crash_makes_neither_way_of_its_branch_a_hit(self):
        result = linetrace_json("cover", *self.map, self.program, status=128 + signal.SIGSEGV)
        for text in "others--", "thirds--", "survived":
            self.assertIn(counts(result, text), ([0], ["unsure"]))

    def test_a_new_build_copied_just_after_kill_9_runs_unharmed(self):
        doomed = prepared("large-doomed")
        self.addCleanup(shutil.copyfile, self.program, doomed)
        cover = self.start(LINETRACE, "cover", "--map", prepared("large-doomed.map"))
        self.assertTrue(any("counting at" in notice for notice in cover.stderr))
        self.assert_uses_bpf()
        cover.kill()
        shutil.copyfile("/bin/bash", doomed)
        self.assertEqual(run(doomed, "-c", "echo $((6 * 7))").stdout, "42\n")
        linetrace("clean")  # It waits for the watchdog.

    def test_running_process_and_whole_system(self):
        process = self.start_waiting(3)
        covers = self.attach("--pid", process.pid), self.attach()
        self.assert_uses_bpf()
        self.repeat(process)
        run(self.program, 6)
        self.assertEqual([counts(self.stop(cover), "others++") for cover in covers],
                         [every_hundredth(2), every_hundredth(6)])

    def test_once_retires_what_has_fired_and_a_running_bystander_rules_bpf_out(self):
        result = linetrace_json("cover", "--once", *self.map, "sh", "-c", '"$0" 1; "$0" 600', self.program)
        self.assertEqual(counts(result, "others++"), every_hundredth(1))
        self.start_waiting(0)
        run(LINETRACE, "cover", "-o", "out", *self.map, "grep", "-q", "large", TRACEFS / "uprobe_events")
