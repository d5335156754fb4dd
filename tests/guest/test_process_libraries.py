"""-x finds the copy of a library that the traced process has loaded."""

import os
import shutil
import subprocess
from pathlib import Path

from support import (TestCase, line_of, linetrace, linetrace_json, program, program_source, usually_on)

LIBRARY, OTHER = program("libplugin.so.1"), program("libplugin-other.so")
ODD = line_of(program_source("libplugin.so.1"), "/* odd */")
HOST = """
import ctypes, sys
library = ctypes.CDLL(sys.argv[1])
print(flush=True)
while True:
    with open("calls"):
        library.count_parity(1)
    open("done", "w").close()
"""
CALL = "sh", "-c", ": >calls; : <done"


def odd_line(result):
    return next((line["state"], line["count"]) for file in result["files"] for line in file["lines"]
                if line["line"] == ODD)


@usually_on("newest")
class Copies(TestCase):
    def load(self, path):
        """Starts a process that loads a copy of the library, and calls it for each CALL."""
        Path(path).parent.mkdir(exist_ok=True)
        shutil.copy(LIBRARY, path)
        os.mkfifo("calls")
        os.mkfifo("done")
        process = self.start("python3", "-S", "-c", HOST, path, stdin=subprocess.DEVNULL)
        process.stdout.readline()
        return "--pid", process.pid

    def test_a_library_that_an_upgrade_deleted_is_traced(self):
        pid = self.load("lib/libplugin.so.1.0")
        os.unlink("lib/libplugin.so.1.0")
        shutil.copy(OTHER, "lib/libplugin.so.1.1")
        os.symlink("libplugin.so.1.1", "lib/libplugin.so.1")
        spec = "-x", "lib/libplugin.so.1", "-L", "count_parity"
        result = linetrace_json("cover", *spec, *pid, *CALL)
        self.assertEqual((odd_line(result), result["incomplete"]), (("hit", 1), False))
        done = linetrace("stream", *spec, *pid, *CALL)
        self.assertIn("older or another copy", done.stderr)
        self.assertEqual(done.stdout.count("odds++"), 1)
        result = linetrace_json("cover", *spec, "--all", *CALL)
        self.assertEqual(odd_line(result)[0], "unsure")
        self.assertIn(f"process {pid[1]} runs an older copy", " ".join(result["notes"]))

    def test_a_name_means_the_loaded_copy_and_another_path_gives_no_missed_line(self):
        pid = self.load("private/libplugin.so.1")
        result = linetrace_json("cover", "-x", "libplugin", "-L", "count_parity", *pid, *CALL,
                                env={"LD_LIBRARY_PATH": str(Path(LIBRARY).parent)})
        self.assertEqual(odd_line(result), ("hit", 1))
        result = linetrace_json("cover", "-x", LIBRARY, "-L", "count_parity", *pid, *CALL)
        self.assertEqual(odd_line(result)[0], "unsure")
        self.assertIn("runs another copy of libplugin.so.1", " ".join(result["notes"]))

    def test_record_and_stream_name_only_the_program_that_never_ran(self):
        specs = "-x", LIBRARY, "-L", "count_parity", "-x", program("ticker"), "-L", "tick"
        for words in (["stream"], ["record", "-F"]):
            errors = linetrace(*words, *specs, program("ticker"), 0).stderr
            self.assertEqual(errors.count("never ran"), 1, errors)
            self.assertIn("libplugin.so.1 never ran", errors)
