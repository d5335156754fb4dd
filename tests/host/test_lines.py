"""The line rules, with exact counts: on programs marked with the truth, and on generated ones.

A marked program starts with `// build: COMMAND | COMMAND...`. A mark ends a line: `@N` ran N times,
`@+` ran, and `@0` did not. After `@?` the line may also have no verdict.
"""

import json
import re
import shutil
from pathlib import Path

from support import ROOT, TestCase, compile_program, linetrace, run
from support.exact_counts import Comparison, count_exactly, judge
from support.programs import BUILD_SECONDS
from support.results import states_by_text

MARKED = ROOT / "tests/truth/marked"
MARK = re.compile(r"// @(\??)(\d+|\+)$")
UNUSED = "static void unused(volatile int *p, int n)\n{\n\twhile (n--)\n\t\tp[n] = 0;\n}\n"


def cover_with_ptrace(program: Path, source: Path) -> dict[int, str]:
    linetrace("cover", "--backend", "ptrace", "-x", program, "-L", source, "--format", "json", "-o", "out.json", "--",
              program, status=None)
    return {row["line"]: row["state"] for file in json.loads(Path("out.json").read_text())["files"]
            if Path(file["path"]).name == source.name for row in file["lines"]}


class Marked(TestCase):
    def check(self, name: str) -> None:
        source = Path(shutil.copy(MARKED / name, ".")).resolve()
        for header in MARKED.glob(f"{source.stem}.h"):
            shutil.copy(header, ".")
        lines = source.read_text().split("\n")
        marks = {number: mark for number, text in enumerate(lines, 1) if (mark := MARK.search(text))}
        self.assertTrue(marks)
        for build in lines[0].removeprefix("// build: ").split(" | "):
            run(*build.split(), "-o", "program", name, timeout=BUILD_SECONDS)
            rows, faults = count_exactly(Path("program").resolve(), source), []
            states = cover_with_ptrace(Path("program").resolve(), source)
            for number, mark in marks.items():
                if states.get(number) == ("hit" if mark[2] == "0" else "missed"):
                    faults.append(f"{states[number]} through ptrace: {lines[number - 1].strip()}")
                row = rows.get(number)
                result = judge(row, max(row["count"] if row else 0, 1) if mark[2] == "+" else int(mark[2]))
                if result != "right" and not (mark[1] and result == "no verdict"):
                    faults.append(f"{result}: {lines[number - 1].strip()}: {row}")
            self.assertEqual(faults, [], build)

    def test_an_error_exit_has_its_branchs_edge(self) -> None:
        self.check("exits.c")

    def test_an_exit_is_known_before_the_cleanup_or_the_tail_that_it_shares(self) -> None:
        self.check("cleanups.c")

    def test_a_variable_that_is_constant_in_a_copy_settles_its_tests(self) -> None:
        self.check("constants.cc")

    def test_a_programs_own_constant_may_have_the_name_of_an_error_code(self) -> None:
        self.check("enumerators.c")

    def test_a_test_that_lost_its_branch_proves_no_arm(self) -> None:
        self.check("flattened.c")

    def test_macros_that_return_or_jump(self) -> None:
        self.check("macros.c")

    def test_tests_that_have_no_branch(self) -> None:
        self.check("branchless.c")

    def test_the_flags_tell_the_arm_of_a_conditional_move(self) -> None:
        self.check("selects.c")

    def test_an_inlined_return_decides_its_callers_test(self) -> None:
        self.check("results.c")

    def test_an_error_code_marks_the_statement_that_names_it(self) -> None:
        self.check("error_codes.c")

    def test_macros_that_stand_for_keywords(self) -> None:
        self.check("keywords.c")

    def test_functions_that_have_no_code(self) -> None:
        for name in "removed.c", "removed.go", "removed.rs":
            self.check(name)

    def test_results_tests_and_cases_that_the_compiler_merged(self) -> None:
        self.check("merged.c")

    def test_the_arms_of_a_switch_are_told_by_their_labels(self) -> None:
        self.check("switches.c")
        self.check("strides.c")

    def test_a_comparison_tells_which_edge_is_the_true_one(self) -> None:
        self.check("polarity.c")

    def test_what_a_compiler_drops_or_hoists_makes_no_false_verdict(self) -> None:
        self.check("dropped.c")

    def test_a_call_that_is_hoisted_out_of_both_arms(self) -> None:
        self.check("hoisted.cc")

    def test_comparisons_of_one_value_need_not_be_made_in_order(self) -> None:
        self.check("chains.c")

    def test_a_split_function_that_is_called_through_a_wrapper(self) -> None:
        self.check("split.c")

    def test_the_tests_before_an_arm_that_ran_are_not_missed(self) -> None:
        self.check("accept.c")

    def test_the_body_of_a_short_loop(self) -> None:
        self.check("short_loops.c")

    def test_conditional_and_indirect_tail_calls(self) -> None:
        self.check("tail_calls.c")

    def test_a_recursive_call_that_became_a_jump(self) -> None:
        self.check("recursion.c")

    def test_a_round_of_a_loop_whose_test_was_dropped_or_vectorised(self) -> None:
        self.check("rounds.c")

    def test_a_branch_without_a_line_is_no_second_test_of_a_calls_result(self) -> None:
        self.check("unlocated.c")

    def test_no_path_falls_into_a_landing_pad(self) -> None:
        self.check("landing_pads.cc")

    def test_ptrace_tells_which_paths_came_back_from_a_shared_call(self) -> None:
        self.check("shared_tails.c")
        states = cover_with_ptrace(Path("program").resolve(), Path("shared_tails.c").resolve())
        self.assertEqual([states[line] for line in (19, 22, 25)], ["hit", "hit", "unsure"])

    def test_folded_functions(self) -> None:
        self.check("folded.c")
        self.check("folded_copies.c")
        self.check("folded_thunks.c")
        self.check("folded_callers.c")

    def test_an_unrolled_loop(self) -> None:
        self.check("unrolled.c")

    def test_a_function_that_is_inlined_without_a_trace_is_not_missed(self) -> None:
        self.check("optimised_out.cc")

    def test_an_implicit_destructor_has_no_body(self) -> None:
        self.check("destructor.cc")

    def test_lambdas_and_exceptions(self) -> None:
        self.check("lambdas.cc")

    def test_coroutines(self) -> None:
        self.check("coroutines.cc")

    def test_rusts_question_mark_and_match(self) -> None:
        self.check("control.rs")

    def test_gos_stack_growth_and_recovery(self) -> None:
        self.check("stacks.go")


