"""Checks that a JSON report agrees with itself. It needs no knowledge of what really ran."""

import re
from collections import Counter

STATES = "hit", "missed", "unsure", "unprobeable"
CALL = re.compile(r"\b(?!(?:if|while|for|switch|return|sizeof)\b)\w+!?\s*\(")


def is_report(document):
    return isinstance(document, dict) and {"version", "totals", "files"} <= document.keys()


def ways_of(line):
    return [condition[way] for condition in line.get("conditions", []) for way in ("true", "false")]


def verdicts_of(file):
    """For each key of `totals`, what it counts in one file."""
    return {"lines": file["lines"], "functions": file["functions"], "branches": file["branches"],
            "conditions": [way for line in file["lines"] for way in ways_of(line)]}


def wrong_totals(report):
    for kind, totals in report["totals"].items():
        states = Counter(verdict["state"] for file in report["files"] for verdict in verdicts_of(file)[kind])
        if any(totals.get(state, 0) != states[state] for state in {*STATES, *states}):
            yield f"the totals of {kind} are {totals}, but the files have {dict(states)}"


def wrong_counts(file):
    for kind, verdicts in verdicts_of(file).items():
        for verdict in verdicts:
            if (verdict["state"] == "hit") != (verdict["count"] > 0):
                yield f"has among its {kind} {verdict}"
    for number, times in Counter(line["line"] for line in file["lines"]).items():
        if times > 1:
            yield f"lists line {number} {times} times"


def wrong_conditions(file):
    texts = {row["line"]: row["text"] for row in file.get("source", [])}
    for line in file["lines"]:
        states = {way["state"] for way in ways_of(line)}
        # A task can end, or be asleep when the recording does, in a call before the test.
        may_have_stopped = line["count"] == 1 and CALL.search(texts.get(line["line"], "unknown()"))
        if line["state"] == "hit" and states == {"missed"} and not may_have_stopped:
            yield f"line {line['line']} ran, but none of its conditions was true or false"
        if line["state"] == "missed" and "hit" in states:
            yield f"line {line['line']} did not run, but one of its conditions did"


def wrong_functions(file):
    """A line may also belong to a closure, or to another instance of a template."""
    def lines_of(function):
        return range(function["first_line"], function["last_line"] + 1)

    unexplained = {line["line"] for line in file["lines"] if line["state"] == "hit"}
    for function in file["functions"]:
        if function["state"] != "missed":
            unexplained.difference_update(lines_of(function))
    for function in file["functions"]:
        if hit := sorted(unexplained.intersection(lines_of(function))):
            yield f"function {function['name']} was never called, but its lines {hit} ran"


def contradictions(report):
    """Gives a sentence for each."""
    yield from wrong_totals(report)
    for file in report["files"]:
        for check in wrong_counts, wrong_conditions, wrong_functions:
            yield from (f"{file['path']}: {sentence}" for sentence in check(file))


def lines_in_no_path(report, timeline):
    """The same for a trace's report and the text of `annotate --timeline --depth all`."""
    printed = set(re.findall(r"^.*?\d\.\d+: +(.*?):(\d+)(?::\d+)? ", timeline, re.M))
    for file in report["files"]:
        for line in file["lines"]:
            if line["state"] == "hit" and (file["path"], str(line["line"])) not in printed:
                yield f"{file['path']}: line {line['line']} ran, but is in no path"
