"""The x86 decoder knows an instruction's length or does not decode it, and knows where probes do harm.

Set OBJDUMP to compare it with a newer objdump than the system's.
"""

import os
import re
from pathlib import Path

from support import TestCase, compile_program, linetrace, run
from support.code import TRIPLETS, address_of, tool
from support.map_file import load_map

SLOT = 32

# With the sizes that binutils 2.46 gives. None has a size that follows from the older rules.
NEW_ENCODINGS = {
    "62 f4 fc 18 83 c7 50": "add $0x50,%rdi,%rax",
    "62 f4 fc 18 81 c7 50 50 50 50": "add $0x50505050,%rdi,%rax",
    "62 f4 7d 18 81 c7 50 50": "add $0x5050,%di,%ax",
    "62 f4 fc 18 c1 e7 50": "shl $0x50,%rdi,%rax",
    "62 f4 84 04 f7 c7 50 50 50 50": "ctest $0x50505050,%rdi",
    "d5 18 83 c0 50": "add $0x50,%r16",
    "d5 18 b8 50 50 50 50 50 50 50 50": "movabs $0x5050505050505050,%r16",
    "d5 00 a1 50 50 50 50 50 50 50 50": "jmpabs",
    "66 d5 10 81 c0 50 50": "add $0x5050,%r16w",
    "c4 e7 7b f8 c0 50 50 50 50": "urdmsr $0x50505050,%rax",
    "62 f7 7f 08 f8 c0 50 50 50 50": "{evex} urdmsr $0x50505050,%rax",
}

RED_ZONE = """
__attribute__((noinline)) long tally(const unsigned char *p, const unsigned char *end, long bias)
{
	int count[4] = { bias, bias, 0, 0 };

	asm volatile("test %%rdi,%%rdi\\n je 1f\\n nop5: .byte 0x0f,0x1f,0x44,0,0\\n 1:" ::: "cc");
	while (p < end)
		count[*p++ & 3]++;
	return count[0] + 2 * count[1] + 3 * count[2] + 4 * count[3];
}
int main(int argc, char **argv) { return tally((void *)*argv, (void *)*argv + argc, argc); }
"""

CALLS = """
__attribute__((noipa)) void g(void) {}
__attribute__((noipa)) void f(int n) { g(); asm volatile("the_call:"); g(); if (n) g(); g(); asm(""); }
void _start(void) { f(1); }
"""


def encodings():
    """Each opcode of each map, under the prefixes and operands that can change its size."""
    legacy = [prefix + escape for prefix in ("", "66", "67", "f2", "f3", "48", "6648", "f348", "d518", "d598")
              for escape in ("", "0f", "0f38", "0f3a")]
    vex = [f"c5{0xf8 | low:02x}" for low in range(4)]
    vex += [f"c4{0xe0 | page:02x}{wide | low:02x}" for page in (*range(12), 17, 19) for wide in (0x78, 0xfc)
            for low in range(4)]
    evex = [f"62{high | page:02x}{wide | low:02x}08" for page in range(8) for high, wide in ((0xf0, 0x7c), (0xf8, 0xfc))
            for low in range(4)]
    xop = [f"8f{0xe0 | page:02x}78" for page in range(8, 12)]
    return [bytes.fromhex(f"{start}{opcode:02x}{operand}")
            for start in legacy + vex + evex + xop for opcode in range(256) for operand in ("c1", "9424")]


def decode(codes):
    """A program with each code in a slot of its own, and what the decoder makes of each: size, kind, hazard."""
    Path("code.bin").write_bytes(b"".join(code.ljust(SLOT, b"\x90") for code in codes))
    program = compile_program(r'asm(".globl _start\n_start: .incbin \"code.bin\"");', "-nostdlib", "-static")
    start = address_of(program, "_start")
    slots = range(start, start + SLOT * len(codes), SLOT)
    text = run(tool("dump_code"), "user", program, input="".join(f"{at:x} {at + 15:x}\n" for at in slots)).stdout
    rows = re.findall(r"^routine.*\ncode\t(\w+)\t(\d+)\t(\w+)\t.*\t(.*)$", text, re.M)
    return program, {int(address, 16): (int(size), kind, hazard) for address, size, kind, hazard in rows}


def probed_addresses(*arguments):
    """Each site of a plan, and each place that it may move to."""
    linetrace("probes", *arguments, "-o", "plan.map")
    return {site["address"] + move for site in load_map("plan.map").sites for move in range(64)
            if (site["moves"] | 1) >> move & 1}


