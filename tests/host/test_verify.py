"""A saved map is checked against the code of a program before it is installed."""

import os

from support import TestCase, compile_program, linetrace, program_source, run
from support.code import TRIPLETS, address_of, tool

SOURCE = r"""
int data = 1;
int f(void)
{
	__asm__("mov $0x12345678, %eax\n locked: lock incl data(%rip)\n plain: inc %eax");
	return 0;
}
int main(void) { return f(); }
"""


class Verify(TestCase):
    def plan(self, spec="f:0", *flags):
        self.program = compile_program(SOURCE, "-O1", "-fno-inline", *flags)
        self.at = {name: address_of(self.program, name) for name in ("f", "locked", "plain", "data")}
        linetrace("probes", "-x", self.program, "-L", spec, "-o", "good.map")

    def assert_refused(self, reason, *changes):
        run(tool("tamper_map"), "good.map", "bad.map", *changes)
        self.assertIn(reason, run(tool("verify_map"), "bad.map", status=125).stderr)

    def assert_sites_are_judged(self):
        run(tool("verify_map"), "good.map")
        self.assert_refused("not the start of an instruction", "shift=1")
        self.assert_refused("not the start of an instruction", "moves=4")
        self.assert_refused("prefix that probes mishandle", f"address={self.at['locked']}")
        self.assert_refused("prefix that probes mishandle", f"moves={1 << self.at['locked'] - self.at['f']}")
        self.assert_refused("outside the code", f"address={self.at['data']}")
        self.assert_refused("those of another place", "offset=5")
        run(tool("tamper_map"), "good.map", "safe.map", f"address={self.at['plain']}")
        run(tool("verify_map"), "safe.map")

    def test_sites_are_judged_with_less_and_less_to_go_by(self):
        self.plan()
        for removal in ([], ["--strip-debug"], ["--strip-all"], ["-R", ".eh_frame", "-R", ".eh_frame_hdr"]):
            with self.subTest(removal):
                run("objcopy", *removal, self.program)
                self.assert_sites_are_judged()

    def test_return_sites_pass_with_less_and_less_to_go_by(self):
        self.plan("f%return")
        for removal in ([], ["--strip-debug"], ["--strip-all"]):
            with self.subTest(removal):
                run("objcopy", *removal, self.program)
                self.assertEqual(run(tool("verify_map"), "good.map").stdout, "")
                self.assert_refused("prefix that probes mishandle", f"address={self.at['locked']}")

    def test_the_return_probe_of_an_older_map_is_left_out(self):
        self.plan("f%return")
        run(tool("tamper_map"), "good.map", "old.map", f"address={self.at['f']}", "flags=0")
        self.assertIn("breaks fibers", run(tool("verify_map"), "old.map").stdout)

    def test_another_build_is_refused(self):
        self.plan()
        compile_program(SOURCE, "-O0")
        self.assertRegex(run(tool("verify_map"), "good.map", status=125).stderr,
                         r"has build id \w{40}, but the probes were planned for \w{40}")

    def test_code_that_moved_is_noticed_without_a_build_id(self):
        self.plan("f:0", "-Wl,--build-id=none")
        compile_program('__asm__(".text\\n.byte 0x90, 0x90\\n");' + SOURCE.replace("int f(", "int g(void) { return 77; }\nint f("),
                        "-O1", "-Wl,--build-id=none")
        self.assertIn("does not fit the code", run(tool("verify_map"), "good.map", status=125).stderr)

    def test_a_path_that_is_no_program_is_refused(self):
        self.plan()
        os.mkfifo("pipe")
        for name in ("pipe", "missing", "program.c"):
            self.assert_refused(name, f"path={self.dir / name}")

    def test_maps_of_stripped_programs_pass_on_every_architecture(self):
        for arch, triplet in TRIPLETS.items():
            with self.subTest(arch):
                program = compile_program(program_source("portable"), "-O2", compiler=f"{triplet}-gcc")
                linetrace("probes", "-x", program, "-L", "portable.c", "-L", "total%return", "-o", "good.map")
                run(f"{triplet}-strip", program)
                run(tool("verify_map"), "good.map")
                self.assert_refused("not the start", "shift=0", "moves=2" if arch != "amd64" else "moves=-1")
