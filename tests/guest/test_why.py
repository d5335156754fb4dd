"""`linetrace why`: the origins that it finds, how often it runs a command, and what it admits."""

import contextlib
import dataclasses
import json
import os
import pty
import re
import select
import signal
from pathlib import Path

from support import (LINETRACE, TRACEFS, TestCase, kernel, linetrace, linetrace_json, program, run, usually_on,
                     wait_until)
from support.kernels import only_if
from support.scenarios import (TOGETHER_ENVIRONMENT, load_modules, noted_pids, scenarios, together_arguments,
                               together_failures)
from support.why_recordings import forget_test_recordings, record, record_for_test, replayed_on_host

FAILING = program("failing")
SCENARIOS = scenarios()
LATE_ERRORS = program("late_errors")


def prepare():
    forget_test_recordings()


def counted(script):
    """A command that adds a line to ./runs each time."""
    return "sh", "-c", f"echo >>runs; {script}"


def runs():
    return len(Path("runs").read_text())


class WhyCase(TestCase):
    def recorded_json(self, *arguments, **options):
        return json.loads(record_for_test(self, "--format", "json", *arguments, **options))

    def assert_right(self, name, failure):
        self.assertEqual(SCENARIOS[name].judge(failure), "right", failure)


class Origins(WhyCase):
    @replayed_on_host
    @usually_on("newest")
    def test_the_deciding_test_is_named_or_the_answer_says_why_not(self):
        names = [name for name, each in SCENARIOS.items() if each.command == "failing"]
        names += ["listen_udp", "tun_type", "pipe_ioctl", "inotify_none", "uidmap_other",
                  "connect_closed", "send_nowhere", "epoll_twice", "pidfd_flags", "msync_both",
                  "ip_veth_mtu", "ionice_as_user"]
        seccomp = dataclasses.replace(SCENARIOS["uidmap_other"], scenario="seccomp_denial", syscall="chdir")
        chosen = [*(SCENARIOS[name] for name in names), seccomp]
        load_modules()
        answer = self.recorded_json(*together_arguments(chosen), env=TOGETHER_ENVIRONMENT, timeout=1500)
        found = together_failures(chosen, answer, noted_pids())
        denied = found.pop("seccomp_denial")
        self.assertIsNone(denied["origin"])
        self.assertIn("seccomp", denied["reason"])
        for name, failure in found.items():
            with self.subTest(name):
                # build_open_flags is notrace, and calls nothing after its tests.
                if name == "openat2_mode" and SCENARIOS[name].judge(failure) == "inexact":
                    self.assertIn(SCENARIOS[name].right_lines()[0],
                                  [place["line"] for place in (failure["origin"], *failure["candidates"])])
                else:
                    self.assert_right(name, failure)
        self.assertLessEqual(answer["runs"], 4)
        self.assertEqual(found["tcp_keepidle"]["origin"]["values"], {"val": 0})
        self.assertIn("CAP_SYS_ADMIN", found["ionice_as_user"]["origin"]["values"]["capability"])
        self.assertEqual(found["mount_tmpfs_size"]["messages"], ["tmpfs: Bad value for 'size'"])
        self.assertEqual(found["connect_closed"]["stored"][0]["read"]["function"], "__inet_stream_connect")
        self.assertEqual([(each["from"], each["to"]) for each in found["pipe_ioctl"]["replaced"]],
                         [("ENOIOCTLCMD", "ENOTTY")])
        self.assertTrue(found["listen_udp"]["origin"]["unconditional"])
        self.assertTrue(found["ip_veth_mtu"]["netlink"])
        self.assertIn("netlink_sendmsg", [call["function"] for call in found["ip_veth_mtu"]["calls"]])

    @replayed_on_host
    @usually_on("6.1")
    def test_text_shows_the_test_while_another_task_fails_the_same_call_for_another_reason(self):
        self.start("sh", "-c", f"while sleep 0.3; do {FAILING} uidmap_zero_count; done >/dev/null")
        text = record_for_test(self, "--rerun", "--", *counted(f"exec {FAILING} uidmap_overlap"))
        line = SCENARIOS["uidmap_overlap"].right_lines()[0]
        self.assertIn("write(3, …) failed with EINVAL\n"
                      f"  kernel/user_namespace.c:{line} in map_write\n"
                      f"    {line - 1}    /* Do the ranges in extent overlap any previous extents? */\n"
                      f"  > {line}    if (mappings_overlap(&new_map, &extent))\n"
                      f"    {line + 1}            goto out;\n"
                      "  called from proc_uid_map_write, vfs_write, ksys_write\n", text)
        self.assertRegex(text, r"\d+ other failed calls?: .*ENOENT")
        self.assertEqual(runs(), 2)

    @replayed_on_host
    @usually_on("newest")
    def test_the_failure_that_the_command_reports_is_chosen_and_not_those_after_it(self):
        # mv goes on to try its target as a directory, to look at its source, and to look for a locale.
        failure, = self.recorded_json("--rerun", "mv", "/run/missing", "/run/target",
                                      env={"LANG": "C.UTF-8"})["failures"]
        self.assertEqual((failure["syscall"], failure["path"]), ("renameat2", "/run/missing"))
        self.assertEqual((failure["origin"]["file"], failure["origin"]["exact"]), ("fs/namei.c", True))
        self.assertRegex(failure["origin"]["source"], r"if \(d_is_negative\((old_)?dentry\)")


