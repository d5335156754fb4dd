"""Where `%return` puts its probes in a program, checked against objdump."""

import re

from support import TestCase, compile_program, linetrace, run
from support.code import TRIPLETS
from support.map_file import load_map

EXITS, TAIL_CALL, CONDITIONAL, AFTER_CALL = 4, 8, 16, 128

SOURCE = r"""
#include <stdlib.h>
#define APART __attribute__((noipa))
APART int leaf(int n) { return 3 * n; }
APART int direct(int n) { return leaf(n + 1); }
APART long foreign(const char *s) { return strtol(s, 0, 10); }
APART int dispatch(int n, int (*other)(int))
{
	switch (n) {
	case 0: return leaf(5) + 1;
	case 1: return leaf(6) + 2;
	case 2: return leaf(7) * 3;
	case 3: return leaf(8) - 4;
	case 4: return leaf(9) ^ 5;
	}
	return other(n);
}
APART int threaded(const char *code)
{
	static void *const steps[] = { &&add, &&twice, &&end };
	int n = 0;

	goto *steps[*code++];
add:	n++;
	goto *steps[*code++];
twice:	n *= 2;
	goto *steps[*code++];
end:	return n;
}
APART void fatal(void) { abort(); }
int main(int argc, char **argv) { return direct(argc) + foreign(argv[0]); }
"""


class ReturnPoints(TestCase):
    def plan(self, program, spec, triplet=TRIPLETS["amd64"]):
        """The function, mnemonic and flags of each site."""
        self.notices = linetrace("probes", "-x", program, "-L", spec, "-o", "plan.map").stderr
        places = {}
        for row in run(f"{triplet}-objdump", "-d", "--no-show-raw-insn", program).stdout.splitlines():
            if found := re.match(r"\w+ <(.*)>:", row):
                function = found[1]
            elif found := re.match(r" +(\w+):\t(\S+)", row):
                places[int(found[1], 16)] = function, found[2]
        return [(*places[site["address"]], site["flags"]) for site in load_map("plan.map").sites]

    def exits(self, *arguments):
        return {(function, mnemonic) for function, mnemonic, flags in self.plan(*arguments)
                if flags & (EXITS | TAIL_CALL) and not flags & CONDITIONAL}

    def test_no_definition_is_a_return_probe(self):
        text = linetrace("probes", "-x", "libc", "-L", "_setjmp%return", "-L", "vfork%return", "-L", "dlsym%return").stdout
        self.assertEqual({row[:2] for row in text.splitlines()}, {"p:"})

    def test_tail_calls_are_followed_on_x86_and_arm64(self):
        for arch, jump in (("amd64", "jmp"), ("arm64", "b")):
            with self.subTest(arch):
                triplet = TRIPLETS[arch]
                program = compile_program(SOURCE, "-O2", compiler=f"{triplet}-gcc")
                self.assertEqual(self.exits(program, "direct%return", triplet), {("direct", jump), ("leaf", "ret")})
                self.assertEqual([(function, flags & (TAIL_CALL | AFTER_CALL))
                                  for function, _, flags in self.plan(program, "foreign%return", triplet)],
                                 [("foreign", TAIL_CALL), ("main", AFTER_CALL)])

    def test_s390x_is_probed_before_its_jumps_and_returns(self):
        program = compile_program(SOURCE, "-O2", compiler=f"{TRIPLETS['s390x']}-gcc")
        sites = self.plan(program, "foreign%return", TRIPLETS["s390x"]) + self.plan(program, "main%return", TRIPLETS["s390x"])
        self.assertEqual([function for function, _, _ in sites], ["foreign", "main", "main"])
        self.assertFalse({mnemonic for _, mnemonic, _ in sites} & {"br", "jg"})

    def test_a_jump_through_a_table_is_no_tail_call(self):
        program = compile_program(SOURCE, "-O2")
        self.assertEqual([mnemonic for _, mnemonic, flags in self.plan(program, "dispatch%return")
                          if flags & TAIL_CALL], ["jmp"])
        self.assertEqual(self.notices, "")
        self.assertEqual(self.exits(program, "threaded%return"), {("threaded", "ret")})

    def test_a_function_that_never_returns_is_refused(self):
        program = compile_program(SOURCE, "-O2")
        self.assertIn("it never returns", linetrace("probes", "-x", program, "-L", "fatal%return", status=125).stderr)
