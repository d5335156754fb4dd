"""The Debian package does the main job with the checkout gone."""

import shutil

from support import ROOT, TestCase, kernel, prepared, program, run, usually_on, without
from support.packaging import make_deb


def prepare():
    make_deb(prepared("deb"))


@usually_on("6.1")
class Package(TestCase):
    def dpkg(self, *args):
        # The machine's own database takes minutes to read under emulation.
        run("dpkg", "--admindir", self.dir / "dpkg", "--force-depends", *args)

    def test_records_prints_and_annotates_without_the_checkout(self):
        (self.dir / "dpkg/updates").mkdir(parents=True)
        self.dpkg("--install", *prepared("deb").glob("*.deb"))
        self.addCleanup(self.dpkg, "--purge", "linetrace")
        shutil.copy(program("failing"), ".")
        # The large files of the cache are the kernels' indexes.
        run("sh", "-ec", 'mkdir -m 700 cache cache/linetrace; '
                         'find "$XDG_CACHE_HOME/linetrace" -size +8M -exec cp -at cache/linetrace {} +')

        def installed(*command, **options):
            return run(*without(ROOT), *command, env={"XDG_CACHE_HOME": str(self.dir / "cache")},
                       **options).stdout

        installed("linetrace-cmd-record", "-L", "map_write", "./failing", "uidmap_overlap", status=1)
        test = "if (mappings_overlap(&new_map, &extent))"
        line = kernel().line_of("kernel/user_namespace.c", test)
        self.assertRegex(installed("trace-cmd", "report"),
                         rf"kernel/user_namespace.c:{line}:\d+ map_write: if \(mappings_overlap")
        self.assertIn(test, installed("linetrace", "annotate"))
