"""A scope that cannot be watched is refused before any planning, and needs no root for that."""

import os
import threading

from support import TestCase, linetrace


class Scope(TestCase):
    def refusal(self, status, *options):
        messages = {linetrace(subcommand, "-L", "f", *options, status=status).stderr
                    for subcommand in ("cover", "stream")}
        self.assertEqual(len(messages), 1)
        return messages.pop()

    def test_scopes_that_disagree_are_a_usage_error(self):
        self.assertIn("only one of", self.refusal(2, "--all", "--pid", 1))
        self.assertIn("only one of", self.refusal(2, "--tid", 1, "--pid", 1))
        self.assertIn("only once", self.refusal(2, "--pid", 1, "--pid", 2))
        self.assertIn("whole number", self.refusal(2, "--pid", 0))

    def test_a_cgroup_must_exist_and_a_name_must_fit_a_filter(self):
        self.assertIn("only one of", self.refusal(2, "--cgroup", "/", "--pid", 1))
        self.assertIn("no cgroup /no/such", self.refusal(125, "--cgroup", "/no/such"))
        self.assertIn("cannot have a quote", self.refusal(2, "--comm", 'a" || "b'))

    def test_rerun_needs_a_command(self):
        self.assertIn("--rerun acts on COMMAND", self.refusal(2, "--rerun"))

    def test_task_that_does_not_exist_is_named(self):
        self.assertIn("no process 99999999", self.refusal(125, "--pid", 99999999))
        self.assertIn("no thread 99999999", self.refusal(125, "--tid", 99999999))

    def test_user_must_exist_and_have_a_command_to_run(self):
        self.assertIn("--user acts on COMMAND", self.refusal(2, "--user", "nobody"))
        self.assertIn("no user named no-such", self.refusal(125, "--user", "no-such", "true"))

    def test_thread_given_as_a_process_gets_both_ways_forward(self):
        done = threading.Event()
        thread = threading.Thread(target=done.wait)
        thread.start()
        self.addCleanup(done.set)
        self.assertIn(f"give --tid {thread.native_id} or --pid {os.getpid()}",
                      self.refusal(125, "--pid", thread.native_id))
