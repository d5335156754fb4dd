"""Values, filters and stacks as far as they need no kernel: planning them, and reading a trace."""

import re

from support import (ROOT, TestCase, compile_program, linetrace, linetrace_json, program,
                     program_source, report)

BUILDS = ("values-gcc-O0", "values-gcc-O2", "values-clang-O0", "values-clang-O2", "values-dwarf4")
TRACE = ROOT / "tests/data/v1-values.dat"


def probes(*args, name="values-gcc-O2", **options):
    return linetrace("probes", "-x", program(name), "-L", *args, **options)


def fields(spec, name="values-gcc-O2"):
    return dict(word.split("=", 1) for word in probes(spec, name=name).stdout.split()[4:])


def in_reach(path, spec):
    """Maps the text of each line to the types of its variables."""
    listing = linetrace_json("list", "--vars", "-x", path, "-L", spec)
    return {line["text"].strip(): {variable["name"]: variable["type"] for variable in line["variables"]}
            for line in listing["files"][0]["lines"]}


class Planning(TestCase):
    def test_members_are_fetched_at_their_offsets_with_their_types(self):
        for name in ("values-gcc-O2", "values-clang-O2", "values-dwarf4"):
            found = fields("inspect:0 item->grid[1][2] item->size item->next->span.high small "
                           "item->name:string", name)
            self.assertEqual([found[key] for key in ("grid", "size", "high", "small", "name")],
                             ["+22(%di):s16", "+24(%di):b11@1/16", "+48(+80(%di)):s64", "%dx:s8",
                              "+0(+0(%di)):x64[64]"])

    def test_the_kernels_forms_pass_through(self):
        found = fields("many:0 a=%rdi:s32 b=+8(-16(%dx)):u16[3] c=$arg7 d=$stack2 e=+0(%si):ustring f=$comm")
        self.assertEqual([found[key] for key in "abcdef"],
                         ["%di:s32", "+8(-16(%dx)):u16[3]", "+8(%sp):x64", "$stack2:x64",
                          "+0(%si):ustring", "$comm:string"])

    def test_a_struct_in_registers_is_found_before_dwarf_describes_it(self):
        found = fields("many:0 pair")
        self.assertEqual((found["pair_low"], found["pair_high"]), ("%si:s32", "%dx:s64"))

    def test_no_event_can_outgrow_the_kernels_limits(self):
        path = compile_program(
            "".join(f"char *s{i};" for i in range(60)) + "int main(void) { return 0; }")
        done = linetrace("probes", "-x", path, "--stacks", "-L",
                         "main:0 " + " ".join(f"s{i}" for i in range(60)))
        self.assertIn("cannot hold all the values", done.stderr)
        self.assertLessEqual(len(done.stdout), 4094)
        self.assertLessEqual(len(done.stdout.split()) - 2, 128)
        self.assertLess(8 * sum(map(int, re.findall(r"x64\[(\d+)\]", done.stdout))), 3000)

    def test_every_variable_of_every_line_can_be_planned_and_saved(self):
        for name in (*BUILDS, "shapes-gcc", "shapes-clang"):
            direct = probes(f"{program_source(name).name} $vars", "--stacks", name=name).stdout
            probes(f"{program_source(name).name} $vars", "--stacks", "-o", "saved.map", name=name)
            self.assertIn("=", direct)
            self.assertEqual(linetrace("probes", "--map", "saved.map").stdout, direct)

    def test_a_value_that_is_never_there_is_a_notice(self):
        self.assertIn("real is in a floating-point register wherever", probes("many:0 real").stderr)

    def test_the_result_that_clang_may_have_dropped_is_a_notice(self):
        source = ("volatile int v; __attribute__((noinline)) static int f(int a) { v = a; return 5; }"
                  "int main(int c, char **w) { return f(c); }")
        for level, doubted in (("-O2", True), ("-O0", False)):
            path = compile_program(source, level, compiler="clang")
            done = linetrace("probes", "-x", path, "-L", "f%return $retval")
            self.assertEqual("means nothing if" in done.stderr, doubted)


