"""The ptrace back end sees every process of a command, and changes nothing that they do."""

import json
import os
import re
import signal
from pathlib import Path

from support import (LINETRACE, TestCase, compile_program, linetrace, program, program_source, run,
                     wait_until)

PLUGIN = """#include <stdio.h>
__attribute__((noipa)) void in_first_load(void) { puts("first"); }
__attribute__((noipa)) void in_second_load(void) { puts("second"); }
void plugin(int again) { again ? in_second_load() : in_first_load(); }
"""
FORBID_PTRACE = """#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_ptrace, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW) };

	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, code });
	return execv(argv[1], argv + 1);
}
"""
ADDRESS = re.compile("0x[0-9a-f]{12}")
COVER = "cover", "--root", program_source("processes").parent, "--format", "json", "-o", "report.json", "--"


def saved_report():
    return json.loads(Path("report.json").read_text())


def functions(state, prefix="in_"):
    return {function["name"].removeprefix(prefix) for file in saved_report()["files"]
            for function in file["functions"]
            if function["state"] == state and function["name"].startswith(prefix)}


def cover_beside_native(*command, options=()):
    """Runs a command with and without linetrace, which must make no difference."""
    native = run(*command, status=None)
    status = native.returncode if native.returncode >= 0 else 128 - native.returncode
    covered = linetrace("cover", *(options or COVER[1:3]), *COVER[3:], *command, status=status)
    assert ADDRESS.sub("", covered.stdout) == ADDRESS.sub("", native.stdout), (covered.stdout, native.stdout)
    assert covered.stderr.startswith(native.stderr), (covered.stderr, native.stderr)
    return covered


class Edges(TestCase):
    def states(self, text, compiler):
        built = compile_program(text, "-O2", compiler=compiler)
        linetrace(*COVER[:1], "--backend", "ptrace", "-x", built, "-L", "checked", *COVER[3:], built)
        return {row["line"]: row["state"] for row in saved_report()["files"][0]["lines"]}

    def test_an_exit_that_is_taken_late_is_seen_among_hundreds_that_share_its_target(self):
        exits = 300
        text = ("volatile int bad = -1, sink;\n__attribute__((noinline)) int checked(void) {\n"
                + "".join(f"if (bad == {n})\nreturn 1;\nsink = {n};\n" for n in range(exits))
                + "return 0;\n}\nint main(void) {\nchecked();\n"
                + f"for (bad = {exits - 1}; bad > 0; bad -= 2)\nsink = checked();\n}}\n")
        for compiler in "gcc", "clang":
            states = self.states(text, compiler)
            self.assertEqual({states[4 + 3 * n] for n in range(1, exits, 2)} - {"unsure"}, {"hit"}, compiler)
            self.assertNotIn("hit", {states[4 + 3 * n] for n in range(0, exits, 2)}, compiler)


class Following(TestCase):
    def check(self, mode, *places, options=()):
        cover_beside_native(program("processes"), mode, options=options)
        self.assertEqual(functions("hit"), set(places))
        self.assertIn("nowhere", functions("missed"))

    def test_threads_that_reach_a_breakpoint_together(self):
        self.check("threads", "thread")

    def test_fork_vfork_and_exec(self):
        self.check("forks", "child", "vfork", "exec")

    def test_exec_from_a_thread_that_is_not_the_leader(self):
        self.check("exec_from_thread", "exec")

    def test_the_programs_own_traps_faults_and_masks(self):
        self.check("signals", "handler", "blocked", "ignored")

    def test_a_stopped_child_stays_stopped(self):
        self.check("job_control", "continued")

    def test_a_library_that_is_loaded_twice(self):
        compile_program(PLUGIN, "-O2", "-shared", "-fPIC", name="plugin.so")
        self.check("dlopen", "first_load", "second_load", options=("--root", "/", "--exclude", "/usr/*"))

    def test_a_fatal_signal_gives_its_status_and_a_report(self):
        self.check("abort")

    def test_static_programs(self):
        static = compile_program(program_source("processes"), "-O2", "-D_GNU_SOURCE", "-static")
        cover_beside_native(static, "threads", "signals")
        self.assertEqual(functions("hit"), {"thread", "handler", "blocked", "ignored"})

    def test_other_languages(self):
        for name, *arguments in ("shelf-v0", "words"), ("shelf-go", "words"), ("returns", "unwinding", "fibers"):
            with self.subTest(name):
                cover_beside_native(program(name), *arguments)
                self.assertEqual([file["path"] for file in saved_report()["files"]],
                                 [program_source(name).name])
                self.assertIn("main", {name[-4:] for name in functions("hit", "")})


class LettingGo(TestCase):
    def assert_goes_on(self):
        Path("go").touch()
        wait_until(lambda: Path("done").exists() and Path("done").read_text() == "111", 30)

    def test_a_process_that_outlives_the_command(self):
        done = linetrace(*COVER, program("processes"), "outlive", status=7)
        self.assert_goes_on()
        self.assertIn("was still running", done.stderr)
        self.assertIn("later", functions("unsure"))

    def test_a_process_that_outlives_linetrace(self):
        cover = self.start(LINETRACE, *COVER, "sh", "-c", '"$0" wait & wait', program("processes"))
        wait_until(Path("waiting").exists)
        cover.send_signal(signal.SIGKILL)
        cover.wait()
        self.assert_goes_on()

    def test_a_program_that_uses_ptrace(self):
        done = cover_beside_native(program("processes"), "ptrace")
        self.assertIn("uses ptrace itself", done.stderr)
        self.assertEqual(functions("missed"), set())

    def test_a_command_that_was_let_go_is_not_said_to_have_run_no_program(self):
        done = linetrace("cover", "--root", ".", program("processes"), "ptrace", status=None)
        self.assertIn("uses ptrace itself", done.stderr)
        self.assertNotIn("ran no program", done.stderr)

    def test_leak_sanitizer_still_works(self):
        leaky = compile_program("#include <stdlib.h>\nint main(int n, char **v) { return !malloc(n); }\n",
                                "-O0", "-fsanitize=leak")
        done = run("sh", "-c", '"$@" 2>&1 | tr -d :', "sh", LINETRACE, "cover", *COVER[3:], leaky)
        self.assertIn("detected memory leaks", done.stdout)
        self.assertIn("for LeakSanitizer", done.stdout)
        self.assertEqual(functions("hit", ""), {"main"})

    def test_says_when_ptrace_is_forbidden_and_runs_nothing(self):
        jail = compile_program(FORBID_PTRACE)
        done = run(jail, LINETRACE, *COVER, "touch", "ran", status=125, env={"ASAN_OPTIONS": "detect_leaks=0"})
        self.assertRegex(done.stderr, r"ptrace.*\n.*seccomp|seccomp")
        self.assertEqual(sorted(os.listdir()), ["program", "program.c"])
