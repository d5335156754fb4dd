"""tests/vm/guest boots again after a boot that hangs, and never runs a command twice."""

import os
from pathlib import Path

from support import ROOT, TestCase, run, usually_on

# Stands in for QEMU. Boot N prints line N of ./consoles, and hangs unless that has an exit status.
EMULATOR = r"""#!/bin/bash
echo >>boots
console=$(sed -n "$(wc -l <boots)p" consoles)
for argument; do
	case $argument in
	file,id=*) : >"${argument##*path=}" ;;
	file:*) echo "$console" >"${argument#file:}" ;;
	esac
done
[[ $console = *guest-status* ]] || exec sleep 60
"""


@usually_on("6.1")
class Boots(TestCase):
    def boot(self, *consoles, status, **variables):
        """Returns the number of boots, and what the script said."""
        Path("consoles").write_text("\n".join(consoles) + "\n")
        Path("qemu-system-x86_64").write_text(EMULATOR)
        Path("qemu-system-x86_64").chmod(0o755)
        done = run(ROOT / "tests/vm/guest", "true", status=status,
                   env={"PATH": f"{Path.cwd()}:{os.environ['PATH']}", "BOOT_LIMIT": "3", **variables})
        return len(Path("boots").read_text()), done.stderr

    def test_a_boot_that_hangs_is_shown_and_tried_again(self):
        boots, said = self.boot("last words", "guest-booted guest-status=7", status=7)
        self.assertEqual(boots, 2)
        self.assertIn("last words\nguest: booting again", said)

    def test_a_guest_that_never_boots_fails(self):
        boots, said = self.boot("first", "second", status=125, BOOTS="2")
        self.assertEqual(boots, 2)
        self.assertTrue(said.endswith("no boot within 3 s; the console ends:\nsecond\n"), said)

    def test_a_command_that_hangs_is_not_run_again(self):
        boots, said = self.boot("guest-booted", status=125, LIMIT="6")
        self.assertEqual(boots, 1)
        self.assertIn("no exit status within 6 s", said)
