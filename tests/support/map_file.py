"""Reads a saved map, going by docs/map-format.md alone."""

import io
import zlib
from pathlib import Path
from types import SimpleNamespace

NONE = 2**32 - 1
SELECTED, DOUBTFUL, CONTINUES, IMPLIED = 1, 2, 4, 8
AT_LEAST, UNREACHABLE, VIA, CERTAIN = 1 << 5, 1 << 6, 1 << 8, 1 << 9
TAIL_CALLS, RETURNS = 5, 6


def load_map(path):
    """An object with a list for each table. A row is a dict by the names of its columns."""
    body = io.BytesIO(zlib.decompress(Path(path).read_bytes()[16:]))

    def number():
        byte = body.read(1)[0]
        return byte if byte < 128 else byte - 128 + (number() << 7)

    def string():
        return b"".join(iter(lambda: body.read(1), b"\0")).decode()

    tables = {}
    for table in iter(string, ""):
        rows = tables[table] = [{} for _ in range(number())]
        for column in iter(string, ""):
            is_string, above = number(), 0
            for row in rows:
                if is_string:
                    row[column] = string()
                else:
                    step = number()
                    row[column] = above = (above + (step >> 1 ^ -(step & 1))) % 2**64
    return SimpleNamespace(**tables)


def span(table, row, name):
    first = row[f"{name}.first"]
    return table[first:first + row[f"{name}.count"]]
