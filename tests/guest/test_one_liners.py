"""The commands that docs/values.md opens with, and tracing from a symbol table alone."""

import os
import re
import signal

from support import LINETRACE, TestCase, kernel, linetrace, program, report, run, usually_on, without

STRIPPED = without("/usr/lib/debug", "/var/lib/dpkg")  # Naming the package to install is slow.


@usually_on("6.1")
class OneLiners(TestCase):
    def attach(self, *args):
        stream = self.start(*STRIPPED, LINETRACE, "stream", *args)
        self.assertIn("tracing at", stream.stderr.readline())
        return stream

    def interrupt(self, stream):
        stream.send_signal(signal.SIGINT)
        output = stream.communicate(timeout=60)[0]
        self.assertEqual(stream.returncode, 0)
        return output

    def test_what_is_typed_into_any_bash(self):
        stream = self.attach("-x", "bash", "-L", "readline%return +0($retval):string")
        run("bash", "--norc", "-i", input='echo "one"\n\n', env={"HISTFILE": "/dev/null"})
        self.assertEqual(re.findall(r"bash:0x\w+ readline: returned (.*)", self.interrupt(stream)),
                         [r'"echo \"one\""', '""', "NULL"])

    def test_the_argument_of_sleep(self):
        stream = self.attach("-x", "libc", "-L", "sleep:0 %di", "--duration", 5)
        run("perl", "-e", "sleep 1")
        self.assertRegex(stream.communicate(timeout=60)[0], r"perl-\d+ .* sleep arg1=0x1\n")
        self.assertEqual(stream.returncode, 0)

    def test_only_the_calls_of_fopen_that_fail(self):
        stream = self.attach("-x", "libc", "-L", "fopen%return file=$retval", "--filter", "file == 0")
        run("sum", "/etc/passwd", "nowhere", "/etc/group", status=1, env={"LC_ALL": "C"})
        self.assertEqual(re.findall(r"\bsum-.*fopen\w*: returned file=(.*)", self.interrupt(stream)),
                         ["0x0"])

    def test_the_matching_requests_of_one_server(self):
        os.symlink(program("server"), "server")
        server, _ = self.start("./server"), self.start("./server")
        stream = self.attach("-x", "./server", "-L", "dispatch:0 s->description:string",
                             "--filter", 'description ~ "SELECT*"', "--pid", server.pid)
        hits = {re.search(r"server-(\d+) .*\(description=(.*)\)", stream.stdout.readline()).groups()
                for _ in range(10)}
        self.assertEqual({pid for pid, _ in hits}, set(os.listdir(f"/proc/{server.pid}/task")))
        self.assertEqual({text for _, text in hits},
                         {'"SELECT name FROM users"', '"SELECT * FROM orders"'})
        server.kill()
        self.assertEqual(stream.wait(60), 0)

    def test_the_kernels_variables_in_the_report_and_beside_the_line(self):
        os.symlink(program("failing"), "failing")
        linetrace("record", "-L", "map_write ret extent.count", "./failing", "uidmap_zero_count",
                  status=1)
        line = kernel().line_of("kernel/user_namespace.c", "if (*pos && !isspace(", "map_write(")
        text = report()
        self.assertRegex(text, rf"user_namespace.c:{line}:.* ret=-22 \(EINVAL\) count=0\n")
        self.assertRegex(text, r"memdup_user_nul.* ret=<optimised out> count=<optimised out>\n")
        self.assertEqual(set(re.findall(r" count=(\d+)", text)), {"0"})
        self.assertRegex(linetrace("annotate").stdout, rf" {line} .* // ret=-22 \(EINVAL\) count=0\n")


@usually_on("newest")
class NoDebuginfo(TestCase):
    def test_a_stripped_library_has_entries_addresses_and_callers(self):
        symbols = run("nm", "-D", "/lib/x86_64-linux-gnu/libc.so.6").stdout
        address = int(re.search(r"(\w+) . unshare@", symbols)[1], 16)
        done = run(*STRIPPED, LINETRACE, "record", "--stacks", "-x", "libc", "-L", "unshare $arg1",
                   "-L", f"{address + 7:#x} result=%ax:s64", "-F", program("failing"),
                   "uidmap_overlap", status=1)
        self.assertIn("unshare has no lines, so only its entry is traced", done.stderr)
        self.assertRegex(report(), rf"libc.so.6:{address:#x} unshare arg1=0x10000000\n"
                                   r"\tcalled from write_uid_map at \S*failing.c:\d+\n(\t.*\n)*"
                                   rf".*libc.so.6:{address + 7:#x} unshare result=0\n")

    def test_a_kernel_has_entries_returns_and_callers(self):
        done = run(*STRIPPED, LINETRACE, "stream", "--stacks",
                   "-L", "proc_uid_map_write text=+0(%si):ustring size=$arg3:u",
                   "-L", "proc_uid_map_write%return $retval:s64", program("failing"),
                   "uidmap_zero_count", status=1)
        self.assertIn("has no lines, so only its entry is traced", done.stderr)
        cut = r"\n\t\(the stack is cut short: a return probe"  # 5.10 cannot unwind past one.
        caller = r"\n\tcalled from vfs_write\+0x\w+ "
        self.assertRegex(done.stdout, r'proc_uid_map_write text="0 0 0\\n" size=6' + f"({caller}|{cut})")
        self.assertRegex(done.stdout, r"proc_uid_map_write: returned -22 \(EINVAL\)" + caller)
