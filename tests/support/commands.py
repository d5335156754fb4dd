"""Running linetrace, trace-cmd and other commands."""

import functools
import json
import os
import re
import shlex
import subprocess
import time

from .paths import BUILD, LINETRACE
from .report_consistency import contradictions, is_report

SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|: runtime error: |-CRITICAL \*\*")


def start(*argv, env=None, **options):
    """A Popen with text pipes for its output. `env` adds to the environment."""
    defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
                "encoding": "utf-8", "errors": "surrogateescape"}
    return subprocess.Popen([str(word) for word in argv], env={**os.environ, **(env or {})},
                            **{**defaults, **options})


def run(*argv, status=0, input=None, timeout=300, **options):
    """Runs a command to its end, and fails unless it exits with `status` (None for any)."""
    if input is not None:
        options["stdin"] = subprocess.PIPE
    with start(*argv, **options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout)
        finally:
            process.kill()
    if status not in (None, process.returncode) or SANITIZER_REPORT.search(stderr or ""):
        raise AssertionError(f"{shlex.join(process.args)}\nexited {process.returncode}, expected "
                             f"{status}\n{(stdout or '')[-2000:]}\n{(stderr or '')[-6000:]}")
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def linetrace(*args, **options):
    """Runs the linetrace under test; the options are those of run()."""
    return run(LINETRACE, *args, **options)


def linetrace_json(subcommand, *args, **options):
    """What `linetrace SUBCOMMAND --format json ARGS` prints, parsed. A report must agree with itself."""
    document = json.loads(linetrace(subcommand, "--format", "json", *args, **options).stdout)
    if is_report(document) and (found := list(contradictions(document))):
        raise AssertionError("the report contradicts itself:\n" + "\n".join(found))
    return document


@functools.cache
def plugin_environment():
    """The variables that make a program load the plugin under test."""
    plugin = BUILD / "plugin_linetrace.so"
    env = {"TRACEEVENT_PLUGIN_DIR": str(BUILD)}
    if b"libasan.so" in plugin.read_bytes():
        # The sanitizer has to be loaded first, and trace-cmd's leaks are not ours.
        env["LD_PRELOAD"] = run("gcc", "-print-file-name=libasan.so").stdout.strip()
        env["ASAN_OPTIONS"] = "detect_leaks=0"
    return env


def report(trace="trace.dat", *args, env=None, **options):
    """What stock `trace-cmd report ARGS` prints for a trace, with our plugin."""
    env = {**plugin_environment(), **(env or {})}
    return run("trace-cmd", "report", *args, "-i", trace, env=env, **options).stdout


def wait_until(condition, timeout=120):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still false after {timeout} s")
        time.sleep(0.05)
    return value


def without(*directories):
    """A prefix for a command that must see these directories as empty. Needs root."""
    mounts = "".join(f"mount -t tmpfs hidden {shlex.quote(str(d))}; " for d in directories)
    return "unshare", "--mount", "sh", "-ec", mounts + 'exec "$@"', "sh"
