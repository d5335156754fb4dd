"""The guest is what the other tests take it for."""

import os

from support import TRACEFS, TestCase, kernel, program, run, tracing_state


class Guest(TestCase):
    def test_runs_the_kernel_under_test_with_kaslr(self):
        self.assertEqual(os.uname().release, kernel().release)
        self.assertNotIn("nokaslr", run("cat", "/proc/cmdline").stdout)

    def test_every_failing_scenario_fails_with_einval(self):
        for name in ("uidmap_zero_count", "uidmap_overlap", "pipe2_flags", "mount_tmpfs_size",
                     "tcp_keepidle", "openat2_mode"):
            self.assertEqual(run(program("failing"), name, status=1).stdout, f"{name}: EINVAL\n")

    def test_a_forgotten_probe_shows_in_the_tracing_state(self):
        before = tracing_state()
        with open(os.open(TRACEFS / "kprobe_events", os.O_WRONLY), "wb", buffering=0) as events:
            events.write(b"p:forgotten/probe do_exit\n")
            added = tracing_state() - before
            events.write(b"-:forgotten/probe\n")
        self.assertIn("dynamic_events: p:forgotten/probe do_exit", added)
