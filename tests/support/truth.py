"""Holds the coverage of an optimised program against gcov's, of the same program at -O0."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from .commands import run
from .paths import LINETRACE


@dataclass
class Score:
    false_hits: list
    false_misses: list
    judged: int
    lines: int
    wrong_counts: list  # of the lines that are hit, where the report calls its count exact
    counts: dict
    true_counts: dict


@dataclass
class Case:
    source: Path
    args: tuple = ()
    flags: tuple = ()

    def prepare(self, directory, compiler):
        """On the host: builds both programs, and notes gcov's count of each line to be judged."""
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "plain.gcda").unlink(missing_ok=True)
        for command in (("gcc", "-O0", "--coverage", "-c", "-o", "plain.o", self.source),
                        ("gcc", "--coverage", "-o", "plain", "plain.o"),
                        (compiler, "-O2", "-g", "-o", "fast", self.source)):
            run(*command, "-w", *self.flags, cwd=directory)
        run("./plain", *self.args, cwd=directory, status=None)
        files = json.loads(run("gcov", "-jt", "plain.gcda", cwd=directory).stdout)["files"]
        table = run("readelf", "-WwL", "fast", cwd=directory).stdout
        kept = re.findall(rf"^(?:\S*/)?{re.escape(self.source.name)} +(\d+) +0x\w+ .*x$", table, re.M)
        counts = {str(line["line_number"]): line["count"] for file in files for line in file["lines"]
                  if Path(file["file"]).name == self.source.name}
        (directory / "truth.json").write_text(
            json.dumps({line: counts[line] for line in kept if line in counts}))

    def command(self, directory, output):
        """What covers the optimised program, in a guest."""
        return (LINETRACE, "cover", "-x", directory / "fast", "-L", self.source.name,
                "--format", "json", "-o", output, "--", directory / "fast", *self.args)


def score(directory, output):
    truth = {int(n): count for n, count in json.loads((directory / "truth.json").read_text()).items()}
    (file,) = json.loads(Path(output).read_text())["files"]
    lines = {line["line"]: line for line in file["lines"]
             if line["line"] in truth and line["state"] in ("hit", "missed")}
    counts = {n: line["count"] for n, line in lines.items()}
    return Score([n for n in lines if counts[n] and not truth[n]],
                 [n for n in lines if truth[n] and not counts[n]], len(lines), len(truth),
                 [n for n in lines if counts[n] != truth[n] and not lines[n].get("at_least")],
                 counts, truth)


def unifdef(tree):
    return Case(tree / "scripts/unifdef.c",
                ("-DCONFIG_64BIT", "-U__ASSEMBLY__", tree / "include/uapi/linux/posix_types.h"))
