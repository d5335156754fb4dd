"""Runs Python test files for tests/run, on the host or in a guest, and reports in JSON Lines."""

import argparse
import functools
import importlib.util
import json
import os
import sys
import time
import traceback
import unittest
from pathlib import Path

from .kernels import kernel
from .paths import IN_GUEST
from .tracing import describe_change, tracing_state


def observe():
    return tracing_state() if IN_GUEST else set()


class Reporter(unittest.TestResult):
    """Sends one outcome a test, whatever its subtests and clean-ups did."""

    def __init__(self, channel):
        super().__init__()
        self.channel = channel
        self.running = None
        self.left_behind = False

    def send(self, **message):
        print(json.dumps(message), file=self.channel, flush=True)

    def startTest(self, test):
        self.running, self.problems, self.skip_reason = test, [], None
        self.send(name=test.id(), outcome="started")
        self.state, self.began = observe(), time.monotonic()

    def stopTest(self, test):
        if change := describe_change(self.state, observe()):
            self.problems.append(change)
            self.left_behind = True
        outcome = "failed" if self.problems else "skipped" if self.skip_reason else "passed"
        self.send(name=test.id(), outcome=outcome, seconds=time.monotonic() - self.began,
                  detail="\n".join(self.problems) or self.skip_reason or "")
        self.running = None

    def addError(self, test, err):
        detail = self._exc_info_to_string(err, test)
        if self.running:
            self.problems.append(detail if test is self.running else f"{test}\n{detail}")
        else:
            self.send(name=test.id(), outcome="failed", detail=detail)

    addFailure = addExpectedFailure = addError

    def addSubTest(self, test, subtest, err):
        if err:
            self.addError(subtest, err)

    def addSkip(self, test, reason):
        if self.running:
            self.skip_reason = reason
        else:
            self.send(name=test.id(), outcome="skipped", detail=reason)


def load(path):
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def is_due(test, everywhere):
    method = getattr(test, test.id().rpartition(".")[2], None)
    if hasattr(method, "applies") and not method.applies(kernel()):
        return False
    return everywhere or getattr(method, "usual_series", getattr(test, "usual_series", None)) in (None, os.environ.get("SERIES"))


def host_checks(tests):
    """A guest test's `afterwards` attribute is a function of its id, to be run on the host."""
    for test in tests:
        if check := getattr(getattr(test, test._testMethodName), "afterwards", None):
            case = unittest.FunctionTestCase(functools.wraps(check)(functools.partial(check, test.id())))
            case.id = lambda name=test.id(): f"{name} (on the host)"
            yield case


def run_file(path, options, reporter):
    module = load(path)
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{pattern}*" for pattern in options.k] or None
    tests = unittest.TestSuite(test for group in loader.loadTestsFromModule(module) for test in group
                               if is_due(test, options.everywhere))
    if options.prepare:
        if tests.countTestCases() and hasattr(module, "prepare"):
            module.prepare()
        return
    if options.afterwards:
        tests = unittest.TestSuite(host_checks(tests))
    before = observe()
    reporter.left_behind = False
    reporter._previousTestClass = None  # Or unittest tears the last file's class down again.
    tests.run(reporter)
    if not reporter.left_behind and (change := describe_change(before, observe())):
        reporter.send(name=f"{path.stem} fixtures", outcome="failed", detail=change)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("-k", action="append", default=[])
    parser.add_argument("--everywhere", action="store_true")
    parser.add_argument("--prepare", action="store_true")
    parser.add_argument("--afterwards", action="store_true")
    parser.add_argument("files", nargs="+", type=Path)
    options = parser.parse_args()

    # What a test prints must not end up among the results.
    reporter = Reporter(os.fdopen(os.dup(1), "w"))
    os.dup2(2, 1)
    for path in options.files:
        try:
            run_file(path, options, reporter)
        except Exception:
            reporter.send(name=path.stem, outcome="failed", detail=traceback.format_exc())
    reporter.send(name="", outcome="finished")


if __name__ == "__main__":
    main()
