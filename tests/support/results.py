"""Saved results that tests make up, and the checks that every real one must pass."""

import json
from pathlib import Path

STATES = {"-": "missed", "?": "unsure", "x": "unprobeable"}


def hits(mark):
    """A count, or one of the marks of STATES."""
    return {"state": STATES[mark], "count": 0} if mark in STATES else {"state": "hit", "count": mark}


def result_file(path, rows, functions=(), **more):
    """Each row is a line's text, or its text, its mark and the (true, false) marks of its conditions."""
    rows = [(row,) if isinstance(row, str) else row for row in rows]
    return {
        "path": path,
        "source": [{"line": number, "text": row[0]} for number, row in enumerate(rows, 1)],
        "lines": [{"line": number, **hits(row[1]),
                   "conditions": [{"column": column, "true": hits(true), "false": hits(false)}
                                  for column, (true, false) in enumerate(row[2:], 1)]}
                  for number, row in enumerate(rows, 1) if len(row) > 1],
        "functions": [{"name": name, "first_line": first, "last_line": last, **hits(mark)}
                      for name, first, last, mark in functions],
        **more,
    }


def save_result(name, *files, program="/build/test", build_id="01"):
    objects = [{"kind": "user", "name": Path(program).name, "path": program, "build_id": build_id}]
    Path(name).write_text(json.dumps({"version": 1, "objects": objects, "files": files}))
    return name


def states_by_text(result, path=None):
    """Maps the stripped text of each line that has a state to that state."""
    return {texts[line["line"]].strip(): line["state"] for file in result["files"]
            if path in (None, file["path"])
            for texts in [{row["line"]: row["text"] for row in file["source"]}]
            for line in file["lines"]}
