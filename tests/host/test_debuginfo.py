"""Finding programs and their debuginfo, refusing bad files, and the cache of the name index."""

import os
import random
import re
import shutil
import socket
import urllib.request
from pathlib import Path

from support import TestCase, compile_program, linetrace, linetrace_json, run, wait_until
from support.code import tool
from support.rearranged import build, traceable


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def split_off(program, debug):
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug)
    run("strip", program)


def failure(*args, **options):
    return linetrace("list", *args, status=125, **options).stderr


class Programs(TestCase):
    def test_a_program_is_found_on_path_and_through_links(self):
        program = build("gcc")
        Path("bin").mkdir()
        Path("bin/tool").symlink_to(program)
        found = linetrace("probes", "-x", "tool", "-L", "twin", env={"PATH": f"{self.dir}/bin"})
        self.assertIn(f" {program}:0x", found.stdout)

    def test_a_library_is_found_by_its_short_name(self):
        library = build("library").rename("library/libwork.so.1.2")
        Path("library/libwork.so").write_text("INPUT(libwork.so.1.2)\n")
        env = {"LD_LIBRARY_PATH": str(self.dir / "library")}
        for name in ("libwork", "libwork.so.1", library.name):
            with self.subTest(name=name):
                self.assertEqual(traceable(name, "aliased", env=env), {"real_work"})
        self.assertIn("no program or library 'libwor'", failure("-x", "libwor", "-L", "f", env=env))

    def test_a_name_that_fits_several_libraries_is_refused(self):
        library = build("library")
        names = ["libwork-2.40-arm64.so", "libwork-2.40-system.so", "libwork.so.1"]
        for name in names:
            Path(name).write_bytes(library.read_bytes())
        Path("libwork.so").symlink_to(names[2])
        env = {"LD_LIBRARY_PATH": str(self.dir)}
        self.assertRegex(failure("-x", "libwork", "-L", "aliased", env=env),
                         "(?s)matches 3 libraries.*" + ".*".join(names))
        self.assertEqual(traceable("libwork-2.40-system", "aliased", env=env), {"real_work"})

    def test_a_path_under_a_process_root_stays_there(self):
        program = build("gcc")
        Path("link").symlink_to(program)
        root = f"/proc/{os.getpid()}/root"
        found = linetrace("probes", "-x", f"{root}{self.dir}/gcc/../link", "-L", "twin")
        self.assertIn(f" {root}{program}:0x", found.stdout)

    def test_debian_s_libc(self):
        report = linetrace_json("list", "-x", "libc", "-L", "malloc", "-L", "getenv", "-L", "strlen")
        paths = {file["path"] for file in report["files"]}
        self.assertLessEqual({"malloc/malloc.c", "stdlib/getenv.c",
                              "sysdeps/x86_64/multiarch/strlen-avx2.S"}, paths)
        self.assertNotIn("sysdeps/x86_64/multiarch/strlen.c", paths)

    def test_debian_s_python(self):
        report = linetrace_json("list", "-x", "/usr/bin/python3", "-L", "list_sort_impl")
        self.assertEqual([file["path"] for file in report["files"]], ["Objects/listobject.c"])
        self.assertGreater(len(report["files"][0]["lines"]), 80)

    def test_missing_debuginfo_names_the_package(self):
        self.assertIn("apt install coreutils-dbgsym", failure("-x", "/bin/ls", "-L", "ls.c"))


