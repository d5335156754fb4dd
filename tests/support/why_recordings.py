"""Recording `why` in a guest, and replaying the recording on the host; see docs/why.md."""

import json
import shutil
import unittest

from .commands import linetrace, run, without
from .kernels import kernel, prepared
from .paths import LINETRACE


def record(recording, *arguments, debuginfo=True, **options):
    """In a guest: runs `why`, and keeps its recording. The other options are those of run()."""
    prefix = () if debuginfo else without("/usr/lib/debug")
    return run(*prefix, LINETRACE, "why", "--save", recording, *arguments, **options)


def analysis_options(arguments):
    """The options among `why`'s arguments that also apply to -i."""
    words, kept = iter(map(str, arguments)), []
    for word in words:
        if word in ("--format", "--errno", "--syscall"):
            kept += [word, next(words)]
        elif word in ("--branches", "--no-source"):
            kept.append(word)
        elif word in ("-L", "--pid", "--user"):
            next(words)
        elif word != "--rerun":
            break
    return kept


def replay(recording, *arguments, status=None):
    """On the host: the same `why` from its recording. Standard error is empty unless that is stale."""
    return linetrace("why", *kernel().options, "-i", recording, *analysis_options(arguments), status=status)


def forget_test_recordings():
    shutil.rmtree(prepared("why"), ignore_errors=True)
    prepared("why").mkdir()


def record_for_test(test, *arguments, **options):
    """Runs `why` in a test that is marked @replayed_on_host, and returns its output."""
    done = record(prepared("why") / f"{test.id()}.recording", *arguments, **options)
    (prepared("why") / f"{test.id()}.json").write_text(
        json.dumps({"arguments": list(map(str, arguments)), "status": done.returncode, "stdout": done.stdout}))
    return done.stdout


def check_replay(test_id):
    guest = json.loads((prepared("why") / f"{test_id}.json").read_text())
    host = replay(prepared("why") / f"{test_id}.recording", *guest["arguments"], status=guest["status"])
    check = unittest.TestCase()
    check.maxDiff = None
    check.assertEqual(host.stderr, "")
    # In the guest, what the command itself printed comes first.
    check.assertTrue(host.stdout)
    check.assertEqual(host.stdout, guest["stdout"][-len(host.stdout):])


def replayed_on_host(test):
    """After the guest has ended, the host must print the same from the test's recording."""
    test.afterwards = check_replay
    return test
