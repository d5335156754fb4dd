"""Builds tests/programs/rearranged in the many ways that programs reach users."""

import shutil
from pathlib import Path

from .commands import linetrace_json, run
from .paths import ROOT
from .programs import line_of

SOURCES = ROOT / "tests/programs/rearranged"
FILES = "src/main.c src/other.c -o program"
SEPARATE = "objcopy --only-keep-debug program program.dbg && strip program && " \
           "objcopy --add-gnu-debuglink=program.dbg program"
SHARE = "cp program sibling && dwz -m common.debug -M common.debug program sibling"
GC = "-ffunction-sections -Wl,--gc-sections"

BUILDS = {
    "gcc-O0": f"gcc -O0 -g {FILES}",
    "gcc": f"gcc -O2 -g {FILES}",
    "gcc-fixed": f"gcc -O2 -g -fno-pie -no-pie {FILES}",
    "gcc-static": f"gcc -O2 -g -static {FILES}",
    "gcc-static-pie": f"gcc -O2 -g -static-pie {FILES}",
    "gcc-dwarf4": f"gcc -O2 -gdwarf-4 {FILES}",
    "gcc-dwarf64": f"gcc -O2 -g -gdwarf64 {FILES}",
    "gcc-lto": f"gcc -O2 -g -flto {FILES}",
    "gcc-lto-dwarf4": f"gcc -O2 -gdwarf-4 -flto -flto-partition=max {FILES}",
    "gcc-gc": f"gcc -O2 -g {GC} {FILES}",
    "gcc-gc-dwarf4": f"gcc -O2 -gdwarf-4 {GC} {FILES}",
    "gcc-gc-lld": f"gcc -O2 -g {GC} -fuse-ld=lld {FILES}",
    "gcc-cet": f"gcc -O2 -g -fcf-protection=full {FILES}",
    "gcc-compressed": f"gcc -O2 -g -gz=zlib {FILES}",
    "gcc-zdebug": f"gcc -O2 -g {FILES} && objcopy --compress-debug-sections=zlib-gnu program",
    "gcc-split": f"gcc -O2 -g -gsplit-dwarf {FILES}",
    "gcc-split-dwarf4": f"gcc -O2 -gdwarf-4 -gsplit-dwarf {FILES}",
    "gcc-dwz": f"gcc -O2 -g {FILES} && dwz program",
    "gcc-dwz-shared": f"gcc -O2 -g {FILES} && {SHARE}",
    "gcc-dwz-reproducible": f'gcc -O2 -gdwarf-4 -ffile-prefix-map="$PWD"=. {FILES} && {SHARE}',
    "gcc-debuglink": f"gcc -O2 -g {FILES} && {SEPARATE}",
    "gcc-no-build-id": f"gcc -O2 -g -Wl,--build-id=none {FILES} && {SEPARATE}",
    "gcc-reproducible": f'gcc -O2 -g -ffile-prefix-map="$PWD"=. {FILES}',
    "gcc-reproducible-lto": 'gcc -O2 -g -flto -ffile-prefix-map="$PWD"=. -c src/main.c src/other.c'
                            " && gcc -O2 -g -flto main.o other.o -o program",
    "clang-O0": f"clang -O0 -g {FILES}",
    "clang": f"clang -O2 -g {FILES}",
    "clang-dwarf4": f"clang -O2 -gdwarf-4 {FILES}",
    "clang-lld": f"clang -O2 -g -fuse-ld=lld {FILES}",
    "clang-lto": f"clang -O2 -g -flto -fuse-ld=lld {FILES}",
    "clang-thin-lto": f"clang -O2 -g -flto=thin -fuse-ld=lld {FILES}",
    "clang-gc": f"clang -O2 -g {GC} {FILES}",
    "clang-gc-lld": f"clang -O2 -g {GC} -fuse-ld=lld {FILES}",
    "clang-cet": f"clang -O2 -g -fcf-protection=full {FILES}",
    "clang-compressed": f"clang -O2 -g -gz=zlib -fuse-ld=lld {FILES}",
    "clang-split": "clang -O2 -g -gsplit-dwarf -c src/main.c src/other.c && "
                   "clang main.o other.o -o program",
    "g++-O0": "g++ -O0 -g src/classes.cc -o program",
    "g++": "g++ -O2 -g src/classes.cc -o program",
    "g++-lto": "g++ -O2 -g -flto src/classes.cc -o program",
    "g++-dwz-shared": f"g++ -O2 -g src/classes.cc -o program && {SHARE}",
    "g++-type-units": "g++ -O2 -g -fdebug-types-section src/classes.cc -o program",
    "clang++": "clang++ -O2 -g -fuse-ld=lld src/classes.cc -o program",
    "library": "echo 'V1 {}; V2 {} V1;' >versions && "
               "gcc -O2 -g -shared -fPIC -Wl,--version-script=versions src/library.c -o program",
}
C_BUILDS = [name for name in BUILDS if "++" not in name and name != "library"]
CXX_BUILDS = [name for name in BUILDS if "++" in name]


def build(name, directory=None):
    """Builds a copy of the sources in `directory` (default ./NAME), and gives the program."""
    directory = Path(directory or name).resolve()
    shutil.rmtree(directory, ignore_errors=True)
    shutil.copytree(SOURCES, directory)
    run("sh", "-c", BUILDS[name], cwd=directory)
    return directory / "program"


def marks():
    """Maps (path, line) to the comment at the end of that line."""
    found = {}
    for source in SOURCES.glob("*/*"):
        for text in source.read_text().splitlines():
            if "; /* " in text:
                place = str(source.relative_to(SOURCES)), line_of(source, text)
                found[place] = text.split("; /* ")[1].removesuffix(" */")
    return found


def marked_lines(report):
    """Maps the comment of each marked line in a JSON report to that line's entry."""
    known = marks()
    return {known[file["path"], line["line"]]: line
            for file in report["files"] for line in file["lines"]
            if (file["path"], line["line"]) in known}


def traceable(program, spec, *options, **keywords):
    """The comments of the marked lines that a SPEC can trace."""
    report = linetrace_json("list", *options, "-x", program, "-L", spec, **keywords)
    return {mark for mark, line in marked_lines(report).items() if line["state"] == "traceable"}