class SeparateFiles(TestCase):
    def test_a_build_id_directory(self):
        program = build("gcc")
        name = build_id(program)
        split_off(program, self.dir / f"debug/.build-id/{name[:2]}/{name[2:]}.debug")
        self.assertIn("no debuginfo", failure("-x", program, "-L", "cloned"))
        env = {"LINETRACE_DEBUG_PATH": f"/nowhere:{self.dir}/debug"}
        self.assertEqual(traceable(program, "cloned", env=env), {"cloned"})

    def test_every_place_of_a_debuglink(self):
        program = build("gcc-debuglink")
        debug = program.with_suffix(".dbg")
        for directory in ("gcc-debuglink/.debug", f"debug{program.parent}"):
            Path(directory).mkdir(parents=True)
            debug = debug.rename(Path(directory, debug.name))
            self.assertEqual(traceable(program, "cloned", env={"LINETRACE_DEBUG_PATH": "debug"}),
                             {"cloned"})

    def test_debuginfo_of_another_build_is_refused(self):
        other = build("gcc-O0")
        for name in ("gcc-debuglink", "gcc-no-build-id"):
            with self.subTest(build=name):
                program = build(name)
                run("objcopy", "--only-keep-debug", other, program.with_suffix(".dbg"))
                self.assertIn("program.dbg is from another build",
                              failure("-x", program, "-L", "cloned"))

    def test_a_missing_part_is_named(self):
        program = build("gcc-dwz-shared")
        (program.parent / "common.debug").unlink()
        self.assertIn("needs common.debug", failure("-x", program, "-L", "only_inlined"))
        program = build("gcc-split")
        (program.parent / "program-other.dwo").unlink()
        self.assertIn("program-other.dwo", linetrace("list", "-x", program, "-L", "in_header").stderr)

    def test_debuginfod_gives_debuginfo_and_source(self):
        program = build("gcc")
        shutil.copy(program, "stripped")
        run("strip", "stripped")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        url = f"http://127.0.0.1:{port}"
        self.start("debuginfod", "-p", port, "-d", "index.sqlite", "-F", program.parent)
        wait_until(lambda: answers(f"{url}/buildid/{build_id(program)}/debuginfo"))
        env = {"DEBUGINFOD_URLS": url, "DEBUGINFOD_CACHE_PATH": str(self.dir / "fetched"),
               "no_proxy": "*"}
        self.assertEqual(traceable("./stripped", "cloned", env=env), {"cloned"})

        # The server reads the source where it was compiled, so that copy is made too new to use.
        source = program.parent / "src/other.c"
        run("debuginfod-find", "source", build_id(program), source, env=env)
        source.write_text("")
        listing = linetrace("list", "-x", "./stripped", "-L", "other_entry", env=env)
        self.assertIn("/* other_entry */", listing.stdout)
        self.assertEqual(listing.stderr, "")

        # A machine that is given a map downloads nothing to check it.
        linetrace("probes", "-x", "./stripped", "-L", "cloned", "-o", "saved.map", env=env)
        shutil.rmtree("fetched")
        run(tool("verify_map"), "saved.map", env=env)
        self.assertFalse(Path("fetched").exists())


def answers(url):
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()
    except OSError:
        return None


class Kernels(TestCase):
    """Small programs that are laid out as kernels and modules are."""

    def setUp(self):
        self.tree = self.dir / "kernel/linux"
        for path, text in (
                ("include/linux/a.h", "extern volatile int v;\nstatic inline void f(void) { v++; }\n"),
                ("fs/pipe.c", "#include <linux/a.h>\nvolatile int v;\nvoid _text(void) {}\n"
                              "void pipe_write(void)\n{\n\tf();\n}\n")):
            (self.tree / path).parent.mkdir(parents=True)
            (self.tree / path).write_text(text)

    def compile(self, output, *flags, top=None, cwd=None, compiler="gcc"):
        top = top or self.tree
        run(compiler, "-g", "-O1", "-nostdlib", f"-I{top}/include", f"{top}/fs/pipe.c",
            *(flags or ("-static", "-e_text")), "-o", self.dir / output, cwd=cwd)

    def places(self, *options):
        found = linetrace_json("list", *options, "--functions", "[fp]*")["functions"]
        return [(row["path"], row["line"]) for row in found]

    def test_paths_start_at_the_top_of_the_tree_wherever_it_was_built(self):
        (self.tree / "out").mkdir()
        for top, cwd in ((".", self.tree), ("..", self.tree / "out"), (self.tree, self.dir)):
            with self.subTest(top=top):
                self.compile("vmlinux", top=top, cwd=cwd)
                self.assertEqual(self.places("--vmlinux", "vmlinux"),
                                 [("include/linux/a.h", 2), ("fs/pipe.c", 4)])
                self.assertIn("no code from kernel/", failure("--vmlinux", "vmlinux", "-L", "kernel/"))

    def test_a_debug_file_without_code_is_paired_with_the_compressed_kernel(self):
        self.compile("vmlinux")
        split_off(Path("vmlinux"), Path("vmlinux.debug"))
        run("xz", "vmlinux")
        self.assertIn("f();", linetrace("list", "--vmlinux", "vmlinux.debug", "-L", "pipe_write").stdout)
        os.unlink("vmlinux.xz")
        self.assertIn("has no code", failure("--vmlinux", "vmlinux.debug", "-L", "pipe_write"))

    def test_modules_of_either_byte_order_are_relocated(self):
        for target in ("x86_64", "aarch64", "s390x"):
            with self.subTest(target=target):
                self.compile("a.ko", f"--target={target}-linux-gnu", "-c", compiler="clang")
                self.assertEqual(self.places("--kmod", "a.ko"),
                                 [("include/linux/a.h", 2), ("fs/pipe.c", 4)])

    def test_a_module_from_outside_the_tree_has_short_paths(self):
        Path("mine").mkdir()
        shutil.copy(self.tree / "fs/pipe.c", "mine/mine.c")
        run("gcc", "-g", "-O1", "-c", "-Iinclude", self.dir / "mine/mine.c", "-o",
            self.dir / "mine.ko", cwd=self.tree)
        self.assertEqual(self.places("--kmod", "mine.ko"), [("include/linux/a.h", 2), ("mine.c", 4)])
        self.assertIn("f();", linetrace("list", "--kmod", "mine.ko", "-L", "mine.c").stdout)


