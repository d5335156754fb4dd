"""Probes on a module that has yet to load see its init function, and land in no other build."""

import re
import shutil

from support import TestCase, kernel, linetrace, linetrace_json, prepared, run, usually_on

DRIVER = "drivers/net/dummy.c"


def prepare():
    """Two builds of a module from outside the tree, with the same code and different build ids."""
    run("objcopy", "--remove-section=.BTF", next(kernel().module_debuginfo.rglob("dummy.ko")), prepared("mine.ko"))
    image = prepared("mine.ko").read_bytes().replace(b"intree=Y", b"intree_Y")
    build_id = bytes.fromhex(re.search(r"Build ID: (\w+)", run("readelf", "-n", prepared("mine.ko")).stdout)[1])
    prepared("mine.ko").write_bytes(image)
    prepared("other.ko").write_bytes(image.replace(build_id, build_id[::-1]))


def calls(report, name):
    [function] = [function for file in report["files"] for function in file["functions"] if function["name"] == name]
    return function["state"], function["count"]


class ModuleLoad(TestCase):
    def setUp(self):
        super().setUp()
        for name in "mine.ko", "other.ko":
            shutil.copy(prepared(name), name)
        self.addCleanup(run, "rmmod", "dummy", status=None)

    def cover(self, script, *options):
        return linetrace_json("cover", "--kmod", "./mine.ko", *options, "--", "sh", "-ec", script)

    def test_covers_all_of_an_installed_module_with_its_init(self):
        report = linetrace_json("cover", "--kmod", "dummy", "--", "modprobe", "dummy", "numdummies=2")
        self.assertEqual([file["path"] for file in report["files"]], [DRIVER])
        self.assertEqual(calls(report, "dummy_init_module"), ("hit", 1))
        self.assertEqual(calls(report, "dummy_setup"), ("hit", 2))
        self.assertEqual(calls(report, "dummy_change_carrier"), ("missed", 0))

    def test_adds_up_the_loads_of_its_build_and_keeps_out_of_another(self):
        report = self.cover("for file in mine other mine; do insmod $file.ko numdummies=2; rmmod dummy; done;"
                            "cp other.ko mine.ko; insmod mine.ko numdummies=2",
                            "-L", "dummy_setup", "-L", "dummy_change_carrier")
        self.assertEqual(calls(report, "dummy_setup"), ("hit", 4))
        self.assertEqual(calls(report, "dummy_change_carrier"), ("unsure", 0))
        self.assertIn("another build", " ".join(report["notes"]))

    @usually_on("6.1")
    def test_a_recording_of_a_loaded_build_keeps_out_of_the_next(self):
        run("insmod", "mine.ko", "numdummies=0")
        done = linetrace("record", "--kmod", "./mine.ko", "-L", "dummy_setup", "--", "sh", "-ec",
                         "ip link add name d0 type dummy; rmmod dummy; busybox insmod other.ko numdummies=3")
        self.assertEqual(calls(linetrace_json("annotate"), "dummy_setup"), ("hit", 1))
        self.assertIn("another build", done.stderr)
