"""Machine code for tests: cross compilers, and the tools of tests/cross/."""

import fcntl
import functools
import os
import re

from .commands import run
from .paths import BUILD, IN_GUEST, ROOT

TRIPLETS = {"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu", "s390x": "s390x-linux-gnu"}


@functools.cache
def tool(name):
    """The path of a program that mk/cross.mk builds."""
    if not IN_GUEST:
        with open(BUILD / ".tools.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            run("make", "-s", f"BUILD={os.path.relpath(BUILD, ROOT)}", "code-tools", cwd=ROOT)
    return BUILD / "tests/cross" / name


def address_of(path, name):
    return int(re.search(rf"^(\w+) \w {re.escape(name)}$", run("nm", path).stdout, re.M)[1], 16)


def stated_counts(source):
    """Maps each line with a comment `/* runs N */` to N."""
    lines = enumerate(source.read_text().splitlines(), 1)
    return {number: int(found[1]) for number, text in lines if (found := re.search(r"/\* runs (\d+)", text))}
