"""What the tests share. docs/testing.md is the manual."""

from .case import TestCase
from .commands import (linetrace, linetrace_json, plugin_environment, report, run, start,
                       wait_until, without)
from .kernels import kernel, prepared, usually_on
from .paths import BUILD, LINETRACE, ROOT
from .programs import compile_program, line_of, program, program_source
from .tracing import TRACEFS, tracing_state

__all__ = [
    "BUILD", "LINETRACE", "ROOT", "TRACEFS", "TestCase", "compile_program", "kernel", "line_of",
    "linetrace", "linetrace_json", "plugin_environment", "prepared", "program", "program_source",
    "report", "run", "start", "tracing_state", "usually_on", "wait_until", "without",
]
