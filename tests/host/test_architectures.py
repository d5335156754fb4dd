"""Planning for each architecture, and reading its traces, on this machine."""

import re
from pathlib import Path

from cross.compare import FAULTS, compare, decode, routines_of
from support import ROOT, TestCase, compile_program, linetrace, linetrace_json, program_source, run
from support.code import TRIPLETS, address_of, stated_counts
from support.foreign_traces import ForeignTraces

CLANG = {arch: ["clang", f"--target={triplet}"] for arch, triplet in TRIPLETS.items()}
GCC = {arch: [f"{triplet}-gcc"] for arch, triplet in TRIPLETS.items()}
EXPOLINES = ["-O2", "-mindirect-branch=thunk", "-mfunction-return=thunk"]

# In these, an instruction that ends in `# no` or `// no` must not be offered, and the rest must be.
ARM64 = """
    paciasp
    ldar x3, [x0]
1:  ldaxr x1, [x0]          // no
    cmp x1, x2              // no
    b.eq 2f                 // no
    mov x0, #1
    b 3f
2:  add x1, x1, #1          // no
    stlxr w3, x1, [x0]      // no
    cbnz w3, 1b
3:  ldr x4, 4f              // no
    mrs x5, tpidr_el0
    mrs x5, cntvct_el0      // no
    dmb ish
    ldaddal x1, x2, [x0]
    svc #0                  // no
    blraa x1, x2            // no
    autiasp                 // no
    ret
4:  add x0, x0, #1          // no
    add x0, x0, #2          // no
    retaa                   // no
"""
S390X = """
    agr %r1,%r2
    cgr %r1,%r3             # no
    lgr %r2,%r3
    jne 3f                  # no
    icm %r1,15,0(%r2)       # no
    exrl %r1,2f             # no
    bras %r1,1f             # no
    tr 0(1,%r2),0(%r3)      # no
1:  ex %r4,0(%r1)           # no
    tbeginc 0,0xff00        # no
    lghi %r2,1              # no
    tend                    # no
3:  vl %v0,0(%r2)
    svc 1                   # no
    bctgr %r1,%r2           # no
    bi 0(%r3)               # no
    brctg %r1,1b            # no
    nopr %r7
    br %r14                 # no
2:  mvc 0(1,%r2),0(%r3)     # no
"""
AMD64 = """
    endbr64
    lock incl (%rdi)        # no
    vpor %xmm0,%xmm1,%xmm2  # no
    xchg %r8,%rax           # no
    rep movsb               # no
    mov %fs:0,%rax
    cmpxchg16b (%rdi)       # no
    jne 4f                  # no
    cmp %eax,%ecx           # no
    inc %eax
4:  sete %al                # no
    test %al,%al            # no
    wrssq %rax,(%rdi)
1:  mov (%rdi),%rcx         # no
    mov %rcx,(%rsi)         # no
2:  test %eax,%eax
3:  ret
    .pushsection __rseq_cs,"aw"; .balign 32; .quad 0, 1b, 2b - 1b, 3b; .popsection
"""


def build(compiler, *flags, source=None):
    return compile_program(source or program_source("portable"), *compiler[1:], *flags, compiler=compiler[0])


def assemble(arch, text, *flags):
    Path("f.s").write_text(f".text\n.globl f\n.type f, %function\nf:{text}.size f, . - f\n")
    return build(GCC[arch], "-shared", "-nostdlib", *flags, source=Path("f.s"))


def routine(program, name):
    """The instructions and links of a function."""
    entry = address_of(program, name)
    return next(decode(program, "user", [r for r in routines_of(program) if r[0][0] == entry]))[2:]


