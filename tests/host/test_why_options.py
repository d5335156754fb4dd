"""What `linetrace why` refuses before it needs root."""

from pathlib import Path

from support import TestCase, linetrace


class Options(TestCase):
    def test_a_command_line_that_cannot_be_met_is_a_usage_error(self):
        for words, complaint in [
            ((), "nothing to watch"),
            (("--errno", "EINVAL,EWHAT", "true"), "'EWHAT' is no errno"),
            (("--errno", "0", "true"), "'0' is no errno"),
            (("--syscall", "", "true"), "empty"),
            (("--format", "html", "true"), "not text or json"),
            (("-x", "ls", "-L", "main", "true"), "-x needs --call"),
            (("-x", "ls", "--call", "main", "--pid", "1"), "-x takes a COMMAND"),
            (("--when", "$retval < 0", "true"), "--when needs --call"),
            (("--call", "f", "--when", "len < 0", "true"), "not a comparison of $retval"),
            (("--call", "f", "--when", "$retval == -EWHAT", "true"), "not a comparison of $retval"),
            (("--call", "f", "--syscall", "open", "true"), "cannot be used together"),
            (("-L", "vfs_write%return", "true"), "takes no values"),
            (("--pid", "1", "--all"), "only one of"),
        ]:
            with self.subTest(words):
                self.assertIn(complaint, linetrace("why", *words, status=2).stderr)

    def test_a_recording_is_not_mixed_with_a_capture(self):
        for words in (["true"], ["--pid", "1"], ["-L", "map_write"], ["--save", "other"], ["--user", "nobody"]):
            with self.subTest(words):
                self.assertIn("-i analyses a recording", linetrace("why", "-i", "a.dat", *words, status=2).stderr)

    def test_a_file_that_is_no_recording_is_refused(self):
        for content in (b"", b"\x17\x08Dtracing6\0", b"\x17\x08Dtracing7\0" + bytes(8192), bytes(range(256))):
            with self.subTest(content[:12]):
                Path("recording").write_bytes(content)
                self.assertIn("is not a recording", linetrace("why", "-i", "recording", status=125).stderr)
