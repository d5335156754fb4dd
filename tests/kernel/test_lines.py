"""What the planner says of a kernel's lines, against what their text shows must hold."""

from support import TestCase, kernel, linetrace, linetrace_json
from support.map_file import CERTAIN, CONTINUES, DOUBTFUL, IMPLIED, NONE, RETURNS, SELECTED, TAIL_CALLS, load_map, span


def plan(*specs):
    """The map, and each of its selected statements with the text of its line."""
    linetrace("probes", *kernel().options, *(f"-L{spec}" for spec in specs), "-o", "plan.map")
    planned = load_map("plan.map")
    texts = [{text["line"]: text["text"].strip() for text in span(planned.texts, file, "texts")}
             for file in planned.files]
    return planned, [(statement, texts[statement["place.file"]].get(statement["place.line"], ""))
                     for statement in planned.statements if statement["flags"] & SELECTED]


def blocks_that_can_return(planned):
    found = {i for i, block in enumerate(planned.blocks) if block["end"] in (TAIL_CALLS, RETURNS)}
    while more := {edge["from"] for edge in planned.edges if edge["to"] in found} - found:
        found |= more
    return found


def blocks_reached_without(planned, callee):
    found = {routine["blocks.first"] for routine in planned.routines}
    while more := {edge["to"] for edge in planned.edges
                   if edge["from"] in found and planned.blocks[edge["to"]]["callee"] != callee} - found:
        found |= more
    return found


class Lines(TestCase):
    def test_bug_never_runs_on_a_path_that_returns(self):
        planned, statements = plan("fs/ext4/acl.c", "fs/super.c", "mm/mempolicy.c", "net/core/neighbour.c")
        bugs = [each for each, text in statements if text == "BUG();" and not each["flags"] & DOUBTFUL]
        returning = blocks_that_can_return(planned)
        self.assertGreater(len(bugs), 3)
        self.assertEqual([bug["place.line"] for bug in bugs if bug["block"] in returning], [])

    def test_the_goto_after_an_inlined_test_is_sure_on_its_edges(self):
        _, statements = plan("map_write")
        [test] = {each["place.line"] for each, text in statements if text.startswith("if (mappings_overlap(")}
        flags = [each["flags"] for each, _ in statements if each["place.line"] == test + 1]
        self.assertTrue(flags)
        self.assertEqual([each for each in flags if each & DOUBTFUL and not each & CERTAIN], [])

    def test_a_tail_that_was_merged_does_not_prove_the_calls_before_it(self):
        planned, statements = plan("iget_locked")
        cached = blocks_reached_without(planned, "alloc_inode")
        allocations = [each for each, text in statements
                       if "alloc_inode(" in text and not each["flags"] & DOUBTFUL]
        self.assertTrue(allocations)
        self.assertEqual([each for each in allocations if each["block"] in cached and
                          (each["edge"] == NONE or planned.edges[each["edge"]]["from"] in cached)], [])

    def test_a_system_calls_wrapper_has_its_body_and_counts_each_line_once(self):
        _, statements = plan("__x64_sys_chmod")
        counted = [text.split("(")[0] for each, text in statements
                   if not each["flags"] & (DOUBTFUL | CONTINUES | IMPLIED)]
        self.assertEqual(counted, ["SYSCALL_DEFINE2", "return do_fchmodat"])

    def test_no_function_takes_the_last_lines_of_the_one_before_it(self):
        [file] = linetrace_json("list", *kernel().options, "-L", "fs/ext4/super.c")["files"]
        source = (kernel().source / file["path"]).read_text().split("\n")
        closing = {number for number, text in enumerate(source, 1) if text == "}"}
        self.assertGreater(len(file["functions"]), 100)
        self.assertEqual([each["name"] for each in file["functions"]
                          if closing & set(range(each["first_line"], each["last_line"]))], [])
