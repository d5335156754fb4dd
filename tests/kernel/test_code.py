"""The decoding of a real kernel, and the checking of maps against it."""

from cross.compare import FAULTS, compare, decode, routines_of
from support import TestCase, kernel, linetrace, run, usually_on
from support.code import address_of, tool


class Decoding(TestCase):
    def test_agrees_with_objdump_and_offers_nothing_harmful(self):
        counts, wrong = compare(kernel().vmlinux, slice(9000, 11500))
        self.assertEqual({fault: wrong[fault][:5] for fault in FAULTS if wrong[fault]}, {})
        # Over a third of this stretch is the notrace code of the scheduler's tracepoints.
        probeable = counts["instructions"] - counts["withheld: with their function"]
        self.assertGreater(probeable, 0.5 * counts["instructions"])
        self.assertGreater(counts["offered"], 0.95 * probeable)
        for reason in ("jump label", "retpoline", "static call", "suit the processor", "optimised probe"):
            self.assertTrue(any(reason in name for name in counts), reason)

    @usually_on("6.1")
    def test_no_probe_sees_the_flags_that_the_allocators_exchange_leaves(self):
        vmlinux = kernel().vmlinux
        entry = address_of(vmlinux, "kmem_cache_free")
        code = next(decode(vmlinux, "kernel", [r for r in routines_of(vmlinux) if r[0][0] == entry]))[2]
        after = [code[i + 1] for i, at in enumerate(code) if at.callee == "this_cpu_cmpxchg16b_emu"]
        self.assertTrue(after)
        self.assertEqual([at for at in after if not at.hazard], [])


class Verify(TestCase):
    def assert_refused(self, reason, *changes):
        run(tool("tamper_map"), "good.map", "bad.map", *changes)
        self.assertIn(reason, run(tool("verify_map"), "bad.map", kernel().vmlinux, status=125).stderr)

    def test_tampered_kernel_sites_are_refused(self):
        vmlinux = kernel().vmlinux
        linetrace("probes", *kernel().options, "-L", "vfs_read:0", "-L", "fs/pipe.c", "-o", "good.map")
        run(tool("verify_map"), "good.map", vmlinux)
        code = [at for _, refused, code, _ in decode(vmlinux, "kernel", routines_of(vmlinux)[9000:11500])
                for at in code if not refused]
        prefixed = next(at for at in code if at.kind == "call" and at.size == 6 and not at.target and "retpoline" in at.hazard)
        self.assert_refused("retpoline", f"address={prefixed.address}")
        self.assert_refused("not the start", f"address={prefixed.address + 1}")
        self.assert_refused("noinstr", f"address={address_of(vmlinux, 'do_syscall_64')}")
        self.assert_refused("another place", "anchor=vfs_write")

    def test_checking_a_map_does_not_index_the_kernel(self):
        linetrace("probes", *kernel().options, "-L", "fs/pipe.c", "-L", "s_next", "-o", "good.map")
        run(tool("verify_map"), "good.map", kernel().vmlinux, env={"XDG_CACHE_HOME": str(self.dir / "cache")})
        self.assertEqual(list(self.dir.glob("cache/*/*")), [])


class Globs(TestCase):
    def test_a_glob_with_nothing_to_probe_fails_only_when_it_is_alone(self):
        plan = "probes", *kernel().options, "-L", "asm_exc_*"
        self.assertIn("cannot probe asm_exc_*", linetrace(*plan, status=125).stderr)
        self.assertIn("asm_exc_* is not traced: it is the kernel's entry code", linetrace(*plan, "-L", "vfs_read").stderr)
