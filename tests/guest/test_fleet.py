"""Plan in one place, record in another, and read in a third."""

import json
from pathlib import Path

from support import (LINETRACE, TestCase, kernel, linetrace, prepared, program, run, usually_on,
                     wait_until, without)

FILE = "kernel/user_namespace.c"


def prepare():
    linetrace("probes", *kernel().options, "-L", "map_write", "-o", prepared("fleet.map"))


@usually_on("6.1")
class Fleet(TestCase):
    def bare_machine(self, *args, **options):
        """Runs linetrace with no debuginfo, source or cache in reach."""
        return run(*without("/usr/lib/debug", "/usr/src", kernel().root), LINETRACE, *args,
                   env={"XDG_CACHE_HOME": str(self.dir / "empty")}, **options)

    def runs_of_overlap_test(self, *inputs):
        merged = json.loads(self.bare_machine("annotate", "--format", "json", *inputs).stdout)
        [lines] = (file["lines"] for file in merged["files"] if file["path"] == FILE)
        number = kernel().line_of(FILE, "if (mappings_overlap(&new_map, &extent))")
        return next(line["count"] for line in lines if line["line"] == number)

    def test_results_of_machines_without_debuginfo_add_up(self):
        self.assertIn("no debuginfo", self.bare_machine("probes", "-L", "map_write:10", status=125).stderr)
        job = "--map", prepared("fleet.map"), "--", program("failing"), "uidmap_overlap"
        self.bare_machine("record", "-o", "first.dat", *job, status=1)
        self.bare_machine("cover", "--format", "json", "-o", "second.json", *job, status=1)
        # The scenario writes two ranges.
        self.assertEqual(self.runs_of_overlap_test("first.dat"), 2)
        self.assertEqual(self.runs_of_overlap_test("first.dat", "second.json"), 4)

    def test_a_trace_sent_to_trace_cmd_listen_carries_its_map(self):
        port = 7812
        Path("received").mkdir()
        # Without these options each side gives the other five seconds, which a busy guest can miss.
        self.start("trace-cmd", "listen", "--debug", "-p", port, "-d", "received")
        wait_until(lambda: run("ss", "-Hltn", f"sport = {port}").stdout)
        self.bare_machine("record", "--map", prepared("fleet.map"), "-N", f"127.0.0.1:{port}", "-t",
                          "--notimeout", "--", program("failing"), "uidmap_overlap", status=1)
        # The listener joins its files for each CPU into one after the sender has gone.
        wait_until(lambda: len(list(Path("received").iterdir())) == 1)
        [trace] = Path("received").glob("*.dat")
        self.assertEqual(self.runs_of_overlap_test(trace), 2)
