"""Naming code in a distribution's kernel and its modules."""

import json
import re
import shutil
from pathlib import Path

from support import TestCase, kernel, linetrace, linetrace_json, run


def listed(*args):
    return {file["path"]: file for file in linetrace_json("list", *kernel().options, *args)["files"]}


def probes(*args):
    return linetrace("probes", *kernel().options, *args).stdout.splitlines()


def failure(*args):
    return linetrace("list", *args, status=125).stderr


def symbols(path):
    """The address of each text symbol, by name."""
    found = {}
    for address, name in re.findall(r"^(\w+) [tT] (.*)", run("nm", path).stdout, re.MULTILINE):
        found.setdefault(name, []).append(int(address, 16))
    return found


class Functions(TestCase):
    def test_a_name_that_has_gained_a_prefix_is_suggested_first(self):
        self.assertRegex(failure(*kernel().options, "-L", "sys_getppid"), r"did you mean: \w+_sys_getppid")

    def test_those_that_exist_only_inlined(self):
        for name, path in (("new_idmap_permitted", "kernel/user_namespace.c"),
                           ("do_check", "kernel/bpf/verifier.c")):
            [file] = listed("-L", f"{name}@{path}").values()
            self.assertEqual([function["name"] for function in file["functions"]], [name])
            self.assertGreater(len(file["lines"]), 10)

    def test_one_that_is_inlined_in_one_file_and_has_a_symbol_in_another(self):
        self.assertIn("mm/pagewalk.c", listed("-L", "walk_pud_range"))

    def test_all_of_one_name_or_one_by_its_file(self):
        self.assertLessEqual({"kernel/kallsyms.c", "kernel/trace/trace.c"}, set(listed("-L", "s_next")))
        self.assertEqual(list(listed("-L", "s_next@kernel/kallsyms.c")), ["kernel/kallsyms.c"])

    def test_entries_are_where_the_symbols_are(self):
        known = symbols(kernel().vmlinux)
        found = {known["_text"][0] + int(re.search(r"_text\+(\d+)", probe)[1])
                 for probe in probes("-L", "m_start%return")}
        self.assertEqual(len(found), len(known["m_start"]))
        for address in known["m_start"]:
            self.assertTrue({address, address + 4} & found)

    def test_a_clone_belongs_to_its_function(self):
        names = sorted(symbols(kernel().vmlinux))
        for suffix in (".isra.0", ".constprop.0", ".part.0"):
            clones = [name for name in names if name.endswith(suffix) and name.count(".") == 2
                      and name.startswith(("ext4_", "tcp_"))][:3]
            self.assertTrue(clones)
            for clone in clones:
                own, whole = (listed("-L", name) for name in (clone, clone.split(".")[0]))
                for path, file in own.items():
                    self.assertLessEqual({line["line"] for line in file["lines"]},
                                         {line["line"] for line in whole[path]["lines"]})

    def test_a_header_s_function_is_found_all_over(self):
        self.assertGreater(len(probes("-L", "list_add_tail:0")), 500)

    def test_globs_files_and_directories(self):
        names = linetrace("list", *kernel().options, "--functions", "tcp_v4_*").stdout.split()
        self.assertIn("tcp_v4_rcv", names)
        self.assertTrue(all(name.startswith("tcp_v4_") for name in names))
        self.assertEqual(list(listed("-L", "fs/pipe.c")), ["fs/pipe.c"])
        self.assertEqual(list(listed("-L", kernel().source / "fs/pipe.c")), ["fs/pipe.c"])
        self.assertIn("fs/notify/inotify/inotify_user.c", listed("-L", "fs/notify/"))
        self.assertNotIn("fs/notify/inotify/inotify_user.c", listed("-L", "fs/notify/*.c"))

    def test_assembly_has_a_path_from_the_top_of_the_tree(self):
        self.assertEqual(list(listed("-L", "memset_orig")), ["arch/x86/lib/memset_64.S"])

    def test_start_up_code_says_why_it_cannot_be_probed(self):
        lines = listed("-L", "start_kernel")["init/main.c"]["lines"]
        refused = [line for line in lines if line["state"] == "unprobeable"]
        # The others were compiled out, and need no probe to be judged.
        self.assertGreater(len(refused), 0.95 * len(lines))
        self.assertTrue(all("freed" in line["reason"] for line in refused))

    def test_an_unknown_name_gets_near_ones(self):
        self.assertIn("did you mean: map_write", failure(*kernel().options, "-L", "map_wirte"))
        self.assertIn("__x64_sys_pipe2", failure(*kernel().options, "-L", "sys_pipe2"))