class Unparsed(TestCase):
    def test_a_report_says_which_functions_lack_their_source(self) -> None:
        program = compile_program("int main(int argc, char **argv)\n{\n\treturn !argv[argc - 1];\n}\n")
        Path("program.c").unlink()
        linetrace("cover", "--backend", "ptrace", "-x", program, "-L", "main", "--format", "json", "-o", "out.json",
                  "--", program)
        self.assertIn("The lines of main are judged by the line table alone, because the source was not found",
                      "\n".join(json.loads(Path("out.json").read_text())["notes"]))


class WithoutCode(TestCase):
    def cover(self, text: str, *options: str) -> dict[int, str]:
        program = compile_program(text + "int main(void)\n{\n\treturn 0;\n}\n", "-O2")
        linetrace("cover", "--backend", "ptrace", "-x", program, *options, "--format", "json", "-o", "out.json", "--",
                  program)
        return {row["line"]: row["state"] for row in json.loads(Path("out.json").read_text())["files"][0]["lines"]}

    def test_a_function_that_was_not_compiled_is_not_missed(self) -> None:
        states = self.cover(f"#ifdef OTHER_SYSTEM\n{UNUSED}#endif\n", "-L", "program.c")
        self.assertEqual(set(states.values()), {"hit"})

    def test_an_unused_function_counts_for_its_file_but_not_for_another_function(self) -> None:
        self.assertEqual(self.cover(UNUSED, "-L", "program.c")[4], "missed")
        self.assertNotIn(4, self.cover(UNUSED, "-L", "main"))

    def test_a_patch_that_adds_an_unused_function_fails_the_gate(self) -> None:
        self.cover(UNUSED, "-L", "program.c")
        Path("p.diff").write_text("--- a/program.c\n+++ b/program.c\n@@ -0,0 +1,5 @@\n"
                                  + "".join(f"+{line}\n" for line in UNUSED.splitlines()))
        done = linetrace("cover", "--backend", "ptrace", "--root", ".", "--patch", "p.diff", "--fail-under", "100",
                         "--", "./program", status=None)
        self.assertIn("p[n] = 0;", done.stdout + done.stderr)
        self.assertEqual(done.returncode, linetrace("annotate", "out.json", "--fail-under", "100", status=None).returncode)
        self.assertNotEqual(done.returncode, 0)


