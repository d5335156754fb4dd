"""The failures of tests/scenarios/scenarios.tsv, and where `why` should say that they come from."""

import csv
import dataclasses
import math
import re
import shlex
from pathlib import Path

from .commands import run
from .kernels import kernel
from .paths import ROOT
from .programs import program


@dataclasses.dataclass
class Scenario:
    scenario: str
    syscall: str
    errno: str
    function: str
    file: str
    deciding_test: str  # "A » B" is the first B after the first A
    lines: str  # how many, from that one on, count as right
    command: str

    def argv(self):
        if self.command in ("failing", "refused"):
            return [program(self.command), self.scenario]
        return shlex.split(self.command)

    def right_lines(self):
        text = (kernel().source / self.file).read_text(errors="replace")
        name = self.function.removeprefix("__do_sys_")
        heading = rf"^(?:\w.*[ *(])?{name}[(,][^;{{]*\{{"
        if name != self.function:
            heading = rf"^SYSCALL_DEFINE\d\({name},"
        at = re.search(heading, text, re.MULTILINE).end()
        for piece in self.deciding_test.split(" » "):
            at = text.index(piece, at) + len(piece)
        first = text.count("\n", 0, at) + 1
        return range(first, first + int(self.lines))

    def is_like(self, failure):
        return (failure["syscall"], failure["errno"]) == (self.syscall, self.errno)

    def judge(self, failure):
        """"right", "inexact", "wrong" (and said to be exact) or "missed"."""
        if not failure or not self.is_like(failure):
            return "missed"
        origin = failure["origin"]
        if not origin or not origin["exact"]:
            return "inexact"
        is_right = ((origin["function"], origin["file"]) == (self.function, self.file)
                    and origin["line"] in self.right_lines())
        return "right" if is_right else "wrong"


def for_this_kernel(cell):
    """A cell "A ¦ B" is A up to kernel 6.1, and B on later ones."""
    choices = cell.split(" ¦ ")
    return choices[min(kernel().series not in ("5.10", "6.1"), len(choices) - 1)]


def scenarios():
    with open(ROOT / "tests/scenarios/scenarios.tsv", encoding="utf-8") as table:
        rows = csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE)
        return {row["scenario"]: Scenario(*map(for_this_kernel, row.values())) for row in rows}


def load_modules():
    run("modprobe", "-a", "tun", "veth", "loop")


TOGETHER_ENVIRONMENT = {"LANG": "C", "PATH": "/usr/bin:/usr/sbin"}


def together_arguments(chosen):
    """Arguments for one `why` that runs all the scenarios, which is much faster than one each.

    The script writes the first PID of each scenario to ./pids.
    """
    script = "".join(f"{shlex.join(map(str, each.argv()))} & echo $! >>pids; wait\n" for each in chosen)
    return ["--errno", ",".join(sorted({each.errno for each in chosen})),
            "--syscall", ",".join(sorted({each.syscall for each in chosen})), "--rerun",
            "sh", "-c", f"exec >/dev/null 2>&1\n{script}"]


def noted_pids():
    return [int(word) for word in Path("pids").read_text().split()]


def together_failures(chosen, answer, pids):
    """Maps each scenario's name to its failure in the answer, or to None."""
    return {each.scenario: next((failure for failure in reversed(answer["failures"])
                                 if first <= failure["pid"] < end and each.is_like(failure)), None)
            for each, first, end in zip(chosen, pids, [*pids[1:], math.inf])}