@usually_on("6.1")
class Reasons(WhyCase):
    @replayed_on_host
    @only_if(lambda kernel: kernel.series == "6.1")
    def test_errors_that_come_late_or_from_elsewhere_are_found_with_their_reasons(self):
        table = scenarios("commands")
        table["no_route"] = dataclasses.replace(table["py_no_route_to_host"], scenario="no_route",
                                                command=f"ip netns exec arp {LATE_ERRORS} connect 10.77.0.9")
        chosen = [table[name] for name in ("no_route", "ring_open_directory", "bpf_no_result", "fsconfig_size",
                                           "pivot_root_not_mount", "exec_crlf_shebang", "root_protected_regular")]
        self.addCleanup(run, "sysctl", "-w", "fs.protected_regular=0")
        with contextlib.ExitStack() as stack:
            for each in chosen:
                stack.enter_context(each.set_up())
            # The connection fails on the kernel's timers. On a busy host, a run very seldom misses it.
            for _ in range(3):
                Path("pids").unlink(missing_ok=True)
                answer = self.recorded_json(*together_arguments(chosen), env=TOGETHER_ENVIRONMENT, timeout=1500)
                found = together_failures(chosen, answer, noted_pids())
                if all(found.values()) and "connect did not fail in this way" not in " ".join(found["no_route"]["notes"]):
                    break
        self.assertNotIn(None, found.values(), answer)
        for each in chosen:
            with self.subTest(each.scenario):
                failure = found[each.scenario]
                # On 6.1, what can be read for this unprobeable function leaves two of its tests.
                if each.scenario == "pivot_root_not_mount" and each.judge(failure) == "inexact":
                    lines = [place["line"] for place in (failure["origin"], *failure["candidates"])]
                    self.assertEqual(len(lines), 2)
                    self.assertIn(each.right_lines()[0], lines)
                else:
                    self.assertEqual(each.judge(failure), "right", failure)
                self.assertIn(each.message, " ".join(found[each.scenario]["messages"]))
        self.assertEqual(found["no_route"]["through"], "SO_ERROR")
        self.assertEqual(found["exec_crlf_shebang"]["lookup"], "/bin/sh\r")
        self.assertEqual(found["root_protected_regular"]["origin"]["values"]["sysctl protected_regular"], 2)

    def test_a_module_that_will_not_load_is_explained_in_its_init_function(self):
        scenario = scenarios("commands")["module_too_many_parts"]
        with scenario.set_up():
            [failure] = self.recorded_json("--rerun", "--", "sh", "-c", scenario.command)["failures"]
        # modprobe unpacks a compressed module itself, and then has no file to pass.
        self.assertIn(failure["syscall"], ("finit_module", "init_module"))
        self.assertEqual(dataclasses.replace(scenario, syscall=failure["syscall"]).judge(failure), "right", failure)


