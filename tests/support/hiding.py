"""Runs a command in a guest as on a machine that lacks some files."""

import shlex

from support import run


def without_debuginfo(*argv, hide="", **options):
    script = f"mount -t tmpfs tmpfs /usr/lib/debug; {hide} exec {shlex.join(map(str, argv))}"
    return run("unshare", "--mount", "sh", "-ec", script, **options)
