"""Chooses the lines that are scored. It shares no code with the parser whose work it scores."""

import re
import subprocess
from pathlib import Path

COMMENT_OR_STRING = re.compile(r"""/\*.*?\*/|//[^\n]*|'(?:\\.|[^\\'])'|"(?:\\.|[^\\"])*"|`[^`]*`""", re.S)


def starts_in_c(previous, line, _):
    return (previous.endswith((";", "{", "}", ":", ")", "else"))
            and re.match(r"(?!case\b|default\b)([\w*(+-].*;|(\}? *else +)?(if|while|for|switch)\b)", line))


def starts_in_rust(previous, line, following):
    """As in C, and also a block's value and a `match` arm that fit on their line."""
    if re.match(r"(use|const|static|type|fn)\b|let (mut )?\w+(: [^=]*)?;", line):
        return False
    if previous.endswith((",", "{", "}")) and re.search(r"=> .*,$", line):
        return True
    is_value = following.startswith("}") and re.match(r"[\w*(&!\"-].*[^,{]$", line)
    return (previous.endswith((";", "{", "}"))
            and (is_value or re.match(r"[\w*(&].*;|(\}? *else +)?(if|while|for|match)\b", line)))


def starts_in_go(previous, line, _):
    return (re.search(r"([\w\"')\]{}:]|\+\+|--)$", previous)
            and re.match(r"(?!(case|default|const|type|func)\b|[\w\"]+:(?!=))([\w*(<].*[^,]$|\} else if\b)", line))


def statement_starts(path):
    """The lines on which a statement starts."""
    def blank(match):
        return ('""' if match[0][0] != "/" else "") + "\n" * match[0].count("\n")

    starts = {".rs": starts_in_rust, ".go": starts_in_go}.get(path.suffix, starts_in_c)
    text = COMMENT_OR_STRING.sub(blank, path.read_text("latin-1"))
    lines = [(number, line) for number, line in enumerate(map(str.strip, text.split("\n")), 1)
             if line and not line.startswith("#")]
    texts = [";", *(line for _, line in lines), ""]
    return {number for index, (number, _) in enumerate(lines) if starts(*texts[index:index + 3])}


def lines_with_rows(program, paths):
    """For each path, its lines in the program's line table, but for code that the linker dropped."""
    table = subprocess.run(["readelf", "-W", "--debug-dump=decodedline", program], check=True, text=True,
                           errors="replace", capture_output=True).stdout
    by_name = {path.name: path for path in paths}
    rows = {path: set() for path in paths}
    heading, dropped = "", False
    for words in map(str.split, table.split("\n")):
        if words and words[-1].endswith((":", ":[++]")):
            heading = words[-1].removesuffix("[++]").removesuffix(":")
        elif len(words) > 2:
            dropped = words[1] != "-" and (dropped or words[2] == "0")
            path = by_name.get(words[0].rpartition("/")[2])
            if path and not dropped and words[1].isdigit() and not names_another_file(heading, path):
                rows[path].add(int(words[1]))
    return rows


def names_another_file(heading, path):
    """Rows have no directory, and a standard library has files of every name."""
    return heading.startswith("/") and heading.endswith(f"/{path.name}") and Path(heading) != path
