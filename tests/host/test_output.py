"""-o writes through links, into devices, FIFOs and descriptors, and replaces a file whole."""

import os
import resource
import signal
import socket
import stat
from pathlib import Path

from support import ROOT, TestCase, linetrace

TRACE = ROOT / "tests/data/v1.dat"


def annotate(output, **options):
    return linetrace("annotate", TRACE, "-o", output, **options)


class Output(TestCase):
    def setUp(self):
        self.report = annotate("-").stdout
        self.assertIn("descend", self.report)

    def test_links_are_written_through(self):
        os.makedirs("a/b")
        Path("a/old").write_text("earlier")
        for link, target in (("down", "a/b"), ("a/b/up", "../old"), ("chain", self.dir / "down/up"),
                             ("dangling", "down/../new")):
            os.symlink(target, link)
        for link, file in (("chain", "a/old"), ("dangling", "a/new")):
            annotate(link)
            self.assertTrue(os.path.islink(link))
            self.assertEqual(Path(file).read_text(), self.report)
        self.assertEqual(sorted(os.listdir("a")), ["b", "new", "old"])

    def test_a_descriptor_is_written_at_its_offset(self):
        with open("log", "w", buffering=1) as log:
            os.symlink(f"/proc/self/fd/{log.fileno()}", "stderr")
            for name in ("stderr", f"/dev/fd/{log.fileno()}"):
                log.write("before\n")
                annotate(name, pass_fds=[log.fileno()])
        self.assertEqual(Path("log").read_text(), 2 * ("before\n" + self.report))
        self.assertTrue(os.path.islink("stderr"))

    def test_a_descriptor_may_be_a_socket(self):
        ours, theirs = socket.socketpair()
        with ours, ours.makefile() as received:
            with theirs:
                annotate(f"/dev/fd/{theirs.fileno()}", pass_fds=[theirs.fileno()])
            self.assertEqual(received.read(), self.report)

    def test_a_fifo_waits_for_its_reader(self):
        os.mkfifo("fifo")
        reader = self.start("cat", "fifo")
        annotate("fifo")
        self.assertEqual(reader.communicate()[0], self.report)
        self.assertTrue(stat.S_ISFIFO(os.stat("fifo").st_mode))

    def test_a_replaced_file_keeps_its_mode_and_a_new_one_obeys_the_umask(self):
        Path("old").touch()
        os.chmod("old", 0o664)
        for name, mode in (("old", 0o664), ("new", 0o640)):
            annotate(name, umask=0o027)
            self.assertEqual(stat.S_IMODE(os.stat(name).st_mode), mode)

    def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(self):
        def limit():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        Path("out").write_text("earlier")
        self.assertIn("cannot write out: File too large", annotate("out", preexec_fn=limit, status=125).stderr)
        self.assertEqual((os.listdir(), Path("out").read_text()), (["out"], "earlier"))

    def test_what_cannot_be_written_is_named(self):
        os.symlink("loop", "loop")
        Path("file").touch()
        for name, cause in (("loop", "Too many levels"), (".", "Is a directory"), ("./", "Is a directory"),
                            ("file/", "Not a directory"), ("file/x", "Not a directory"),
                            ("none/x", "No such file"), ("/dev/fd/3", "descriptor 3 is not open"),
                            ("/dev/fd/77", "descriptor 77 is not open")):
            with self.subTest(name):
                self.assertIn(f"cannot write {name}: {cause}", annotate(name, status=125).stderr)
        self.assertEqual(sorted(os.listdir()), ["file", "loop"])
