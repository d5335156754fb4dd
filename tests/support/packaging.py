"""Installing the build under test."""

import os

from .commands import run
from .paths import BUILD, ROOT


def make(*args, **options):
    return run("make", "-s", "-C", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", *args,
               env={"MAKEFLAGS": ""}, **options)


def make_deb(directory):
    directory.mkdir(exist_ok=True)
    for old in directory.glob("*.deb"):
        old.unlink()
    make("deb", f"debdir={directory}")
    [package] = directory.glob("linetrace_*.deb")
    return package