@usually_on("6.1")
class Functions(WhyCase):
    @replayed_on_host
    def test_a_function_that_fails_in_a_kernel_thread_is_explained(self):
        scenario = scenarios("functions")["call_in_kernel_thread"]
        helper = Path("/proc/sys/kernel/modprobe")
        self.addCleanup(helper.write_text, helper.read_text())
        with scenario.set_up():
            failure = self.recorded_json("--rerun", *scenario.argv())["failures"][-1]
        self.assertEqual(scenario.judge(failure), "right", failure)
        self.assertEqual((failure["returned"], failure["calls"][-1]["function"]),
                         ("-EACCES", "call_usermodehelper_exec_async"))

    def test_a_librarys_failure_is_followed_into_the_kernel(self):
        text = linetrace("why", "--rerun", "-x", "libc", "--call", "fopen", program("library_failures"), "fopen",
                         "/dev/null/below", env={"LC_ALL": "C"}).stdout
        self.assertRegex(text, r'(?s)^fopen\(\) returned NULL\n.*it set errno to ENOTDIR at .*\n'
                               r'because openat\("/dev/null/below", …\) failed with ENOTDIR\n  fs/namei.c:\d+ in link_path_walk\n')

    def test_without_debuginfo_the_recording_still_gives_the_line_later(self):
        bare = json.loads(record("why.dat", "--rerun", "--format", "json", FAILING, "mount_tmpfs_size",
                                 debuginfo=False).stdout)["failures"][0]
        self.assertEqual((bare["origin"]["function"], bare["origin"]["file"], bare["origin"]["exact"]),
                         ("shmem_parse_one", None, False))
        self.assertGreater(bare["origin"]["offset"], 0)
        self.assertEqual(bare["calls"][0]["function"], "vfs_parse_fs_param")
        self.assertEqual(bare["messages"], ["tmpfs: Bad value for 'size'"])
        later = linetrace_json("why", "-i", "why.dat", status=None)["failures"][0]
        # With 5.10's code, the probes that were chosen without debuginfo leave a second test that fits.
        self.assertEqual(SCENARIOS["mount_tmpfs_size"].judge(later), "inexact" if kernel().series == "5.10" else "right")
        self.assertIn(SCENARIOS["mount_tmpfs_size"].right_lines()[0],
                      [place["line"] for place in (later["origin"], *later["candidates"])])


@usually_on("6.1")
class CompatCalls(WhyCase):
    """The kernels enter a 32-bit system call in different ways, so this runs on both."""

    @replayed_on_host
    def test_32_bit_calls_are_named_and_ranked_by_their_own_numbers(self):
        # See compat_calls.c for what each of these numbers would be mistaken for.
        answer = self.recorded_json("--rerun", program("compat_calls"), status=None)
        self.assertEqual(answer["other_failures"], {"fgetxattr EBADF": 1, "compat_syscall_12 EPERM": 1,
                                                    "chdir EPERM": 1, "compat_syscall_17 ENOSYS": 1,
                                                    "fstat64 EBADF": 1, "close EBADF": 1})
        failure, = answer["failures"]
        self.assertEqual((failure["syscall"], failure["errno"]), ("dup3", "EINVAL"))
        self.assert_right("dup3_same", failure)
        self.assertEqual(failure["notes"], ["this is a 32-bit system call, number 330"])


@usually_on("6.1")
class Recordings(WhyCase):
    def test_a_saved_recording_is_a_trace_that_gives_the_same_answer_unless_it_is_damaged(self):
        live = linetrace("why", "--rerun", "--user", "nobody", "--save", "why.dat", "chroot", "/run", "true").stdout
        self.assertIn("chroot(…) failed with EPERM", live.replace('"/run", ', ""))
        self.assertRegex(run("trace-cmd", "report", "why.dat").stdout, r"failure: .* error=1 .* comm=chroot")
        whole = Path("why.dat").read_bytes()
        self.assertEqual(run(LINETRACE, "why", "-i", "why.dat").stdout, live)
        for damaged in (whole[:-4096], whole[:-1], whole[:9000] + bytes([whole[9000] ^ 1]) + whole[9001:]):
            Path("why.dat").write_bytes(damaged)
            self.assertIn("cut short or damaged", linetrace("why", "-i", "why.dat", status=125).stderr)


