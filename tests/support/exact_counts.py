"""Coverage with exact counts on the host, and its comparison with a generated program's twin."""

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .commands import linetrace, run
from .paths import BUILD
from .random_programs import RandomProgram
from .report_consistency import contradictions

Verdict = dict[str, Any]


def count_exactly(program: Path, source: Path, *args: str) -> dict[int, Verdict]:
    """Runs the program with a breakpoint on every block. Gives the report's row for each line."""
    linetrace("probes", "-x", program, "-L", source, "-o", f"{program}.map")
    run(BUILD / "tests/truth/count_exactly", f"{program}.map", f"{program}.json", f"{program}.profile",
        program, *args)
    report = json.loads(Path(f"{program}.json").read_text())
    if found := list(contradictions(report)):
        raise AssertionError("\n".join(found))
    return {row["line"]: row for file in report["files"] if Path(file["path"]).name == source.name
            for row in file["lines"]}


def judge(verdict: Verdict | None, count: int) -> str:
    if not verdict or verdict["state"] not in ("hit", "missed"):
        return "no verdict"
    if (verdict["state"] == "hit") != (count > 0):
        return "false miss" if count else "false hit"
    is_bound = verdict.get("at_least") and verdict["count"] < count
    return "right" if verdict["count"] == count or is_bound else "wrong count"


@dataclass
class Comparison:
    lines: Counter[str] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)

    def note(self, tally: Counter[str], verdict: Verdict | None, count: int, where: str) -> None:
        tally[result := judge(verdict, count)] += 1
        if result not in ("right", "no verdict"):
            self.faults.append(f"{result}: {where}: ran {count} times, reported {verdict and verdict['count']}")

    def add(self, seed: int, builds: list[str], directory: Path) -> None:
        """Compares each build of the seed's program with its twin."""
        generated, source = RandomProgram(seed), directory / f"seed{seed}.c"
        if not source.exists():
            source.write_text(generated.text)
        run("gcc", "-w", "-xc", "-", "-o", directory / "twin", input=generated.twin_text)
        truth = RandomProgram.counts(run(directory / "twin").stdout)
        for build in builds:
            program = directory / f"seed{seed}{build.replace(' ', '').rpartition('/')[2]}"
            run(*build.split(), "-w", "-g", "-o", program, source)
            rows = count_exactly(program, source)
            for line in sorted(generated.statements):
                self.note(self.lines, rows.get(line), truth[line,], f"{program.name} line {line}")
            for line, column in sorted(generated.conditions):
                ways = {way["column"]: way for way in rows.get(line, {}).get("conditions", [])}
                for value, key in enumerate(("false", "true")):
                    self.note(self.outcomes, ways.get(column, {}).get(key), truth[line, column, value],
                              f"{program.name} condition {line}:{column} {key}")
