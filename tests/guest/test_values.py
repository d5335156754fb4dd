"""Fetched values against what the programs and the kernel really held."""

import json
import re
from collections import defaultdict
from itertools import groupby
from pathlib import Path

from support import TestCase, kernel, linetrace, program, run, usually_on
from support.kernels import only_if

BUILDS = ("values-gcc-O0", "values-gcc-O2", "values-clang-O0", "values-clang-O2", "values-dwarf4")
MEMBERS = ("item->name item->tag item->grid[1][2] item->ready item->size item->delta item->byte "
           "item->span item->valid item->letter item->weight item->big far=item->next->span.high")


def prepare():
    linetrace("list", *kernel().options, "--kmod", "tun", "--functions")
    linetrace("list", "-x", "libc", "--functions", "printf")


def stream(name, *options):
    """The hits as objects, and the program's own output."""
    done = linetrace("stream", "--format", "json", "-x", program(name), *options, program(name))
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def values_in(hits, function, returned=False):
    return [hit["values"] for hit in hits
            if hit["function"] == function and hit.get("return", False) == returned]


def course(values):
    """The known ones, without repeats: a line may be shown more than once as it runs."""
    return [value for value, _ in groupby(value for value in values if value is not None)]


@usually_on("6.1")
class Program(TestCase):
    def test_each_build_gives_what_the_program_held(self):
        unoptimised = None
        for name in BUILDS:
            with self.subTest(name):
                hits, output = stream(
                    name, "-L", f"inspect:0 text small colour total calls {MEMBERS}",
                    "-L", "inspect%return $retval total", "-L", "many:0 a pair b c d e f",
                    "-L", "spin:0 $params", "-L", "scale amount", "-L", "scale:0 factor",
                    "-L", "compute i shade seed sum count pair.low late")
                unoptimised = unoptimised or hits
                self.check_members(values_in(hits, "inspect"))
                self.assertEqual(values_in(hits, "inspect", True), [
                    {"arg1": 0, "total": -107}, {"arg1": -22, "total": -101},
                    {"arg1": 0, "total": -96}, {"arg1": 0, "total": -89}])
                self.assertEqual(values_in(hits, "many"), [
                    {"a": 1, "pair.low": 3, "pair.high": 4, "b": -5, "c": 6, "d": "xxx", "e": 8,
                     "f": -9}])
                self.assertEqual(values_in(hits, "spin"), [{"turns": 5, "step": 2}])
                self.assertEqual([values["factor"] for values in values_in(hits, "scale")
                                  if "factor" in values], [7, -2] * 3)
                self.check_lines(hits, output, least=1 if "O0" in name else 0.3)
                self.check_calls(hits, unoptimised)

    def check_members(self, calls):
        first, null, unmapped, last = calls
        self.assertEqual(first, {
            "text": 'say "\x1b[2J"\n', "small": -100, "colour": "NONE", "total": -7, "calls": 0,
            "name": "first", "tag": "abcd", "grid": -6, "ready": 1, "size": 1234, "delta": -9,
            "byte": 200, "span.low": 7, "span.high": 8, "valid": True, "letter": ord("q"),
            "weight": 0.1, "big": 2**64 - 1, "far": 2**40})
        for call, held in ((null, {"small": 1, "colour": 3, "total": -107, "calls": 1}),
                           (unmapped, {"small": 2, "colour": "RED", "total": -101, "calls": 2})):
            # 5.10 gives zeros for a fault in a program, and a notice says so.
            shown = {name: call[name] for name in held} if kernel().series == "5.10" else call
            self.assertEqual({name: value for name, value in shown.items() if value is not None}, held)
        self.assertEqual((last["text"], last["name"], last["span.low"], last["far"]),
                         ("", "last", -3, None))

    def check_course(self, hits, line, name, truth):
        """Gives how many of the values that it had at the line were fetched."""
        seen = course(hit["values"].get(name) for hit in hits if hit["line"] == line)
        remaining = iter(truth)
        self.assertTrue(all(value in remaining for value in seen),
                        f"{name} at line {line} was {truth}, not {seen}")
        return len(seen)

    def check_lines(self, hits, output, least):
        """No value differs from the program's own account, and enough of them were fetched."""
        held = defaultdict(list)
        for line, name, value in re.findall(r"^([1-9]\d*) (?:\w+\.)?(\w+)=(-?\d+)$", output, re.M):
            held[int(line), name].append(int(value))
        fetched = sum(self.check_course(hits, *key, truth) for key, truth in held.items())
        self.assertGreaterEqual(fetched, least * sum(map(len, held.values())))

    def check_calls(self, hits, unoptimised):
        """Nor is a variable stale that the program has no more use for."""
        held = defaultdict(list)
        for hit in unoptimised:
            if re.match(r"\s*(HOLDS|note)\(", hit["source"]):
                for name, value in hit["values"].items():
                    held[hit["line"], name].append(value)
        self.assertGreater(len(held), 50)
        for key, truth in held.items():
            self.check_course(hits, *key, truth)

    def test_long_strings_are_cut_and_their_hits_are_kept(self):
        hits, _ = stream("values-gcc-O2", "-L", "measure:0 first second")
        self.assertEqual([(hit["values"], hit.get("values_cut")) for hit in hits], [
            ({"first": "y" * 512, "second": "y" * 512}, ["first", "second"]),
            ({"first": "y" * 300, "second": "yyy"}, None)])
        hits, _ = stream("values-gcc-O2", "-L", "measure:0 first:string raw=+0(%si):string")
        self.assertEqual([[len(text) for text in hit["values"].values()] for hit in hits], [[512, 512], [300, 3]])
        hits, _ = stream("values-gcc-O2", "-L", "measure:0 first:ustring")
        self.assertEqual([len(hit["values"]["first"]) for hit in hits], [3000, 300])

    def test_whole_strings_are_refused_where_a_warning_would_stop_the_machine(self):
        setting = Path("/proc/sys/kernel/panic_on_warn")
        self.addCleanup(setting.write_text, setting.read_text())
        setting.write_text("1")
        name = program("values-gcc-O2")
        self.assertIn("panic_on_warn",
                      linetrace("stream", "-x", name, "-L", "measure:0 first:ustring", name, status=125).stderr)
        self.assertEqual(len(stream("values-gcc-O2", "-L", "measure:0 first:string second:string")[0]), 2)

    def test_text_names_what_it_can_and_keeps_controls_off_the_terminal(self):
        name = program("values-gcc-O2")
        done = linetrace("stream", "-x", name, "-L", "inspect:0 text item->letter item->grid[1] $comm item->name",
                         "-L", "inspect%return $retval", "-L", "many:0 $params %di:s8 $arg2:u",
                         "-x", "libc", "-L", "printf:0 @optind:s32", name)
        text, reports_faults = done.stdout, "does not report faults" not in done.stderr
        self.assertEqual(reports_faults, kernel().series != "5.10")
        for expected in (r'''text="say \"\x1b[2J\"\n", letter='q', grid=[4,5,-6], arg4="values-gcc-O2"''',
                         "text=NULL, letter=<fault>, grid=<fault>",
                         "returned -22 (EINVAL)", "real=<in a floating-point register>",
                         'd="xxx", e=8, f=-9, arg2=1, arg3=3', " arg1=1\n"):
            self.assertIn(expected, text)
        if reports_faults:
            self.assertIn("text=<fault>, letter=<fault>", text)
            self.assertEqual(re.findall(r" name=(.*)\)", text), ['"first"', "<fault>", "<fault>", '"last"'])
        self.assertNotIn("\x1b", text)

    def test_a_filter_matches_only_values_that_are_there(self):
        hits, _ = stream("values-gcc-O2",
                         "-L", "inspect:0 small item->delta", "--filter", "delta < -8 || small == 3",
                         "-L", "many:0 d", "--filter", 'd ~ "y*"',
                         "-L", "compute i", "--filter", "!(i != 1)")
        self.assertEqual([values["small"] for values in values_in(hits, "inspect")], [-100, 3])
        self.assertEqual(values_in(hits, "many"), [])
        self.assertEqual({values["i"] for values in values_in(hits, "compute")}, {1})

    def test_cxx_members_are_found_through_this_references_and_bases(self):
        for name in ("shapes-gcc", "shapes-clang"):
            with self.subTest(name):
                hits, _ = stream(name, "-L", "grow:0 side this->id other.label by made "
                                             "geometry::unit other.kind")
                self.assertEqual([hit["values"] for hit in hits], [
                    {"side": 3, "id": 41, "label": "big", "by": -2, "made": 2, "geometry::unit": 10,
                     "kind": "Solid"}])