@usually_on("newest")
class Reruns(WhyCase):
    @replayed_on_host
    def test_without_rerun_one_run_suggests_the_specs_that_find_the_line_in_one_more(self):
        command = counted(f"exec {FAILING} uidmap_zero_count")
        text = linetrace("why", *command, status=1).stdout
        self.assertEqual(runs(), 1)
        self.assertIn("in map_write (inexact)", text)
        advice = re.search(r"add --rerun, or for a single run (-L map_write.*)", text)[1]

        failure, = self.recorded_json("--rerun", "--branches", *advice.split(), *command)["failures"]
        self.assertEqual(runs(), 2)
        self.assert_right("uidmap_zero_count", failure)
        lines = [branch["from"]["line"] for branch in failure["branches"]
                 if branch["from"]["function"] == "map_write"]
        first = kernel().line_of("kernel/user_namespace.c", "if ((*ppos != 0)", "ssize_t map_write(")
        self.assertEqual(lines[0], first)
        self.assertIn(failure["origin"]["line"], lines)
        self.assertNotIn(SCENARIOS["uidmap_overlap"].right_lines()[0], lines)
        self.assertTrue(failure["branches_complete"])
        self.assertEqual({branch["taken"] for branch in failure["branches"]}, {True, False})

    def test_a_terminal_is_asked_first_and_a_rerun_that_succeeds_is_noticed(self):
        master, terminal = pty.openpty()
        self.addCleanup(os.close, master)
        self.addCleanup(os.close, terminal)
        command = counted(f"[ -e again ] || {{ : >again; exec {FAILING} uidmap_overlap; }}")
        why = self.start(LINETRACE, "why", "--format", "json", *command, stdin=terminal, stderr=terminal)
        shown = b""
        while b"[y/N]" not in shown:
            self.assertTrue(select.select([master], [], [], 200)[0], shown)
            shown += os.read(master, 4096)
        self.assertEqual(runs(), 1)
        os.write(master, b"y\n")
        failure, = json.loads(why.stdout.read())["failures"]
        self.assertEqual((why.wait(), runs()), (1, 2))
        self.assertFalse(failure["origin"]["exact"])
        self.assertRegex(failure["notes"][0], "rerun behaved differently.*exited with 0")

    @replayed_on_host
    def test_a_process_that_keeps_failing_is_watched_and_left_running(self):
        loop = self.start("sh", "-c", f"while sleep 0.3; do {FAILING} uidmap_overlap; done >/dev/null")
        failure, = self.recorded_json("--pid", loop.pid, "--errno", "EINVAL")["failures"]
        self.assert_right("uidmap_overlap", failure)
        self.assertIsNone(loop.poll())


@usually_on("newest")
class Endings(WhyCase):
    def test_a_signal_ends_the_command_and_leaves_nothing_to_explain(self):
        why = self.start(LINETRACE, "why", "--rerun", *counted("echo $$ >pid; exec /bin/sleep 1000"),
                         env={"LC_ALL": "C"})
        wait_until(lambda: Path("pid").exists() and (pid := Path("pid").read_text().strip())
                   and "(sleep) S" in Path("/proc", pid, "stat").read_text())
        why.send_signal(signal.SIGTERM)
        self.assertRegex(why.stdout.read(), "^no (failure to explain|system call failed)")
        self.assertEqual((why.wait(), runs()), (1, 1))

    def test_a_missing_command_and_a_mistyped_system_call_are_errors(self):
        linetrace("why", "no-such-command", status=127)
        self.assertIn("no system call named 'wirte'",
                      linetrace("why", "--syscall", "wirte", "true", status=2).stderr)

    @usually_on("6.1")  # Newer kernels keep the option for each instance.
    @only_if(lambda kernel: kernel.series in ("5.10", "6.1"))
    def test_func_stack_trace_is_refused_and_left_on_and_the_command_never_runs(self):
        # The option's file is there while the function tracer is, and a filter keeps that cheap.
        instance = TRACEFS / "instances/stranger"
        instance.mkdir()
        self.addCleanup(instance.rmdir)
        (instance / "set_ftrace_filter").write_text("proc_uid_map_write")
        (instance / "current_tracer").write_text("function")
        option = instance / "options/func_stack_trace"
        option.write_text("1")
        self.addCleanup(option.write_text, "0")
        error = linetrace("why", *counted("true"), status=125).stderr
        self.assertIn("func_stack_trace is on", error)
        self.assertEqual(option.read_text(), "1\n")
        self.assertFalse(Path("runs").exists())
