"""Programs to trace. Those in tests/programs/ are built on the host: a guest compiles too slowly."""

import fcntl
import functools
import re
import shlex
from pathlib import Path

from .commands import run
from .paths import BUILD, IN_GUEST, ROOT

SOURCES = ROOT / "tests/programs"
OUTPUT = BUILD / "tests/programs"
COMPILERS = {".c": "gcc", ".S": "gcc", ".cc": "g++", ".cpp": "g++", ".rs": "rustc",
             ".go": "go"}
BUILD_SECONDS = 600  # Go compiles its runtime the first time
BUILD_LINE = re.compile(r"^[ /*]*build ([\w.+-]+): (\S+)(.*?)(?:\*/)?$", re.MULTILINE)


@functools.cache
def recipes():
    """Maps the name of each program to its source, compiler and flags."""
    found = {}
    for source in sorted(SOURCES.iterdir()):
        if source.suffix in COMPILERS:
            default = [(source.stem, COMPILERS[source.suffix], "-O2 -g")]
            for name, compiler, flags in BUILD_LINE.findall(source.read_text()) or default:
                found[name] = source, compiler, flags
    return found


def build(name):
    source, compiler, flags = recipes()[name]
    libraries = [f"lib{word}.so" for word in re.findall(r"(?<!\S)-l(\S+)", flags)]
    inputs = [source, *SOURCES.glob("*.h"), *(build(n) for n in libraries if n in recipes())]
    output = OUTPUT / name
    if not output.exists() or any(i.stat().st_mtime > output.stat().st_mtime for i in inputs):
        files = f"-o {name} {shlex.quote(str(source))}"
        # Go takes no flag after a file, and a linker no library before one.
        words = f"{flags} {files}" if compiler == "go" else f"{files} {flags}"
        run("sh", "-c", f"{compiler} {words}", cwd=OUTPUT, timeout=BUILD_SECONDS)
    return output


def program(name):
    """The path of a program that a source file in tests/programs/ describes."""
    if IN_GUEST:
        return OUTPUT / name
    OUTPUT.mkdir(parents=True, exist_ok=True)
    with open(OUTPUT / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return build(name)


def program_source(name):
    return recipes()[name][0]


def compile_program(source, *flags, compiler="gcc", name="program"):
    """Builds ./NAME from a Path, or from text that is saved as ./NAME.c or ./NAME.cc."""
    if isinstance(source, str):
        text, source = source, Path(name + (".cc" if "++" in compiler else ".c"))
        source.write_text(text)
    run(compiler, "-g", "-o", name, source, *(flags or ["-O2"]))
    return Path(name).resolve()


def line_of(path, text, after=""):
    """The number of the first line that holds `text`, from the first place that holds `after`."""
    content = Path(path).read_bytes()
    return content.count(b"\n", 0, content.index(text.encode(), content.index(after.encode()))) + 1
