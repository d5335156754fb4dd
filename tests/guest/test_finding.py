"""What the finder names really fires: programs, libraries, modules, and kernels without DWARF."""

import contextlib
import os
import shutil
from pathlib import Path

from support import (TestCase, kernel, linetrace, linetrace_json, prepared, program, report, run,
                     usually_on, wait_until)
from support.rearranged import build, marked_lines

C_SAMPLE = ("gcc-static", "gcc-fixed", "gcc-lto", "gcc-gc", "gcc-cet", "gcc-split", "gcc-dwz-shared",
            "gcc-debuglink", "clang-thin-lto", "clang-gc-lld", "clang-compressed")
RUNS = {"twin of main": 3, "twin of other": 1, "only_inlined": 4, "in_header": 4, "cloned": 3,
        "cold part": 1}


def prepare():
    for name in (*C_SAMPLE, "g++"):
        build(name, prepared(name))
    linetrace("list", "-x", "libc", "--functions", "getenv")
    linetrace("list", *kernel().options, "--kmod", "tun", "--functions")
    run("objcopy", "--only-keep-debug", kernel().module_debuginfo / "kernel/drivers/net/tun.ko",
        prepared("tun.ko.debug"))


def specs(*names):
    return [word for name in names for word in ("-L", name)]


def counts(coverage):
    return {mark: line["count"] for mark, line in marked_lines(coverage).items()}


def ran(coverage, path):
    return {line["line"] for file in coverage["files"] if file["path"] == path
            for line in file["lines"] if line["state"] == "hit"}


@contextlib.contextmanager
def covered(directory):
    """Puts an empty directory over another for a while."""
    run("mount", "-t", "tmpfs", "none", directory)
    try:
        yield Path(directory)
    finally:
        run("umount", directory)


@usually_on("6.1")
class Programs(TestCase):
    def test_every_copy_fires_once_for_each_time_it_runs(self):
        programs = [prepared(name) / "program" for name in C_SAMPLE]
        names = specs("twin", "only_inlined", "in_header", "cloned", "with_cold_part")
        done = linetrace("record", *(word for path in programs for word in ("-x", path, *names)),
                         "sh", "-c", 'for each; do "$each"; done', "sh", *programs)
        self.assertEqual(done.stdout.split().count("209"), len(programs))
        files = linetrace_json("annotate")["files"]
        for name in C_SAMPLE:
            found = counts({"files": [{**file, "path": file["path"].removeprefix(f"{name}/")} for file in files]})
            self.assertEqual({mark: found[mark] for mark in RUNS}, RUNS, name)

    def test_one_trace_holds_kernel_library_and_cxx_lines(self):
        cxx = prepared("g++") / "program"
        linetrace("record", "-L", "map_write", "-x", cxx, *specs("shapes::grow(int)", "Box::~Box"),
                  "-x", "libc", *specs("unshare", "strlen:0"), "-F", "-c",
                  "sh", "-c", f"{cxx}; {program('failing')} uidmap_overlap; true")
        coverage = linetrace_json("annotate")
        self.assertEqual(counts(coverage), {"grow int": 1, "destructor": 2})
        self.assertIn(kernel().line_of("kernel/user_namespace.c", "if (mappings_overlap("),
                      ran(coverage, "kernel/user_namespace.c"))
        self.assertTrue(ran(coverage, "sysdeps/unix/syscall-template.S"))
        self.assertTrue(any(ran(coverage, file["path"]) for file in coverage["files"]
                            if "multiarch/strlen-" in file["path"]))

    def test_a_program_in_another_mount_namespace(self):
        # The same path holds another program outside, and inside an absolute link leads to it.
        inside = self.dir / "inside"
        inside.mkdir()
        shutil.copy("/bin/true", inside / "program")
        holder = self.start("unshare", "--mount", "sh", "-ec", f"""
            mount -t tmpfs none {inside}; cd {inside}
            cp {prepared('gcc-debuglink')}/program* .; ln -s {inside}/program link; exec sleep 600""")
        link = f"/proc/{holder.pid}/root{inside}/link"
        wait_until(lambda: os.path.islink(link))
        linetrace("record", "-x", link, "-L", "cloned",
                  "nsenter", "--mount", "--target", holder.pid, inside / "link")
        self.assertEqual(counts(linetrace_json("annotate")), {"cloned": 3})


