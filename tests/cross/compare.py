#!/usr/bin/env python3
"""Checks linetrace's decoders against objdump, over every function of some ELF files.

usage: compare.py [FILE...]
A file named vmlinux* is taken for a kernel. The default is every kernel that has been fetched, and
libc, libstdc++ and python3.11 for each architecture.
"""

import collections
import re
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support import run  # noqa: E402
from support.code import tool  # noqa: E402
from support.kernels import LAB  # noqa: E402

CONDITION = r"(?:o|h|nle|l|nhe|lh|ne|e|nlh|he|nl|le|nh|no|p|m|z|nz|np|nm)"
PREFIXES = r"(?:(?:bnd|notrack|cs|ds|repz|data16|addr32|rex\S*) +)*"

# Each machine is described by what objdump prints, and so shares nothing with the decoders. The
# first kind that matches counts. `harmful` is what no probe may be offered on.
MACHINES = {
    "X86-64": {
        "objdump": ["x86_64-linux-gnu-objdump", "--insn-width=15"],
        "kinds": [
            ("inert", rf"{PREFIXES}(?:nop|endbr64|xchg +%ax,%ax)|call .*<__fentry__>"),
            ("return", rf"{PREFIXES}(?:l?ret|iret|sysret)|(?:cs )?jmp .*<(?:__pi_)?__x86_return_thunk>"),
            ("jump", rf"{PREFIXES}l?jmp"),
            ("branch", rf"{PREFIXES}(?:j|loop|xbegin)"),
            ("call", rf"{PREFIXES}(?:l?call|syscall|int )"),
            ("trap", r"(?:addr32 )?ud[012]"),
        ],
        "harmful": r"(?:lock|[cdes]s|notrack|int3?|hlt|ud[012]|syscall|in|out|cli|sti|v\w+|k\w+|"
                   r"[ps]ext|pdep|andn|bzhi|bls\w+|s[ah][lr]x|rorx|mulx|[a-z]+ .*%[cd]s:0x)\b"
                   r"|mov .*,%ss$",
        "harmful in the kernel": r"call +\*|jmp +\*[^%]|.*<__SCT__\w+>$|(?:call|j).*<__x86_indirect_",
    },
    "AArch64": {
        "objdump": ["aarch64-linux-gnu-objdump"],
        "kinds": [
            ("inert", r"nop|bti"),
            ("return", r"e?ret"),
            ("jump", r"(?:b|br|bra[ab]z?)\t"),
            ("branch", r"bc?\.|cbn?z|tbn?z"),
            ("call", r"(?:bl|blr|blra[ab]z?|svc|hvc|smc)\t"),
            ("trap", r"brk|hlt|udf"),
        ],
        "harmful": r"lda?x[rp]|stl?x[rp]|casp|aut[id][ab](?:sp|z|1716)|reta|bl?ra|msr|svc|hvc|smc|brk|hlt|udf|"
                   r"eret|wf[ie]|yield|sev|cpy[pmef]|set[pme]\b|movprfx|mrs.*daif|"
                   r"(?:ldr|ldrsw|prfm)\t\w+, [0-9a-f]+ <|\.word",
    },
    "IBM S/390": {
        "objdump": ["s390x-linux-gnu-objdump"],
        "kinds": [
            ("inert", r"nopr?\b|jg?nop|brasl.*<__fentry__>"),
            ("return", r"br\t%r14$|jg\t.*<__s390_indirect_jump_r14>"),
            ("plain", rf"(?:b{CONDITION}?r\t|(?:basr|balr|bctr|bctgr)\t.*,)%r0$"),
            ("jump", r"(?:jg?|br?|bi|lpswe?y?)\t|bras\t%r(?!14)"),
            ("branch", rf"(?:jg?{CONDITION}|bi?{CONDITION}|b{CONDITION}r|brct[gh]?|bctg?r?|br?x\w+|"
                       rf"cl?g?[ri][jb]{CONDITION}?)\t"),
            ("call", r"(?:brasl?|basr?|balr?|svc)\t"),
            ("trap", r"mc\t0,0"),
        ],
        "harmful": r"(?:ex|exrl|bassm|bsm|diag|st[no]sm|pr|bsa|bakr|bsg|pc|pt|epsw|tbeginc?|tend|svc|mc|"
                   r"lpswe?y?|lctlg?|bi)\b",
    },
}
TARGET = re.compile(r"[\t ,]([0-9a-f]+) <[^>]*>(?:\s+//.*)?$")
THUNK = re.compile(r"<(?:__x86_(?:return|indirect)|__s390_indirect|__fentry__)")
Instruction = collections.namedtuple("Instruction", "address size kind target padding callee hazard")


