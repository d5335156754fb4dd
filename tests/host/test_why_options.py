"""What `linetrace why` refuses before it needs root."""

from support import TestCase, linetrace


class Options(TestCase):
    def test_a_command_line_that_cannot_be_met_is_a_usage_error(self):
        for words, complaint in [
            ((), "nothing to watch"),
            (("--errno", "EINVAL,EWHAT", "true"), "'EWHAT' is no errno"),
            (("--errno", "0", "true"), "'0' is no errno"),
            (("--syscall", "", "true"), "empty"),
            (("--format", "html", "true"), "not text or json"),
            (("-x", "ls", "-L", "main", "true"), "-x does not apply"),
            (("-L", "vfs_write%return", "true"), "takes no values"),
            (("--pid", "1", "--all"), "only one of"),
        ]:
            with self.subTest(words):
                self.assertIn(complaint, linetrace("why", *words, status=2).stderr)