@usually_on("newest")
class Kernel(TestCase):
    def test_user_memory_globals_and_errors(self):
        script = "echo -n hello >/dev/null; cat /nowhere ''; true"
        text = linetrace(
            "stream", "-L", "ksys_write:0 fd buf count first=*buf sysctl_nr_open init_task.comm",
            "--filter", "count == 5", "-L", "do_sys_openat2:0 filename how->flags:x +0(%si):ustring",
            "--filter", 'comm == "cat" && !(filename ~ "*.so*")', "-L", "do_fil[pe]_open%return $retval $retval->f_flags",
            "--filter", "$retval == -ENOENT", "sh", "-c", script).stdout
        nr_open = int(Path("/proc/sys/fs/nr_open").read_text())
        self.assertRegex(text, rf'''fd=1, buf="hello.*count=5, first='h', sysctl_nr_open={nr_open}, '''
                               r'comm="swapper/0"')
        self.assertRegex(text, 'filename="/nowhere", flags=0x(0|8000), arg3="/nowhere"')
        self.assertRegex(text, 'filename="", ' if kernel().series != "5.10" else 'filename=(""|<fault>), ')
        self.assertNotIn("libc.so", text)
        self.assertIn("returned 0xfffffffffffffffe (ENOENT) f_flags=<fault>", text)

    @only_if(lambda kernel: kernel.series != "5.10")
    def test_a_string_is_shown_no_further_than_it_could_be_read(self):
        text = linetrace("stream", "-L", "do_faccessat:0 filename", program("values-gcc-O2")).stdout
        self.assertEqual(re.findall(r'filename=("y.*)\)', text),
                         [f'"{"y" * 512}"...', f'"{"y" * 103}"', f'"{"y" * 15}z"...'])

    def test_a_module_has_values_and_callers(self):
        run("modprobe", "tun")
        self.addCleanup(run, "modprobe", "-r", "tun")
        text = linetrace("stream", "--stacks", "-L", "tun_setup:0 tun_miscdev.fops->open:symbol tun_miscdev.nodename",
                         "sh", "-c", "ip tuntap add t0 mode tun && ip tuntap del t0 mode tun").stdout
        line = kernel().line_of("drivers/net/tun.c", "alloc_netdev_mqs(", "static int tun_set_iff")
        self.assertIn('(open=tun_chr_open, nodename="net/tun")\n\tcalled from alloc_netdev_mqs at ', text)
        self.assertRegex(text, rf"called from tun_set_iff at drivers/net/tun.c:{line}\n"
                               r"\tinlined in +__tun_chr_ioctl")
