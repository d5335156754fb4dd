"""Timing commands, and the table's rows."""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from support import BUILD, ROOT, kernel, run
from support.kernels import LAB

Command = Sequence[object]

WORK = BUILD / "bench" / kernel().series
ENVIRONMENT = {
    "BUILD": str(BUILD),
    "DEBUGINFOD_URLS": "",
    "LINETRACE_LAB": str(LAB),
    "SERIES": kernel().series,
    "XDG_CACHE_HOME": str(BUILD / "bench/cache"),
}
UNITS = {"s": ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")), "B": ((1e9, "GB"), (1e6, "MB"))}


@dataclass
class Result:
    """Our figure beside another's. `most` is the target for their ratio."""

    work: str
    ours: float
    against: str = ""
    theirs: float | None = None
    most: float | None = None
    unit: str = "s"

    def amount(self, value: float) -> str:
        size, name = next((u for u in UNITS[self.unit] if value >= u[0]), UNITS[self.unit][-1])
        return f"{value / size:.3g} {name}"

    def __str__(self) -> str:
        cells = [self.work, self.amount(self.ours), "", "", "", ""]
        if self.theirs is not None:
            ratio = self.ours / self.theirs
            cells[2:5] = self.against, self.amount(self.theirs), describe_ratio(ratio)
            if self.most is not None:
                cells[5] = f"{describe_ratio(self.most)}: {'met' if ratio <= self.most else 'MISSED'}"
        return " | ".join(cells)


def describe_ratio(ratio: float) -> str:
    return f"1/{1 / ratio:.3g}" if ratio <= 0.5 else f"{ratio:.3g}"


Measure = Callable[[], Iterator[Result]]


@dataclass
class Row:
    name: str
    measure: Measure
    in_guest: bool


ROWS: dict[str, Row] = {}


def row(name: str, in_guest: bool = False) -> Callable[[Measure], Measure]:
    def register(measure: Measure) -> Measure:
        ROWS[name] = Row(name, measure, in_guest)
        return measure
    return register


def in_guest(*command: object) -> None:
    variables = [f"{name}={value}" for name, value in ENVIRONMENT.items()]
    subprocess.run([ROOT / "tests/vm/guest", "env", "LINETRACE_TEST_GUEST=1", *variables,
                    *map(str, command)], cwd=ROOT, env={"LIMIT": "3600", **os.environ}, check=True)


def seconds(command: Command, status: int = 0) -> float:
    """How long a command takes from start to exit, its output thrown away."""
    began = time.perf_counter()
    run(*command, status=status, stdout=subprocess.DEVNULL, timeout=None)
    return time.perf_counter() - began


def side_by_side(*commands: Command, rounds: int = 5) -> list[float]:
    """The median time of each command. They take turns, so that noise falls on all alike."""
    times = [[seconds(command) for command in commands] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times)]


def peak_memory(command: Command) -> float:
    """In bytes. A direct child would start with the size of this process."""
    with tempfile.NamedTemporaryFile() as output:
        seconds(["time", "-f", "%M", "-o", output.name, *command])
        return 1024.0 * int(Path(output.name).read_text())
