"""--stacks: the callers of a line, live and in a trace."""

import json
import os
import re
import shutil

from support import (LINETRACE, TestCase, kernel, line_of, linetrace, program, program_source, report,
                     run, usually_on)


def prepare():
    linetrace("list", "-x", "libc", "--functions", "printf")


def called_from(function, text, verb="called from"):
    line = line_of(program_source("values-gcc-O2"), text, f" {function}(")
    return rf"\n\t{verb} +{function} at \S*values.c:{line}"


@usually_on("newest")
class Stacks(TestCase):
    def test_a_program_unwinds_through_libraries_without_frame_pointers(self):
        name = program("values-gcc-O2")
        text = linetrace("stream", "--stacks", "-x", "libc", "-L", "printf:0", "-x", name,
                         "-L", "spin%return", name).stdout
        self.assertRegex(text, called_from("note", "printf(") + called_from("scale", "HOLDS(")
                         + called_from("compute", "scale(shade", "inlined in")
                         + called_from("main", "compute(") + r"(\n\t.*)+ _start\+.*\n(?!\t)")
        self.assertRegex(text, "spin: returned" + called_from("main", "spin("))
        self.assertRegex(text, called_from("spin", "note(") + called_from("main", "spin("))
        self.assertRegex(text, called_from("roomy", "many(") + r"\n\t\(the stack is cut short")

    def test_every_line_of_a_function_has_its_caller(self):
        for name in map(program, ("values-gcc-O2", "values-clang-O2")):
            rows = linetrace("stream", "--stacks", "--format", "json", "-x", name, "-L", "compute",
                             "-L", "roomy", name).stdout.splitlines()
            stacks = [hit["stack"] for hit in map(json.loads, rows) if "stack" in hit]
            self.assertGreater(len(stacks), 20)
            self.assertEqual({next(caller["function"] for caller in stack if "address" in caller)
                              for stack in stacks}, {"main"})

    def test_frame_pointers_lead_past_a_large_frame(self):
        for name in map(program, ("values-dwarf4", "values-clang-O0")):
            hit = json.loads(linetrace("stream", "--stacks", "--format", "json", "-x", name,
                                       "-L", "many:0 a", name).stdout)
            self.assertEqual([caller["function"] for caller in hit["stack"][:2]], ["roomy", "main"])

    def test_callers_in_another_file_are_found_from_inside_a_pid_namespace(self):
        done = run("unshare", "--pid", "--fork", "--mount-proc", LINETRACE, "stream", "--stacks",
                   "-x", "libc", "-L", "printf:0", program("values-gcc-O2"))
        self.assertRegex(done.stdout, called_from("note", "printf(") + called_from("spin", "note("))

    def test_the_kernels_stack_has_lines(self):
        text = linetrace("stream", "--stacks", "-L", "map_write:0", "-L", "map_write%return",
                         program("failing"), "uidmap_overlap", status=1).stdout
        line = kernel().line_of("kernel/user_namespace.c", "return map_write(", "proc_uid_map_write(")
        if kernel().series == "5.10":  # It cannot unwind past a return probe.
            self.assertEqual(re.findall(r"called from (\w+)|the stack is cut", text), ["", "proc_uid_map_write", ""], text)
            return
        self.assertEqual(len(re.findall(
            rf"map_write: .*\n\tcalled from proc_uid_map_write at kernel/user_namespace.c:{line}"
            r"\n\tcalled from vfs_write at fs/read_write.c:\d+", text)), 2, text)

    def test_a_trace_explains_its_stacks_once_the_program_is_gone(self):
        shutil.copy(program("values-gcc-O2"), "gone")
        linetrace("record", "--stacks", "-L", "do_faccessat:0", "-x", "libc", "-L", "printf:0",
                  "-F", "./gone")
        os.unlink("gone")
        run("trace-cmd", "convert", "-i", "trace.dat", "-o", "old.dat", "--file-version", "6")
        for text in (report(), report("old.dat"), linetrace("annotate", "--timeline").stdout):
            self.assertRegex(text, called_from("note", "printf(") + called_from("spin", "note("))
            self.assertRegex(text, r"\n\tcalled from do_syscall_x?64 at arch/x86/entry/\w+.c:\d+")
