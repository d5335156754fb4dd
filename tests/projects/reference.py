"""Reads what gcov, llvm-cov or `go test -cover` measured, as the truth about each line."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

LLVM_CODE_REGION = 0


@dataclass
class Reference:
    """One file's coverage, by the compiler's own tool."""
    ran: dict = field(default_factory=dict)      # an executable line to whether it ran
    bodies: set = field(default_factory=set)     # a range of lines for each function
    covered: int = 0                             # the two parts of the tool's own percentage
    total: int = 0


def read_gcov(text, path):
    """`gcov --json-format --stdout` prints a document for each object file."""
    reference = Reference()
    for document in map(json.loads, text.splitlines()):
        for file in document["files"]:
            if Path(document["current_working_directory"], file["file"]).resolve() != path:
                continue
            for line in file["lines"]:
                number = line["line_number"]
                reference.ran[number] = reference.ran.get(number, False) or line["count"] > 0
            reference.bodies |= {range(f["start_line"] + 1, f["end_line"] + 1) for f in file["functions"]}
    reference.covered, reference.total = sum(reference.ran.values()), len(reference.ran)
    return reference


def lines_of_regions(regions, lines):
    """A line ran if a region that starts on it did, or the innermost one around its first word."""
    around, starting = {}, defaultdict(bool)
    for (start, end), count in sorted(regions.items(), key=lambda item: item[0][0]):
        starting[start[0]] |= count > 0
        for number in range(start[0], end[0] + 1):
            word = re.search(r"[^\s}]", lines[number - 1])
            if word and start <= (number, word.start() + 1) < end:
                around[number] = count > 0
    return {number: around.get(number, False) or starting.get(number, False) for number in {*around, *starting}}


def read_llvm_cov(text, path):
    """What `llvm-cov export` prints. The instances of a generic function are added up."""
    (data,) = json.loads(text)["data"]
    reference, regions = Reference(), defaultdict(int)
    for function in data["functions"]:
        own = [region for region in function["regions"]
               if region[7] == LLVM_CODE_REGION and Path(function["filenames"][region[5]]) == path]
        for first_line, first_column, last_line, last_column, count, *_ in own:
            regions[(first_line, first_column), (last_line, last_column)] += count
        if own:
            reference.bodies.add(range(min(r[0] for r in own) + 1, max(r[2] for r in own) + 1))
    reference.ran = lines_of_regions(regions, path.read_text("latin-1").split("\n"))
    for file in data["files"]:
        if Path(file["filename"]) == path:
            reference.covered, reference.total = (file["summary"]["lines"][key] for key in ("covered", "count"))
    return reference


def read_go_cover(text, path):
    """A -coverprofile of one package. Its percentage is of statements, not of lines."""
    reference, regions = Reference(), {}
    source = path.read_text("latin-1")
    for row in re.findall(rf"/{re.escape(path.name)}:(\d+)\.(\d+),(\d+)\.(\d+) (\d+) (\d+)$", text, re.M):
        first_line, first_column, last_line, last_column, statements, count = map(int, row)
        regions[(first_line, first_column), (last_line, last_column)] = count
        reference.total += statements
        reference.covered += statements * (count > 0)
    reference.ran = lines_of_regions(regions, source.split("\n"))
    for function in re.finditer(r"^func [^\n]*[{,(]\n.*?^}$", source, re.M | re.S):
        reference.bodies.add(range(source.count("\n", 0, function.start()) + 2,
                                   source.count("\n", 0, function.end()) + 2))
    return reference


READERS = {"gcov.json": read_gcov, "llvm-cov.json": read_llvm_cov, "go-cover.txt": read_go_cover}