def symbol_file(path):
    """The debuginfo of an installed file, or of one in a sysroot, or else the file itself."""
    found = re.search(r"Build ID: (\w\w)(\w+)", run("readelf", "-n", path, status=None).stdout)
    places = [top / f"usr/lib/debug/.build-id/{found[1]}/{found[2]}.debug" for top in path.parents if found]
    return next(filter(Path.exists, places), path)


def routines_of(path):
    """The ranges of each function, cold part included; in a stripped file, by its unwind table."""
    symbols = re.findall(r": (\w+) +(\w+) (?:I?FUNC|<OS specific>: 10) .* \d+ (\S+)$",
                         run("readelf", "-sW", symbol_file(path)).stdout.partition("'.symtab'")[2], re.M)
    if not symbols:
        frames = re.findall(r"pc=(\w+)\.\.(\w+)", run("readelf", "-wNf", path, status=None).stdout)
        return [[(int(start, 16), int(end, 16))] for start, end in sorted(set(frames))]
    ranges = [(name, (int(start, 16), int(start, 16) + int(size, 0)))
              for start, size, name in symbols if int(size, 0)]
    names = collections.Counter(name for name, _ in ranges)
    cold = {name[:-5]: part for name, part in ranges if name.endswith(".cold") and names[name[:-5]] == 1}
    whole = {part[0]: [part, *([cold[name]] if name in cold else [])]
             for name, part in ranges if not (name.endswith(".cold") and name[:-5] in cold)}
    return sorted(whole.values())


def decode(path, kind, routines):
    """Yields the entry, the reason not to probe, the instructions and the links of each routine."""
    ranges = "".join(" ".join(f"{a:x} {b:x}" for a, b in parts) + "\n" for parts in routines)
    dump = run(tool("dump_code"), kind, path, input=ranges).stdout
    for text in re.split("^routine\t", dump, flags=re.M)[1:]:
        head, *rows = (line.split("\t") for line in text.splitlines())
        code = [Instruction(int(r[1], 16), int(r[2]), r[3], int(r[4], 16), r[5] == "1", r[6], r[7])
                for r in rows if r[0] == "code"]
        links = [(int(r[1], 16), int(r[2], 16)) for r in rows if r[0] == "link"]
        yield int(head[0], 16), head[1], code, links


def disassemble(machine, path, routines):
    """Maps each address to the size and text of objdump's instruction."""
    start, stop = min(a for r in routines for a, _ in r), max(b for r in routines for _, b in r)
    argv = [*machine["objdump"], "-dz", f"--start-address={start}", f"--stop-address={stop}", path]
    found = {}
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as objdump:
        for line in objdump.stdout:
            fields = line.rstrip().split("\t", 2)
            if len(fields) == 3:
                found[int(fields[0][:-1], 16)] = len(fields[1].replace(" ", "")) // 2, fields[2]
    return found


def differs_by_design(ours, kind, text, target):
    """Where the planner knows more than the bytes of one instruction tell."""
    return ("rewrites" in ours.hazard
            or (text.startswith("br\t%r") and ours.kind == "return")  # GCC's epilogue for z10
            or (text.startswith("exrl") and ours.kind in ("jump", "return"))  # an inline expoline
            or (target == ours.address + 2 and ours.hazard == "it is a trap")
            or (kind == "jump" and ours.kind == "plain" and text.startswith("b\t")))  # to an erratum's veneer