class Listing(TestCase):
    def test_each_line_has_the_variables_that_are_in_scope_and_set(self):
        for name in ("values-gcc-O0", "values-clang-O0"):
            lines = in_reach(program(name), "compute")
            self.assertEqual(list(lines["HOLDS(i);"]), ["count", "seed", "sum", "pair", "i", "shade"])
            self.assertEqual(lines["sum ^= shade;"], {"count": "int", "seed": "unsigned int", "sum": "int",
                                                      "shade": "int", "pair": "struct pair"})
            self.assertNotIn("late", lines["unsigned int late = seed >> 3;"])
            self.assertIn("i", lines["sum += scale(shade, 7);"])

    def test_text_has_names_beside_the_lines_and_types_below(self):
        text = linetrace("list", "--vars", "-x", program("values-gcc-O0"), "-L", "spin").stdout
        self.assertIn("while (turns > 0);  // turns, step\n", text)
        self.assertIn("\n\tturns  int\n\tstep   int\n", text)

    def test_a_constant_is_not_shown_before_the_line_that_sets_it(self):
        path = compile_program("""int start(void); void first(void), second(void);
            int late(void) {
                int v = start();
                first();
                v = 108;
                second();
                return v;
            }""", "-O2", "-shared", "-fPIC")
        lines = in_reach(path, "late")
        self.assertNotIn("v", lines["first();"])
        self.assertIn("v", lines["second();"])

    def test_a_narrow_register_is_not_shifted_as_a_wide_one(self):
        path = compile_program("""void call(int);
            void shift(int a) {
                long quarter = a >> 2, next = a + 1;
                call(a);
            }""", "-O2", "-shared", "-fPIC")
        self.assertEqual(list(in_reach(path, "shift")["call(a);"]), ["a", "next"])

    def test_the_address_of_a_spilled_operand_does_not_pass_for_a_value(self):
        self.assertNotRegex(probes("compute:10 shade", name="values-clang-O2").stdout, r"=%sp:")


class Mistakes(TestCase):
    def assert_points_at(self, done, text, culprit, *choices):
        self.assertIn(f"\n  {text}\n  {' ' * text.index(culprit)}^\n", done.stderr)
        for choice in choices:
            self.assertIn(choice, done.stderr)

    def test_a_value_that_makes_no_sense_is_pointed_at_with_the_choices(self):
        for spec, culprit, status, *choices in (
                ("inspect smal", "smal", 125, "did you mean: small?", "item, text, small, colour"),
                ("inspect item->span.hihg", "hihg", 125, "members: low, high"),
                ("inspect small->x", "x", 125, "signed char has no members"),
                ("inspect item->grid[2]", "[2]", 125, "has no such element"),
                ("inspect item[small]", "small", 2, "must be a number"),
                ("inspect:0 $retval", "$retval", 125, "inspect%return"),
                ("inspect%return text", "text", 125, "is gone once"),
                ("note%return $retval", "$retval", 125, "returns nothing"),
                ("inspect:0 %xy", "%xy", 125, "%ax, %dx"),
                ("inspect:0 text:strng", "strng", 2, "ustring"),
                ("inspect:0 $var", "$var", 2, "$vars"),
                ("inspect:0 a=text a=small", "a=small", 2, "two values are named a")):
            with self.subTest(spec):
                self.assert_points_at(probes(spec, status=status), spec, culprit, *choices)

    def test_so_is_a_filter(self):
        for expression, culprit, status, *choices in (
                ("small > 1 && txet == 0", "txet", 125, "values: colour, small, text"),
                ("colour == BLUE", "BLUE", 125, "NONE, RED, GREEN"),
                ("small == 200", "200", 125, "8 bits with a sign"),
                ('small ~ "a*"', "~", 125, "takes a string"),
                ("text == hello", "hello", 125, "in quotes"),
                ("small = 1", "=", 2, "== !="),
                ('text == "a', '"', 2, "not closed"),
                ("small > 1 small < 3", "small < 3", 2, "&&")):
            with self.subTest(expression):
                done = probes("inspect:0 text small colour", "--filter", expression, status=status)
                self.assert_points_at(done, expression, culprit, *choices)

    def test_a_stripped_program_says_what_it_can_give(self):
        path = compile_program("int f(int a) { return a + 1000; }", "-O2", "-shared", "-s")
        done = linetrace("probes", "-x", path, "-L", "f:0 a", status=125)
        self.assertIn("f has no variables: no debuginfo", done.stderr)
        self.assertIn("$arg1", done.stderr)
        entry = int(linetrace("probes", "-x", path, "-L", "f $arg1").stdout.split()[1].split(":")[1], 16)
        self.assertIn("not the start of an instruction",
                      linetrace("probes", "-x", path, "-L", hex(entry + 1), status=125).stderr)


class StoredTrace(TestCase):
    def test_values_and_stacks_are_read_with_nothing_but_the_trace(self):
        for text in (report(TRACE), linetrace("annotate", "--timeline", TRACE).stdout):
            self.assertEqual(re.findall(r" inspect\((text=.*)\)", text), [
                r'text="say \"\x1b[2J\"\n", small=-100, colour=NONE, name="first", delta=-9, weight=0.1, '
                "grid=[4,5,-6]",
                "text=NULL, small=1, colour=3, name=<fault>, delta=<fault>, weight=<fault>, grid=<fault>",
                "text=<fault>, small=2, colour=RED, name=<fault>, delta=<fault>, weight=<fault>, grid=<fault>"])
            self.assertIn("inspect: returned -22 (EINVAL)\n\tcalled from main at values.c:", text)
            self.assertRegex(text, r'filename="y{15}z"\.\.\.\)\n(.*\n)?\tcalled from do_syscall_x64 at arch/')

    def test_annotate_shows_them_beside_the_line(self):
        self.assertRegex(linetrace("annotate", TRACE).stdout, r"int inspect\(.* // .*small=-100")
