"""make install, make deb, the man page and completion."""

import os
import re
import shutil
import unittest
from pathlib import Path

from support import BUILD, ROOT, TestCase, compile_program, linetrace, run
from support.packaging import make, make_deb

BASH_COMPLETION = Path("/usr/share/bash-completion/bash_completion")
MANUAL = ROOT / "docs/man/linetrace.1"


def files_under(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if not path.is_dir())


def subcommands():
    return re.findall(r"^  (\w+)  ", linetrace("--help").stdout, re.MULTILINE)


class Install(TestCase):
    def test_everything_lands_under_destdir_and_prefix_and_uninstall_removes_it(self):
        stage = self.dir / "staging area"
        told = make("install", f"DESTDIR={stage}", "prefix=/opt/lt").stdout
        self.assertEqual(files_under(stage), [f"opt/lt/{name}" for name in (
            "bin/linetrace", "bin/linetrace-cmd-record", "lib/traceevent/plugins/plugin_linetrace.so",
            "share/bash-completion/completions/linetrace",
            "share/bash-completion/completions/linetrace-cmd-record",
            "share/man/man1/linetrace-cmd-record.1", "share/man/man1/linetrace.1")])
        self.assertIn("TRACEEVENT_PLUGIN_DIR=/opt/lt/lib/traceevent/plugins", told)
        self.assertEqual(run(stage / "opt/lt/bin/linetrace-cmd-record", "--help").stdout,
                         linetrace("record", "--help").stdout)
        make("uninstall", f"DESTDIR={stage}", "prefix=/opt/lt")
        self.assertEqual(files_under(stage), [])

    def test_by_default_the_plugin_goes_where_libtraceevent_looks(self):
        make("install", f"DESTDIR={self.dir}")
        [plugin] = self.dir.rglob("plugin_linetrace.so")
        libdir = run("pkg-config", "--variable=libdir", "libtraceevent").stdout.strip()
        self.assertIn(f"/{plugin.parent.relative_to(self.dir)}\0".encode(),
                      Path(libdir, "libtraceevent.so").read_bytes())

    @unittest.skipUnless(shutil.which("lintian"), "lintian is not installed")
    def test_the_package_passes_lintian(self):
        package = make_deb(self.dir / "out")
        run("lintian", "--fail-on", "error", package)
        self.assertRegex(run("dpkg-deb", "--field", package, "Depends").stdout, "libdw1.*trace-cmd")


class Manual(TestCase):
    def test_names_every_subcommand_and_option(self):
        text = MANUAL.read_text().replace("\\-", "-")
        self.assertIn("record", subcommands())
        for name in subcommands():
            self.assertIn(f".SS {name}\n", text)
            usage = linetrace(name, "--help").stdout.partition("usage:")[2]
            options = set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", usage))
            self.assertEqual([option for option in options if option not in text], [], name)

    @unittest.skipUnless(shutil.which("man"), "man is not installed")
    def test_formats_without_warnings(self):
        for page in MANUAL.parent.iterdir():
            self.assertEqual(run("man", "--warnings", "-l", page).stderr, "")


@unittest.skipUnless(BASH_COMPLETION.exists(), "bash-completion is not installed")
class Completion(TestCase):
    def complete(self, *words):
        script = f"""
            . {BASH_COMPLETION}; . "$0"
            COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMP_LINE="$*" COMP_POINT=${{#COMP_LINE}}
            _linetrace; printf '%s\\n' "${{COMPREPLY[@]}}"
        """
        return sorted(run("bash", "-c", script, ROOT / "packaging/completion.bash", *words,
                          env={"PATH": f"{BUILD}:{os.environ['PATH']}"}).stdout.split())

    def test_offers_subcommands_options_and_formats(self):
        self.assertEqual(self.complete("linetrace", "cl"), ["clean"])
        self.assertEqual(self.complete("linetrace", "annotate", "--fa"), ["--fail-under", "--fail-under-branches"])
        self.assertEqual(self.complete("linetrace-cmd-record", "--vm"), ["--vmlinux"])
        self.assertEqual(self.complete("linetrace", "annotate", "--format", "h"), ["html"])

    def test_offers_the_functions_of_the_program_named_last(self):
        compile_program("void parse_head(void) {}\nvoid parse_body(void) {}\nint main(void) {}\n")
        self.assertEqual(
            self.complete("linetrace", "record", "-x", "libc", "-L", "fopen", "-x", "./program", "-L", "pars"),
            ["parse_body", "parse_head"])