class BadFiles(TestCase):
    def test_each_wrong_kind_of_file_is_named(self):
        program = build("gcc")
        Path("empty").touch()
        Path("script").write_text("#!/bin/sh\n")
        Path("text").write_text("no program\n" * 100)
        Path("cut").write_bytes(program.read_bytes()[:9000])
        Path("stub").write_bytes(program.read_bytes()[:20])
        os.mkfifo("fifo")
        compile_program("int f(void) { return 1; }", "-c", name="object")
        compile_program("void _start(void) {}", "-m32", "-nostdlib", name="narrow")
        run("objcopy", "--only-keep-debug", program, "debug")
        run("gzip", "-k", program)
        for name, cause in (("empty", "is empty"), ("script", "is a script"), ("cut", "cut short"),
                            ("text", "not an ELF file"), ("stub", "cut short"),
                            ("fifo", "not a regular file"), ("gcc", "a directory"),
                            ("object", "not linked"), ("narrow", "32-bit"),
                            ("debug", "only debuginfo"), ("absent", "No such file"),
                            ("gcc/program.gz", "is compressed")):
            with self.subTest(file=name):
                self.assertIn(cause, failure("-x", f"./{name}", "-L", "main"))
        self.assertIn("not a Linux kernel", failure("--vmlinux", program, "-L", "main"))
        self.assertIn("not a kernel module", failure("--kmod", program, "-L", "main"))

    def test_damage_never_crashes(self):
        generator = random.Random(1)
        for name in ("gcc", "clang-dwarf4", "g++"):
            whole = build(name).read_bytes()
            for attempt in range(int(os.environ.get("DAMAGE_ROUNDS", "40"))):
                damaged = bytearray(whole)
                for _ in range(generator.choice((1, 4, 30))):
                    start = generator.choice((0, 0x3000, 0x3000, len(whole) - 2500))
                    damaged[generator.randrange(start, len(whole))] = generator.randrange(256)
                Path("damaged").write_bytes(damaged)
                with self.subTest(build=name, attempt=attempt):
                    done = linetrace("list", "-x", "./damaged", "-L", "*", status=None, timeout=60)
                    self.assertIn(done.returncode, (0, 125), done.stderr)


class Cache(TestCase):
    def setUp(self):
        self.cache = self.dir / "cache/linetrace"
        self.expected = self.names()
        [self.entry] = self.cache.iterdir()

    def names(self, home="cache"):
        return linetrace("list", "-x", "libc", "--functions", "--format", "json",
                         env={"XDG_CACHE_HOME": str(self.dir / home)}).stdout

    def test_is_private_and_used(self):
        before = self.entry.stat()
        self.assertEqual((self.cache.stat().st_mode | before.st_mode) & 0o077, 0)
        self.assertEqual(self.names(), self.expected)
        self.assertEqual(self.entry.stat().st_ino, before.st_ino)

    def test_damage_is_noticed_and_repaired(self):
        good = self.entry.read_bytes()
        for damaged in (b"", good[:len(good) // 2], good.replace(b"getenv\0", b"getemv\0"),
                        bytes(64) + good[64:], good[:5000] + bytes(len(good) - 6000) + good[-1000:]):
            self.entry.write_bytes(damaged)
            self.assertEqual(self.names(), self.expected)
            self.assertEqual(self.entry.read_bytes(), good)

    def test_an_entry_that_others_could_write_is_not_read(self):
        self.entry.chmod(0o666)
        self.assertEqual(self.names(), self.expected)
        self.assertEqual(self.entry.stat().st_mode & 0o777, 0o600)

    def test_a_directory_that_others_can_write_is_not_used(self):
        self.entry.unlink()
        self.cache.chmod(0o777)
        self.assertEqual(self.names(), self.expected)
        self.assertEqual(list(self.cache.iterdir()), [])

    def test_a_home_that_cannot_be_written_costs_only_time(self):
        Path("file").touch()
        self.assertEqual(self.names("file/below"), self.expected)

    def test_entries_unused_for_a_month_go(self):
        old, foreign = self.cache / ("0" * 40), self.cache / "notes"
        for path in (old, foreign):
            path.touch()
            os.utime(path, (0, 0))
        self.entry.unlink()
        self.names()
        self.assertEqual(set(self.cache.iterdir()), {self.entry, foreign})
