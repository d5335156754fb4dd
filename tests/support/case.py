"""The base class of tests."""

import os
import tempfile
import unittest
from pathlib import Path

from .commands import start


class TestCase(unittest.TestCase):
    """Runs each test in an empty directory of its own, `self.dir`."""

    maxDiff = None

    def run(self, result=None):
        before = os.getcwd()
        with tempfile.TemporaryDirectory(prefix="linetrace-test.") as name:
            self.dir = Path(name)
            self.dir.chmod(0o755)
            os.chdir(name)
            try:
                return super().run(result)
            finally:
                os.chdir(before)

    def start(self, *argv, **options):
        """Starts a command in the background, and kills it if it outlives the test."""
        process = self.enterContext(start(*argv, **options))
        self.addCleanup(process.kill)
        return process
