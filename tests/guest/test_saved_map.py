"""A saved map is checked before it is installed, against the kernel's memory if need be."""

from cross.compare import decode, routines_of
from support import LINETRACE, TRACEFS, TestCase, kernel, linetrace, prepared, run, usually_on
from support.code import tool
from support.hiding import without_debuginfo


def prepare():
    linetrace("probes", *kernel().options, "-L", kernel().pipe_read, "-o", prepared("pipe_read.map"))
    linetrace("probes", *kernel().options, "-L", f"{kernel().pipe_read}%return", "-o", prepared("return.map"))
    routines = decode(kernel().vmlinux, "kernel", routines_of(kernel().vmlinux)[12000:13000])
    locked = next(at for _, refused, code, _ in routines for at in code
                  if not refused and "prefix" in at.hazard and at.kind == "plain")
    for name, source, change in (("locked", "pipe_read", f"address={locked.address}"),
                                 ("inside", "return", "shift=5")):
        run(tool("tamper_map"), prepared(f"{source}.map"), prepared(f"{name}.map"), change)


@usually_on("6.1")
class SavedMap(TestCase):
    def test_a_harmful_site_never_reaches_the_kernel(self):
        install = ("probes", "--map", prepared("locked.map"), "--install")
        self.assertIn("prefix that probes mishandle", linetrace(*install, status=125).stderr)
        self.assertIn("prefix that probes mishandle", without_debuginfo(LINETRACE, *install, status=125).stderr)

    def test_memory_shows_that_a_return_site_is_not_an_entry(self):
        done = without_debuginfo(tool("verify_map"), prepared("inside.map"), status=125)
        self.assertIn("not at the entry", done.stderr)

    def test_a_sound_map_passes_while_another_run_has_probes_in_the_function(self):
        linetrace("probes", "--map", prepared("pipe_read.map"), "--install")
        self.addCleanup(linetrace, "clean")
        (TRACEFS / "events/linetrace/line/enable").write_text("1")
        self.assertEqual(without_debuginfo(tool("verify_map"), prepared("pipe_read.map")).stderr, "")

    def test_code_that_cannot_be_read_gets_a_notice(self):
        done = without_debuginfo(tool("verify_map"), prepared("pipe_read.map"),
                                 hide="mount --bind /dev/null /proc/kcore;")
        self.assertIn("not checked against the code", done.stderr)