class Modules(TestCase):
    def setUp(self):
        self.debug = kernel().module_debuginfo / "kernel/drivers/net/tun.ko"
        self.expected = probes("--kmod", self.debug, "-L", "tun_chr_open")

    def test_the_dwarf_is_relocated(self):
        [file] = listed("--kmod", "tun", "-L", "tun_chr_open").values()
        self.assertEqual(file["path"], "drivers/net/tun.c")
        self.assertEqual(file["functions"][0]["first_line"],
                         kernel().line_of("drivers/net/tun.c", "static int tun_chr_open("))
        self.assertIn(" tun:tun_chr_open+", self.expected[0])

    def test_the_installed_file_leads_to_its_debuginfo(self):
        [installed] = (kernel().root / "lib/modules").glob("*/kernel/drivers/net/tun.ko*")
        self.assertEqual(probes("--kmod", installed, "-L", "tun_chr_open"), self.expected)

    def test_compressed_files_and_sections(self):
        shutil.copy(self.debug, "other.ko")
        for tool, suffix in (("gzip", "gz"), ("xz", "xz"), ("zstd", "zst")):
            run(tool, "-1", "-k", "other.ko")
            self.assertEqual(probes("--kmod", f"other.ko.{suffix}", "-L", "tun_chr_open"), self.expected)
        run("objcopy", "--compress-debug-sections", "other.ko")
        self.assertEqual(probes("--kmod", "other.ko", "-L", "tun_chr_open"), self.expected)
        Path("cut.ko.xz").write_bytes(Path("other.ko.xz").read_bytes()[:50000])
        self.assertIn("cut.ko.xz is damaged", failure("--kmod", "cut.ko.xz", "-L", "f"))

    def test_code_and_dwarf_in_two_files(self):
        run("objcopy", "--only-keep-debug", self.debug, "tun.ko.debug")
        run("objcopy", "--strip-debug", self.debug, "tun.ko")
        options = *kernel().options, "-L", "tun_chr_open"
        for name in ("tun.ko", "tun.ko.debug"):
            found = linetrace("probes", "--kmod", name, *options).stdout.splitlines()
            self.assertEqual([probe.split()[1] for probe in found],
                             [probe.split()[1] for probe in self.expected])

    def test_anchors_are_unique_in_the_module(self):
        run("objcopy", "--redefine-sym", "tun_chr_open=tun_chr_close", self.debug, "twice.ko")
        known = symbols("twice.ko")
        anchor, offset = re.search(r" tun:(\S+)\+(\d+)",
                                   probes("--kmod", "./twice.ko", "-L", "tun_chr_open")[0]).groups()
        self.assertEqual(len(known[anchor]), 1)
        self.assertEqual(known[anchor][0] + int(offset), symbols(self.debug)["tun_chr_open"][0]
                         + int(re.search(r"\+(\d+)", self.expected[0])[1]))

    def test_a_name_says_which_module_has_it(self):
        for spec in ("tun_get_user", "drivers/net/tun.c"):
            self.assertIn("add --kmod tun", failure(*kernel().options, "-L", spec))

    def test_a_wrong_module_is_explained(self):
        self.assertIn("ext4 is built into", failure(*kernel().options, "--kmod", "ext4", "-L", "f"))
        self.assertIn("did you mean: overlay", failure(*kernel().options, "--kmod", "overly", "-L", "f"))
        self.assertIn("give it to --kmod", failure("--vmlinux", self.debug, "-L", "f"))
        self.assertIn("not its vmlinuz", failure("--vmlinux", kernel().root.parent / "vmlinuz", "-L", "f"))


class Source(TestCase):
    def test_the_right_tree_fits_and_another_version_does_not(self):
        spec = "-L", "fs/*.c"
        self.assertNotIn("source", linetrace("probes", *kernel().options, *spec).stderr)
        other = kernel("newest" if kernel().series == "6.1" else "6.1").source
        wrong = linetrace("probes", "--vmlinux", kernel().vmlinux, "--source", other, "-L", "map_write")
        self.assertIn("does not match the binary", wrong.stderr)

    def test_the_distribution_s_tarball(self):
        done = linetrace("list", "--format", "json", "--vmlinux", kernel().vmlinux,
                         "--source", kernel().tarball, "-L", "map_write")
        self.assertEqual(json.loads(done.stdout)["files"], list(listed("-L", "map_write").values()))

    def test_missing_source_names_the_package(self):
        if Path("/usr/src", kernel().tarball.name).exists():
            self.skipTest("the package is installed")
        done = linetrace("list", "--vmlinux", kernel().vmlinux, "-L", "map_write")
        self.assertIn(f"apt install {kernel().source.name},", done.stderr)


class ModuleEnds(TestCase):
    def test_no_probe_makes_the_kernel_decode_past_an_odd_init_text(self):
        odd = 0
        for name in "loop", "tun", "veth", "dummy", "macvlan", "overlay", "vxlan", "bonding":
            module = next(kernel().module_debuginfo.rglob(f"{name}.ko"))
            size = int(re.search(r" \.init\.text +(\w+)", run("objdump", "-h", module).stdout)[1], 16)
            if size % 2 == 0 or odd == 2:
                continue
            odd += 1
            code = run("objdump", "-d", "-j", ".init.text", module).stdout
            function = re.findall(r"^\w+ <(.*)>:", code, re.MULTILINE)[-1]
            targets = [int(offset, 16) for offset in re.findall(rf"\tj\w+ +\w+ <{function}\+(\w+)>", code)]
            definitions = linetrace("probes", *kernel().options, "--kmod", module, "-L", function, status=None).stdout
            offsets = [int(offset, 0) for offset in re.findall(rf" {name}:\w+\+(\w+)", definitions)]
            unsafe = [at for at in offsets if at > 4 and not any(at < target <= at + 4 for target in targets)]
            # 6.1 has the module's data in the next page.
            self.assertEqual(bool(unsafe), kernel().series == "6.1", (name, unsafe))
        self.assertGreater(odd, 0)
