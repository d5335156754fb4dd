"""The kernels that tests/vm/fetch-kernels unpacks."""

import os
from pathlib import Path

from .paths import BUILD
from .programs import line_of

SERIES = ("6.1", "newest")  # what `make test` runs on
ALL_SERIES = (*SERIES, "5.10", "6.12", "rt")
LAB = Path(os.environ.get("LINETRACE_LAB")
           or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "linetrace-lab"))


class Kernel:
    def __init__(self, series):
        self.series = series
        self.release = (LAB / series / "done").read_text().strip()
        self.root = LAB / series / "root"
        self.vmlinux = (LAB / series / "vmlinux").resolve()
        self.source = (LAB / series / "src").resolve()
        self.tarball = self.root / f"usr/src/{self.source.name}.tar.xz"
        self.module_debuginfo = self.root / "usr/lib/debug/lib/modules" / self.release
        self.options = ("--vmlinux", self.vmlinux, "--source", self.source)

    @property
    def pipe_read(self):
        """The name of the function that reads an anonymous pipe."""
        return "anon_pipe_read" if "anon_pipe_read(" in (self.source / "fs/pipe.c").read_text() else "pipe_read"

    def has(self, option):
        """Whether it was built with CONFIG_`option`."""
        config, *_ = (*self.root.glob(f"boot/config-{self.release}"), self.root / f"lib/modules/{self.release}/config")
        return f"\nCONFIG_{option}=y\n" in config.read_text()

    def line_of(self, path, text, after=""):
        return line_of(self.source / path, text, after)


def kernel(series=None):
    """The kernel under test, or that of another series."""
    return Kernel(series or os.environ.get("SERIES", SERIES[0]))


def prepared(name):
    """The path of a file that a guest test's prepare() makes on the host."""
    directory = BUILD / "tests/prepared" / kernel().series
    directory.mkdir(parents=True, exist_ok=True)
    return directory / name


def only_if(applies):
    """For a guest test of something that not every kernel has. `applies` takes the kernel."""
    def mark(test):
        test.applies = applies
        return test
    return mark


def usually_on(series):
    """Gives a guest test, or a class of them, to one kernel, unless `tests/run --everywhere` is used."""
    assert series in SERIES, f"`make test` would never run it: choose from {SERIES}"

    def mark(case_class):
        case_class.usual_series = series
        return case_class
    return mark