@usually_on("newest")
class Modules(TestCase):
    def test_a_module_is_found_by_its_function_once_it_is_loaded(self):
        run("modprobe", "-r", "tun")
        for spec in ("tun_chr_open", "drivers/net/tun.c"):
            self.assertIn("module tun, which is not loaded\n  load it with: modprobe tun",
                          linetrace("probes", "-L", spec, status=125).stderr)
        run("modprobe", "tun")
        self.addCleanup(run, "modprobe", "-r", "tun")

        inlined = linetrace_json("list", "--kmod", "tun", "--functions", "tun_set_iff")
        self.assertTrue(inlined["functions"][0]["inlined_only"])
        opening = kernel().line_of("drivers/net/tun.c", "tfile->flags = 0", "static int tun_chr_open")
        linetrace("record", *specs("tun_set_iff", f"tun.c:{opening}"),
                  "sh", "-c", "ip tuntap add t0 mode tun && ip tuntap del t0 mode tun")
        lines = ran(linetrace_json("annotate"), "drivers/net/tun.c")
        self.assertIn(opening, lines)
        self.assertIn(kernel().line_of("drivers/net/tun.c", "alloc_netdev_mqs(", "static int tun_set_iff"),
                      lines)


@usually_on("newest")
class Debuginfo(TestCase):
    def test_the_paths_of_other_distributions(self):
        expected = linetrace("probes", "-L", "map_write").stdout
        release = kernel().release
        with covered("/usr/lib/debug") as debug:
            for path in (f"lib/modules/{release}/vmlinux", f"usr/lib/modules/{release}/vmlinux.debug"):
                (debug / path).parent.mkdir(parents=True)
                (debug / path).symlink_to(kernel().vmlinux)
                self.assertEqual(probe_places(linetrace("probes", "-L", "map_write").stdout),
                                 probe_places(expected))
                (debug / path).unlink()

    def test_source_comes_from_the_distribution_s_tarball(self):
        with covered("/usr/src") as sources:
            run("tar", "-cJf", sources / kernel().tarball.name, "-C", kernel().source.parent,
                f"{kernel().source.name}/kernel/user_namespace.c")
            listing = linetrace("list", "-L", "map_write")
        self.assertIn("if (mappings_overlap(", listing.stdout)

    def test_a_module_s_dwarf_in_a_file_without_code(self):
        expected = linetrace("probes", "--kmod", "tun", "-L", "tun_chr_open").stdout
        with covered("/usr/lib/debug") as debug:
            directory = debug / f"lib/modules/{kernel().release}/kernel/drivers/net"
            directory.mkdir(parents=True)
            (directory / "tun.ko.debug").symlink_to(prepared("tun.ko.debug"))
            found = linetrace("probes", "--vmlinux", kernel().vmlinux, "--kmod", "tun", "-L", "tun_chr_open")
        self.assertEqual(probe_places(found.stdout), probe_places(expected))

    def test_without_it_entries_and_returns_still_fire(self):
        with covered("/usr/lib/debug") as debug:
            (debug / "boot").mkdir()
            (debug / f"boot/vmlinux-{kernel().release}").symlink_to(program("failing"))
            message = linetrace("list", "-L", "map_write:3", status=125).stderr
            self.assertIn("is from another build", message)
            self.assertIn(f"apt install linux-image-{kernel().release}-dbg", message)
            linetrace("record", *specs("proc_uid_map_write:0", "proc_uid_map_write%return"),
                      program("failing"), "uidmap_overlap", status=1)
        self.assertEqual(report().count("proc_uid_map_write"), 2)


def probe_places(definitions):
    return [definition.split()[1] for definition in definitions.splitlines()]


@usually_on("6.1")
class Cache(TestCase):
    def test_another_user_s_entry_is_not_read(self):
        def names():
            return linetrace("list", "-x", "libc", "--functions", "getenv", env={"XDG_CACHE_HOME": str(self.dir)}).stdout

        expected = names()
        [entry] = (self.dir / "linetrace").iterdir()
        os.chown(entry, 1, 1)
        self.assertEqual((names(), entry.stat().st_uid), (expected, 0))
