"""Root harms no file on another user's behalf: not by writing a result, nor by reading source."""

import os
import shutil
from pathlib import Path

from support import TestCase, linetrace, prepared, program, run, usually_on, wait_until

NOBODY = 65534
TICKER = program("ticker")
TICK = ("-x", TICKER, "-L", "tick")
SECRET = "/run/linetrace-test-secret.c"
WRITERS = {"record": ("record", *TICK, "-F"), "stream": ("stream", *TICK), "cover": ("cover", *TICK)}


def prepare():
    run("gcc", "-g", "-xc", "-", "-o", prepared("files-nosy"),
        input=f'#line 1 "{SECRET}"\nint main(void)\n{{\n\treturn 0;\n}}\n')


@usually_on("newest")
class Outputs(TestCase):
    def test_a_link_that_another_user_planted_is_not_followed(self):
        os.mkdir("sticky")
        os.chmod("sticky", 0o1777)
        Path("victim").write_text("precious")
        os.symlink(self.dir / "victim", "sticky/file")
        os.symlink(self.dir, "sticky/directory")
        for link in ("file", "directory"):
            os.chown(f"sticky/{link}", NOBODY, NOBODY, follow_symlinks=False)
        for name, output in (*((name, "sticky/file") for name in WRITERS), ("record", "sticky/directory/victim")):
            with self.subTest(name):
                done = linetrace(*WRITERS[name], "-o", output, "touch", "ran", status=125)
                self.assertIn(f"cannot write {output}", done.stderr)
                self.assertEqual((Path("victim").read_text(), Path("ran").exists()), ("precious", False))

    def test_dev_stderr_is_written_and_stays_a_link(self):
        for name in WRITERS:
            with self.subTest(name), open("log", "w+b") as log:
                linetrace(*WRITERS[name], "-o", "/dev/stderr", TICKER, 1, stderr=log)
                self.assertIn(b"\x17\x08Dtracing" if name == "record" else b"total += number",
                              Path("log").read_bytes())
                self.assertTrue(os.path.islink("/dev/stderr"))

    def test_a_stream_that_fills_the_disk_leaves_the_earlier_file(self):
        os.mkdir("small")
        run("mount", "-t", "tmpfs", "-o", "size=16k", "none", "small")
        self.addCleanup(run, "umount", self.dir / "small")
        Path("small/out").write_text("earlier")
        done = linetrace("stream", *TICK, "-o", "small/out", TICKER, 500, status=125)
        self.assertIn("No space left", done.stderr)
        self.assertEqual((os.listdir("small"), Path("small/out").read_text()), (["out"], "earlier"))


@usually_on("6.1")
class Sources(TestCase):
    def setUp(self):
        Path(SECRET).write_text("int main(void)\n{ /* hunter2 */\n\treturn 0;\n}\n")
        self.addCleanup(os.unlink, SECRET)
        shutil.copy(prepared("files-nosy"), "nosy")

    def listing(self, path="./nosy"):
        done = linetrace("list", "-x", path, "-L", "main")
        return done.stdout + done.stderr

    def test_source_is_read_with_the_rights_of_the_programs_owner(self):
        os.chmod(SECRET, 0o600)
        self.assertIn("hunter2", self.listing())
        os.chown("nosy", NOBODY, NOBODY)
        text = self.listing()
        self.assertNotIn("hunter2", text)
        self.assertIn(f"{SECRET} is left unread", text)
        self.assertNotIn("hunter2", linetrace("cover", "--format", "json", "-x", "./nosy", "-L", "main", "./nosy").stdout)
        os.chmod(SECRET, 0o644)
        self.assertIn("hunter2", self.listing())

    def test_a_link_of_the_owner_leads_no_further_than_the_owner_could_go(self):
        shutil.move(SECRET, "private.c")
        os.chmod("private.c", 0o600)
        os.symlink(self.dir / "private.c", SECRET)
        os.chown(SECRET, NOBODY, NOBODY, follow_symlinks=False)
        self.assertNotIn("hunter2", self.listing())

    def test_a_path_in_a_container_never_means_the_hosts_file(self):
        inside = self.start("unshare", "--mount", "sh", "-ec", "mount -t tmpfs none /run; : >ready; exec sleep 1000")
        wait_until(Path("ready").exists)
        root = f"/proc/{inside.pid}/root"
        self.assertNotIn("hunter2", self.listing(f"{root}{self.dir}/nosy"))
        Path(root + SECRET).write_text("int main(void)\n{ /* its own */\n\treturn 0;\n}\n")
        self.assertIn("its own", self.listing(f"{root}{self.dir}/nosy"))