class Planning(TestCase):
    def test_a_switch_leads_to_its_cases_and_nowhere_else(self):
        ways = [(compilers[arch], flags) for arch in TRIPLETS for compilers, flags in (
            (GCC, ["-O0"]), (GCC, ["-O2"]), (GCC, ["-Os", "-fno-pie", "-no-pie"]), (CLANG, ["-Oz"]))]
        for compiler, flags in ways:
            with self.subTest(" ".join(compiler + flags)):
                _, links = routine(build(compiler, *flags), "dispatch")
                self.assertEqual(len(set(links)), 12)

    def test_every_line_is_traceable_and_every_probe_is_an_instruction(self):
        for arch, triplet in TRIPLETS.items():
            with self.subTest(arch):
                program = build(GCC[arch], "-O2")
                lines = linetrace_json("list", "-x", program, "-L", "portable.c")["files"][0]["lines"]
                self.assertLessEqual(set(stated_counts(program_source("portable"))),
                                     {line["line"] for line in lines if line["state"] == "traceable"})
                probes = re.findall(r"program:0x(\w+)", linetrace("probes", "-x", program, "-L", "portable.c").stdout)
                starts = re.findall(r"(?m)^ +(\w+):\t", run(f"{triplet}-objdump", "-dw", program).stdout)
                self.assertGreater(len(probes), 30)
                self.assertLessEqual(set(probes), set(starts))

    def test_the_nops_before_a_function_s_dwarf_are_part_of_it(self):
        source = "char __start_mcount_loc, __stop_mcount_loc;\nint f(int a)\n{\n\treturn 3 * a;\n}\n"
        vmlinux = build(GCC["arm64"], "-O2", "-fpatchable-function-entry=2", "-nostdlib", "-static",
                        "-Wl,-e,f,--defsym=_text=f", source=source)
        done = linetrace("probes", "--vmlinux", vmlinux, "-L", "f", "-L", "f:0 a", "-L", "f%return")
        self.assertEqual(done.stderr, "")
        self.assertEqual(re.findall(r"(?m)^(.)\S* _text\+(\d+) .*?( a=%x0)?(?::s32)?$", done.stdout),
                         [("p", "8", ""), ("p", "8", " a=%x0"), ("r", "0", "")])

    def test_hazards_are_withheld_and_their_neighbours_are_not(self):
        for arch, text, flags in (("arm64", ARM64, ["-march=armv8.5-a"]), ("s390x", S390X, ["-march=z14"]),
                                  ("amd64", AMD64, [])):
            with self.subTest(arch):
                code, _ = routine(assemble(arch, text, *flags), "f")
                lines = [line for line in text.splitlines() if line and "section" not in line]
                self.assertEqual([line for line, at in zip(lines, code, strict=True) if at.hazard],
                                 [line for line in lines if line.endswith(" no")])

    def test_data_that_a_jump_skips_does_not_put_decoding_out_of_step(self):
        code, _ = routine(assemble("amd64", "\njmp 1f\n.byte 0x31, 0xc0, 0xb8\n1: inc %eax\ninc %eax\nret\n"), "f")
        self.assertEqual([(at.kind, at.size) for at in code],
                         [("jump", 2), ("unknown", 3), ("plain", 2), ("plain", 2), ("return", 1)])

    def test_a_case_that_cannot_happen_does_not_end_its_table(self):
        text = ("\nlea 9f(%rip), %rdx\nmovslq (%rdx,%rdi,4), %rax\nadd %rdx, %rax\njmp *%rax\n1: ret\n2: ret\n3:\n"
                ".pushsection .rodata\n9: .long 1b - 9b, 3b - 9b, 2b - 9b\n.popsection\n")
        self.assertEqual(len(routine(assemble("amd64", text), "f")[1]), 2)

    def test_every_way_to_return_on_s390x_is_a_return(self):
        for flags in (["-O2"], ["-O2", "-march=z10", "-mtune=z10"], EXPOLINES):
            with self.subTest(flags):
                code, _ = routine(build(GCC["s390x"], *flags), "total")
                self.assertEqual([at.kind for at in code if at.kind not in ("plain", "inert")], ["call", "return"])

    def test_decoders_agree_with_objdump_on_libc(self):
        for path in ("/usr/lib/x86_64-linux-gnu", "/usr/aarch64-linux-gnu/lib", "/usr/s390x-linux-gnu/lib"):
            with self.subTest(path):
                counts, wrong = compare(Path(path, "libc.so.6"), slice(900, 1700))
                self.assertGreater(counts["offered"], 30000)
                self.assertEqual({fault: wrong[fault][:5] for fault in FAULTS if wrong[fault]}, {})


class Arm64Traces(ForeignTraces, TestCase):
    traces = ROOT / "tests/cross/traces/arm64"


class BigEndianTraces(ForeignTraces, TestCase):
    traces = ROOT / "tests/cross/traces/s390x"
