"""The ptrace back end, on the host: against the program alone, and against kcov."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from measure import WORK, Command, Result, peak_memory, row, seconds, side_by_side
from support import LINETRACE, run
from support.large_program import build_large_program

HOT_LOOP = """#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
	unsigned long state = 1;

	for (long left = atol(argv[1]); left; left--) {
		state = state * 6364136223846793005 + 1442695040888963407;
		if (state == 42)
			puts("never");
		state ^= state >> 29;
	}
	return !state;
}
"""
TRIAL_TURNS = 100_000_000


def project(name: str) -> Path:
    directory: Path = WORK / "projects" / name
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def generated(functions: int) -> Path:
    """A program with three sites and three statements for each function."""
    path = project(f"large{functions}") / "large"
    build_large_program(path, functions)
    return path


def cover(program: Path, *command: object) -> Command:
    return [LINETRACE, "cover", "--root", program.parent, "--format", "lcov", "-o", program.parent / "out.info",
            "--", *command]


@row("ptrace-loop")
def hot_loop() -> Iterator[Result]:
    loop = project("loop") / "loop"
    loop.with_suffix(".c").write_text(HOT_LOOP)
    run("gcc", "-O2", "-g", "-o", loop, loop.with_suffix(".c"))
    turns = int(2 * TRIAL_TURNS / seconds([loop, TRIAL_TURNS]))
    ours, alone = side_by_side(cover(loop, loop, turns), [loop, turns])
    yield Result("A hot loop with a branch that is never taken, start to exit", ours, "alone", alone, 1.05)


@row("ptrace-short")
def short_test() -> Iterator[Result]:
    assert shutil.which("kcov"), "this row needs kcov, which Debian 13 has"
    for functions in 30, 1000:
        program = generated(functions)
        kcov = ["kcov", "--clean", f"--include-path={program.parent}", program.parent / "kcov", program, 10]
        ours, theirs = side_by_side(cover(program, program, 10), kcov, rounds=9)
        yield Result(f"A short test of {functions:,} functions", ours, "kcov", theirs, 1)


@row("ptrace-suite")
def suite() -> Iterator[Result]:
    program = generated(1000)
    script = 'for i in $(seq "$1"); do "$0" 10; done'
    many, one = side_by_side(*(cover(program, "sh", "-c", script, program, count) for count in (200, 1)))
    yield Result("200 processes of one program, each", many / 200, "one, which plans it", one, 1 / 10)


@row("ptrace-scale")
def scale() -> Iterator[Result]:
    large, tenth = (cover(program, program, 10) for program in map(generated, (34_000, 3_400)))
    long, short = side_by_side(large, tenth, rounds=3)
    yield Result("A program of 100,000 sites", long, "10,000 sites", short, 12)
    yield Result("Its memory", peak_memory(large), "10,000 sites", peak_memory(tenth), 10, "B")