def unreached(entry, code, links):
    """The instructions, other than padding, that nothing leads to."""
    following = collections.defaultdict(list)
    for source, target in links:
        following[source or entry].append(target)
    for at in code:
        following[at.address].append(at.target)
        if at.kind not in ("jump", "return", "trap"):
            following[at.address].append(at.address + at.size)
    pending, seen = [entry], set()
    while pending:
        if (address := pending.pop()) not in seen:
            seen.add(address)
            pending += following[address]
    return [at for at in code if at.address not in seen and not at.padding]


def compare(path, share=slice(None)):
    """Gives counts, and a list of disagreements for each of their kinds. `share` picks functions."""
    machine = next(m for name, m in MACHINES.items() if name in run("readelf", "-h", path).stdout)
    in_kernel = Path(path).name.startswith("vmlinux")
    routines = routines_of(path)[share]
    theirs = disassemble(machine, path, routines)
    kinds = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in machine["kinds"]))
    harmful = re.compile("|".join(machine[key] for key in machine
                                  if key == "harmful" or (in_kernel and key.startswith("harmful"))))
    counts, wrong = collections.Counter(), collections.defaultdict(list)
    astray = False

    for entry, unprobeable, code, links in decode(path, "kernel" if in_kernel else "user", routines):
        counts.update(functions=1, instructions=len(code))
        counts[f"functions refused: {unprobeable}"] += bool(unprobeable)
        if any(at.kind == "jump" and not at.target and not at.callee for at in code):
            counts["functions with computed jumps"] += 1
            if not unprobeable and (lost := unreached(entry, code, links)):
                fault = "with code that no edge reaches" if links else "with no table found"
                wrong[fault].append(f"{entry:x}: nothing leads to {lost[0].address:x}")
        for ours in code:
            size, text = theirs.get(ours.address, (0, "(inside an instruction)"))
            offered = not unprobeable and not ours.hazard
            kind = match.lastgroup if (match := kinds.match(text)) else "plain"
            direct = kind in ("jump", "branch", "call") and " *" not in text and TARGET.search(text)
            target = int(direct[1], 16) if direct and not THUNK.search(text) else 0
            counts["offered" if offered else f"withheld: {ours.hazard or 'with their function'}"] += 1
            # After bytes that it does not know, objdump takes a while to find its step again.
            astray = bool(re.match(r"\.long|\.byte|\(bad", text)) or (astray and size != ours.size)
            if astray:
                fault = "unknown to objdump"
            elif ours.kind == "unknown":
                fault = "undecoded"
            elif size != ours.size:
                fault = "size"
            elif offered and harmful.match(text):
                fault = "harmful"
            elif (kind, target) != (ours.kind, ours.target) and not differs_by_design(ours, kind, text, target):
                fault = "kind" if kind != ours.kind else "target"
            else:
                continue
            wrong[fault + (" (function refused)" if unprobeable else "")].append(
                f"{ours.address:x}: {text} | {ours.kind} of {ours.size} to {ours.target:x}")
    return +counts, wrong


FAULTS = ("size", "kind", "target", "harmful")


def main():
    failed = False
    programs = [path for root in (Path("/"), *LAB.glob("*/root"))
                for name in ("lib/*-gnu/libc.so.6", "lib/*-gnu/libstdc++.so.6", "bin/python3.11")
                for path in root.glob(f"usr/{name}")]
    for path in sys.argv[1:] or [*programs, *sorted(LAB.glob("*/vmlinux"))]:
        counts, wrong = compare(Path(path).resolve())
        print(path, *(f"{count:10} {name}" for name, count in sorted(counts.items())), sep="\n")
        for fault, cases in sorted(wrong.items()):
            print(f"{len(cases):10} {fault}", *cases[::len(cases) // 5 + 1], sep="\n" + " " * 15)
            failed |= fault in FAULTS
    return failed


if __name__ == "__main__":
    sys.exit(main())
