"""What the traces of tests/cross/in_guest must show, whether fresh or kept in the repository."""

from .code import stated_counts
from .commands import linetrace, linetrace_json, report
from .programs import program_source


class ForeignTraces:
    """A mixin for a test case whose `traces` is a folder with kernel.dat and user.dat."""

    def test_report_shows_the_deciding_line_inside_the_call_graph(self):
        text = report(self.traces / "kernel.dat")
        self.assertRegex(text, r"(?s)map_write\(\) \{.*kernel/user_namespace\.c:\d+:\d+ map_write: +"
                               r"if \(mappings_overlap\(&new_map, &extent\)\).*mutex_unlock\(\)")
        self.assertNotIn("new_idmap_permitted", text)
        self.assertNotRegex(text, "kprobe|do_per_trap|illegal_op|brk_handler|do_debug_exception")

    def test_annotate_counts_both_turns_of_the_kernels_loop(self):
        listing = linetrace("annotate", self.traces / "kernel.dat").stdout
        self.assertRegex(listing, r"(?m)^ *2\b.*if \(mappings_overlap\(&new_map, &extent\)\)")

    def test_values_have_their_sign_width_and_byte_order(self):
        text = report(self.traces / "user.dat")
        self.assertIn('total(item="teapot", amount=-3, low=5, high=19, price=1234567890123, discount=-7)', text)
        self.assertIn("total: returned -3703703670376", text)

    def test_annotate_counts_each_case_of_a_switch(self):
        lines = linetrace_json("annotate", self.traces / "user.dat")["files"][0]["lines"]
        counts = {line["line"]: line.get("count") for line in lines}
        source = program_source("portable")
        cases = {number: count for number, count in stated_counts(source).items() if count != 16}
        self.assertEqual({number: counts.get(number) for number in cases}, cases)
