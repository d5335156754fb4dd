"""`linetrace why -x`: the test that made a function of a program or library fail."""

from support import TestCase, compile_program, line_of, linetrace, linetrace_json, program, program_source

PROGRAM = program("library_failures")
SOURCE = program_source("library_failures")
PORT_CHECK = ("-x", PROGRAM, "--call", "port_check", "--when", "$retval != 0")


def failure_of(*arguments):
    answer = linetrace_json("why", *arguments)
    failure, = answer["failures"]
    return failure, answer


class Programs(TestCase):
    def test_a_result_is_followed_through_memory_and_recursion_to_its_test(self):
        for text, status, function, test, values in [
            ("99999", 2, "number_read", "if (sum > parser->limit)", {"sum": 99999}),
            ("1x", 3, "digit_read", "if (*parser->text < '0'", {"*parser->text": ord("x")}),
            ("", 1, "port_check", "if (!*text)", {"*text": 0}),
        ]:
            with self.subTest(text):
                failure, answer = failure_of(*PORT_CHECK, "--", PROGRAM, "own", text)
                origin = failure["origin"]
                self.assertEqual((failure["call"], failure["returned"], failure["syscall"], failure["errno"]),
                                 ("port_check", str(status), None, None))
                self.assertEqual((origin["function"], origin["line"], origin["exact"]),
                                 (function, line_of(SOURCE, test), True))
                self.assertLessEqual(values.items(), origin["values"].items())
                self.assertEqual((answer["runs"], answer["status"]), (1, status))

    def test_a_call_in_a_thread_of_a_child_is_seen_and_its_recording_gives_the_same_answer(self):
        live = linetrace("why", *PORT_CHECK, "--save", "why.dat", "--", PROGRAM, "thread", "70000").stdout
        self.assertIn("  with sum = 70000\n  called from " + "number_read, " * 4 + "port_check, port_check_in_thread\n",
                      live)
        self.assertIn(f":{line_of(SOURCE, 'parser->status = TOO_LARGE')} in number_read, and read at ", live)
        self.assertEqual(linetrace("why", "-i", "why.dat").stdout, live)

    def test_a_result_that_is_no_failure_is_not_explained(self):
        for arguments in [(*PORT_CHECK, "--", PROGRAM, "own", "80"),
                          (*PORT_CHECK[:4], "--", PROGRAM, "own", "99999"),
                          (*PORT_CHECK[:5], "$retval > 2", "--", PROGRAM, "own", "99999")]:
            with self.subTest(arguments):
                self.assertEqual(linetrace("why", *arguments, status=1).stdout, "no call of the function failed\n")

    def test_regcomp_is_followed_to_the_function_that_found_the_fault(self):
        for pattern, function in [("a(b[c", "parse_bracket_exp"), ("(a)(b", "parse_sub_exp"),
                                  ("a{2,1}", "parse_dup_op")]:
            with self.subTest(pattern):
                failure, _ = failure_of("-x", "libc", "--call", "regcomp", "--when", "$retval != 0", "--",
                                        PROGRAM, "regcomp", pattern)
                self.assertEqual(failure["origin"]["function"], function)
                self.assertEqual(failure["calls"][-1]["function"], "main")

    def test_a_failed_system_call_below_a_library_is_pointed_out(self):
        failure, _ = failure_of("-x", "libc", "--call", "fopen", "--", PROGRAM, "fopen", "missing")
        self.assertEqual(failure["returned"], "NULL")
        self.assertIn(("__libc_open64", "-1"), [(each["function"], each["returned"]) for each in failure["causes"]])
        self.assertIn("a system call failed with ENOENT", failure["notes"][0])
        # free() puts errno back as it was, and is not where it came from.
        [stored] = failure["set"]
        self.assertEqual((stored["variable"], stored["value"]), ("errno", "ENOENT"))
        self.assertIn(stored["at"]["function"], ("__libc_open64", "__syscall_cancel"))

    def test_errno_and_a_librarys_own_error_are_followed_to_their_tests(self):
        failure, _ = failure_of("-x", "libc", "--call", "iconv_open", "--when", "$retval == -1", "--",
                                PROGRAM, "iconv_open", "NO-SUCH-SET")
        self.assertEqual([(each["variable"], each["value"], each["at"]["function"]) for each in failure["set"]],
                         [("errno", "EINVAL", "iconv_open")])
        for text, errors, test in [("-1", {"errno": "ERANGE", "last_error": "TOO_LARGE"}, "if (*text == '-')"),
                                   ("x", {"last_error": "NOT_A_DIGIT"}, "if (*text > '9')")]:
            with self.subTest(text):
                failure, _ = failure_of("-x", PROGRAM, "--call", "number_open", "--", PROGRAM, "open", text)
                self.assertEqual({each["variable"]: each["value"] for each in failure["set"]}, errors)
                self.assertEqual({each["decided"]["line"] for each in failure["set"]}, {line_of(SOURCE, test)})

    def test_getaddrinfo_and_a_system_call_in_assembly(self):
        failure, _ = failure_of("-x", "libc", "--call", "getaddrinfo", "--when", "$retval != 0", "--",
                                PROGRAM, "getaddrinfo", "http")
        self.assertEqual((failure["returned"], failure["origin"]["function"]), ("-2", "getaddrinfo"))
        failure, _ = failure_of("-x", "libc", "--call", "mkdir", "--", "mkdir", ".")
        self.assertEqual(failure["set"][0]["value"], "EEXIST")

    def test_a_helpers_minus_one_is_not_taken_for_an_errno(self):
        built = compile_program("""
            __attribute__((noipa)) int slot_find(int n) { return n > 1 ? n : -1; }
            __attribute__((noipa)) int slot_take(int n)
            {
                int ret = slot_find(n);
                if (ret == -1)
                    return -28;
                return slot_find(ret + 1);
            }
            int main(int n, char **v) { return !!slot_take(n); }
        """, "-O2")
        self.assertIn("\n  with ret = -1\n", linetrace("why", "-x", built, "--call", "slot_take", built).stdout)

    def test_an_unknown_function_is_an_error(self):
        self.assertIn("port_chek", linetrace("why", "-x", PROGRAM, "--call", "port_chek", "true", status=125).stderr)
