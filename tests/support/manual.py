"""The examples of the README and docs/: each ```console block is run as written.

A line after `$ ` or `# ` is a command, which must exit with 0 unless it ends in `# exits with N`.
The other lines must be among what it prints, in order. Numbers and spacing may differ, and `…` stands
for any text.
"""

import os
import re
from pathlib import Path

from .commands import plugin_environment, run
from .paths import BUILD, ROOT
from .programs import program, recipes

# Such a command belongs in a guest, even if its prompt is wrong.
SETS_PROBES = re.compile(r"\b(record|cover|stream|why|clean|perf probe)\b|--install|/sys/")


def examples(page):
    """Each command of a page, with its prompt and the lines that follow it."""
    text = "".join(re.findall(r"(?ms)^```console\n(.*?)^```", page.read_text())).replace("\\\n", "")
    return re.findall(r"(?m)^([$#]) (.*)\n((?:(?![$#] ).*\n)*)", text)


def pages(as_root):
    """The pages that have an example for root, or else those that have only others."""
    every = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    return [page for page in every if examples(page)
            and any(prompt == "#" or SETS_PROBES.search(command)
                    for prompt, command, _ in examples(page)) == as_root]


def pattern_of(line):
    words = (re.sub(r"0x[0-9a-f]+|\d+", r"\\w+", re.escape(word)).replace("…", ".*") for word in line.split())
    return r"\s*".join(words)


def follow(case, page):
    """Runs a page's examples one after another, in a directory that looks like a built checkout."""
    for name, target in (("build", BUILD), ("samples", ROOT / "samples"), ("tests", ROOT / "tests")):
        Path(name).symlink_to(target)
    for name in recipes():
        if re.search(rf"\./{re.escape(name)}(?![\w.-])", page.read_text()):
            Path(name).symlink_to(program(name))
    for _, command, shown in examples(page):
        env = plugin_environment() if "trace-cmd report" in command else {}
        status = re.search(r"# exits with (\d+)$", command)
        done = run("bash", "-c", f"exec 2>&1; {command}", status=int(status[1]) if status else 0,
                   env={**env, "PATH": f"{BUILD}:{os.environ['PATH']}"})
        rest = done.stdout
        for line in shown.splitlines():
            found = re.search(pattern_of(line), rest)
            case.assertTrue(found, f"{command}\ndid not go on to print\n{line}\nin\n{done.stdout[-4000:]}")
            rest = rest[found.end():]


def add_tests(case_class, chosen):
    for page in chosen:
        setattr(case_class, f"test_{page.stem.replace('-', '_')}", lambda case, page=page: follow(case, page))