class Selects(TestCase):
    def test_a_function_that_faults_before_its_select_is_not_missed(self) -> None:
        program = compile_program(MARKED / "selects.c", "-O2")
        linetrace("cover", "--backend", "ptrace", "-x", program, "-L", "crashes", "--format", "json", "-o", "out.json",
                  "--", program, "crash", status=139)
        states = states_by_text(json.loads(Path("out.json").read_text()))
        self.assertEqual((states["sink = size + 1;"], states["return size * 3;"]), ("hit", "missed"))

    def test_breakpoints_that_fire_once_see_both_arms(self) -> None:
        program = compile_program(MARKED / "selects.c", "-O2")
        states = cover_with_ptrace(program, MARKED / "selects.c")
        marks = {number: "missed" if mark[2] == "0" else "hit"
                 for number, text in enumerate((MARKED / "selects.c").read_text().split("\n"), 1)
                 if (mark := MARK.search(text))}
        self.assertEqual({number: states[number] for number in marks}, marks)


class Go(TestCase):
    def test_an_inlined_function_does_not_make_its_source_suspect(self) -> None:
        Path("main.go").write_text('package main\n\nimport "errors"\n\nfunc main() {\n\tprintln(errors.New("a"))\n}\n')
        run("go", "build", "-o", "program", "main.go", timeout=BUILD_SECONDS)
        self.assertNotIn("does not match", linetrace("probes", "-x", "program", "-L", "errors.New", "-o", "map").stderr)


class Constructors(TestCase):
    def test_one_that_another_unit_calls_is_not_taken_for_a_folded_function(self) -> None:
        Path("box.h").write_text("struct box {\n\tbox(int n);\n\tint size;\n};\n")
        Path("box.cc").write_text('#include "box.h"\n\n\nbox::box(int n)\n{\n\tsize = n * 3;\n}\n')
        Path("main.cc").write_text('#include "box.h"\nint main(int argc, char **) { return !box(argc).size; }\n')
        run("g++", "-O2", "-g", "-o", "program", "box.cc", "main.cc")
        self.assertEqual(count_exactly(Path("program").resolve(), Path("box.cc").resolve())[6]["state"], "hit")


class Generated(TestCase):
    """Programs with random macros and exits, against twins that count what they run."""

    def check(self, build: str, seeds: range, share: float) -> None:
        comparison = Comparison()
        for seed in seeds:
            comparison.add(seed, [build], Path.cwd())
        self.assertEqual([fault for fault in comparison.faults if " line " in fault], [])
        # Operands that the compiler reorders can leave no trace of it.
        self.assertLessEqual(len(comparison.faults), 0.003 * comparison.outcomes.total(), comparison.faults)
        self.assertGreater(comparison.lines["right"], share * comparison.lines.total())
        self.assertGreater(comparison.outcomes["right"], 0.7 * comparison.outcomes.total())

    def test_gcc_unoptimised(self) -> None:
        self.check("gcc -O0", range(6), 0.98)

    def test_gcc(self) -> None:
        self.check("gcc -O2", range(6), 0.95)

    def test_clang(self) -> None:
        self.check("clang -O2", range(6), 0.93)
