"""Programs and files from other releases of Debian, which the lab holds unpacked."""

import unittest

from .kernels import LAB


def from_suite(suite, path):
    """A file of a package that mk/packages.txt lists as SUITE/PACKAGE."""
    file = LAB / "packages" / suite / path
    if not file.exists():
        raise unittest.SkipTest(f"{file} is missing: run mk/prepare test")
    return file