class Lengths(TestCase):
    def test_no_opcode_has_another_length_than_objdump_gives(self):
        codes = encodings()
        program, decoded = decode(codes)
        text = run(os.environ.get("OBJDUMP", "objdump"), "-d", "--insn-width=15", program).stdout
        compared, wrong = 0, []
        for address, code, words in re.findall(r"^ *(\w+[02468ace]0):\t([^\t]+)\t(.*)$", text, re.M):
            size, kind, _ = decoded[int(address, 16)]
            # objdump prints a prefix that has no effect, and fwait, apart from what follows.
            if kind == "unknown" or re.search(r"bad|^\.byte|rex[.A-Z]* *$", words) or "9b" in code:
                continue
            # Intel and AMD disagree on the length of a 16-bit jump or call, which no compiler emits.
            if re.match("66 (e[89]|0f 8)", code):
                continue
            compared += 1
            if size != len(code.split()):
                wrong.append(f"{code.strip()} ({words}): {size}")
        self.assertEqual(wrong, [])
        self.assertGreater(compared, 5000)

    def test_encodings_of_unknown_length_do_not_decode(self):
        _, decoded = decode([bytes.fromhex(code) for code in NEW_ENCODINGS])
        self.assertEqual([kind for _, kind, _ in decoded.values()], ["unknown"] * len(NEW_ENCODINGS))

    def test_no_site_is_inside_an_apx_instruction(self):
        for code, name in NEW_ENCODINGS.items():
            with self.subTest(name):
                data = ",".join(f"0x{byte}" for byte in code.split())
                program = compile_program(
                    f'int main(int a)\n{{\nasm("test %edi,%edi\\n je 1f\\n new: .byte {data}\\n 1:");\nreturn a;\n}}', "-O2")
                start = address_of(program, "new")
                self.assertFalse(probed_addresses("-x", program, "-L", "main") & set(range(start, start + len(code.split()))))


class Hazards(TestCase):
    def assert_saved_site_is_refused(self, address, reason):
        self.assertEqual(run(tool("verify_map"), "plan.map").stdout, "")
        run(tool("tamper_map"), "plan.map", "bad.map", f"address={address}")
        self.assertIn(reason, run(tool("verify_map"), "bad.map").stdout)

    def test_every_spelling_of_a_five_byte_nop_is_a_hazard_and_no_other_nop(self):
        harmful = ["0f1f440000", "66 0f1f4000", "66666666 90", "e9 00000000", "488d742600"]
        harmless = ["0f1f4000", "66 0f1f440000", "e9 01000000", "488d742601", "488d742400"]
        _, decoded = decode([bytes.fromhex(code) for code in harmful + harmless])
        self.assertEqual(["5-byte nop" in hazard for _, _, hazard in decoded.values()],
                         [True] * len(harmful) + [False] * len(harmless))

    def test_no_uprobe_goes_on_a_five_byte_nop(self):
        program = compile_program(RED_ZONE, "-O2")
        nop = address_of(program, "nop5")
        self.assertNotIn(nop, probed_addresses("-x", program, "-L", "tally"))
        self.assert_saved_site_is_refused(nop, "red zone")

    def test_no_uprobe_goes_on_a_call_in_a_file_that_is_marked_for_shadow_stacks(self):
        for protection, marked in (("none", False), ("branch", False), ("return", True), ("full", True)):
            with self.subTest(protection):
                program = compile_program(CALLS, "-O2", "-nostdlib", f"-fcf-protection={protection}")
                calls = {int(address, 16) for address in re.findall(r"(\w+):\t.*\tcall", run("objdump", "-d", program).stdout)}
                self.assertEqual(bool(calls & probed_addresses("-x", program, "-L", "f")), not marked)
        self.assert_saved_site_is_refused(address_of(program, "the_call"), "shadow stack")

    def test_arm64_calls_are_kept_from_guarded_control_stacks(self):
        note = r'asm(".pushsection .note.gnu.property,\"a\"\n.balign 8\n.long 4,16,5\n.asciz \"GNU\"\n.long 0xc0000000,4,4,0\n.popsection");'
        for text, marked in ((CALLS, False), (note + CALLS, True)):
            program = compile_program(text, "-O2", "-nostdlib", "-static", compiler=f"{TRIPLETS['arm64']}-gcc")
            self.assertEqual(address_of(program, "the_call") in probed_addresses("-x", program, "-L", "f"), not marked)

    def test_no_kprobe_goes_on_a_loop_instruction(self):
        for name in ("loop", "loope", "loopne"):
            with self.subTest(name):
                kernel = compile_program(
                    rf'asm(".globl _text, _stext\n_text: _stext: {name} _text\n jrcxz _text\n ret");',
                    "-nostdlib", "-static", "-Wl,-e,_text")
                start = address_of(kernel, "_text")
                text = run(tool("dump_code"), "kernel", kernel, input=f"{start:x} {start + 5:x}\n").stdout
                self.assertEqual(["loop instruction" in row for row in text.splitlines() if row.startswith("code")],
                                 [True, False, False])
