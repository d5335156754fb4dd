"""The failures of the tables in tests/scenarios, and where `why` should say that they come from."""

import contextlib
import csv
import dataclasses
import math
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

from .commands import run, start
from .kernels import kernel
from .paths import ROOT
from .programs import program

TEST_PROGRAMS = ("failing", "refused")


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
    series: str = ""  # the kernels that it is labelled for, if not all
    setup: str = ""  # a script that runs first, in /run/w
    message: str = ""  # a part of what the kernel says

    def argv(self, program=program):
        if self.command in TEST_PROGRAMS:
            return [program(self.command), self.scenario]
        words = shlex.split(self.command.replace("$HERE", str(ROOT / "tests/scenarios/files")))
        return [program(word[2:]) if word.startswith("./") else word for word in words]

    @contextlib.contextmanager
    def set_up(self):
        """In a guest: runs the setup, and afterwards ends what that left running."""
        if not self.setup:
            yield
            return
        os.makedirs("/run/w", exist_ok=True)
        with start("bash", "-c", self.setup, cwd="/run/w", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL,
                   start_new_session=True) as shell:
            shell.wait()
        try:
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)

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
        return (failure.get("call") or failure["syscall"], failure["errno"] or failure["returned"]) == (self.syscall, self.errno)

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
    """A cell "A ¦ B ¦ C" is A up to kernel 6.1, B on 6.12 and C on later ones. The last repeats."""
    choices = cell.split(" ¦ ")
    return choices[min({"5.10": 0, "6.1": 0, "6.12": 1}.get(kernel().series, 2), len(choices) - 1)]


def scenarios(table="scenarios"):
    with open(ROOT / f"tests/scenarios/{table}.tsv", encoding="utf-8") as text:
        rows = csv.DictReader(text, delimiter="\t", quoting=csv.QUOTE_NONE, restval="")
        return {row["scenario"]: Scenario(*map(for_this_kernel, row.values())) for row in rows
                if not row.get("series") or kernel().series in row["series"].split()}


def load_modules():
    run("modprobe", "-a", "tun", "veth", "loop")


TOGETHER_ENVIRONMENT = {"LANG": "C", "PATH": "/usr/bin:/usr/sbin"}


def together_arguments(chosen, program=program):
    """Arguments for one `why` that runs all the scenarios, which is much faster than one each.

    The script writes the first PID of each scenario to ./pids.
    """
    script = "".join(f"{shlex.join(map(str, each.argv(program)))} & echo $! >>pids; wait\n" for each in chosen)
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
