"""Addresses, modes, names and casts: planning them, and reading them from a stored trace."""

import json
import re

from support import ROOT, TestCase, linetrace, program
from support.readable import CONDITIONS

TRACE = ROOT / "tests/data/readable.dat"


def timeline(*arguments: str) -> str:
    return linetrace("annotate", "--timeline", TRACE, *arguments).stdout


class StoredTrace(TestCase):
    def test_text_has_the_readable_forms(self) -> None:
        self.assertIn('receive(port=80, source=192.168.77.2, target=::1, mode=0100644, name="192.168.77.2", '
                      "number=176, wide=0177660)", timeline())

    def test_json_keeps_the_plain_forms_and_adds_the_readable(self) -> None:
        first = json.loads(timeline("--format", "json").splitlines()[0])
        self.assertRegex(first["values"].pop("name"), "^0x")
        self.assertEqual(first["values"], {"port": 0x5000, "source": "192.168.77.2", "target": "::1",
                                           "mode": 0o100644, "number": 176, "wide": 0o177660})
        self.assertEqual(first["readable"], {"port": 80, "mode": "0100644", "name": "192.168.77.2", "wide": "0177660"})

    def test_when_takes_the_literals_of_filter(self) -> None:
        self.assertEqual({condition: list(map(int, re.findall(r"port=(\d+)", timeline("--when", condition))))
                          for condition in CONDITIONS}, CONDITIONS)


class Planning(TestCase):
    def probes(self, spec: str, *options: str, status: int = 0) -> str:
        done = linetrace("probes", "-x", program("readable"), "-L", spec, *options, status=status)
        return done.stdout + done.stderr

    def test_bytes_that_are_no_name_stay_a_pointer(self) -> None:
        self.assertIn(" data=+40(%di):x64 ", self.probes("receive:0 ((packet *)%di)->data"))

    def test_parentheses_round_a_name_are_no_cast(self) -> None:
        self.assertIn(" number=%si:s32", self.probes("receive:0 (number)"))

    def test_what_cannot_work_is_pointed_at(self) -> None:
        for spec, options, reason in (
                ("receive:0 ((struct nothing *)opaque)->x", (), "has no type struct nothing"),
                ("receive:0 (struct packet)number", (), "only integers and pointers"),
                ("receive:0 number:ipv6", (), "too few for such an address"),
                ("receive:0 opaque:path", (), "only the kernel's struct file"),
                ("receive:0 number:ipv4", ("--filter", "number < 10.0.0.1"), "takes == or !="),
                ("receive:0 opaque:ipv6", ("--filter", "opaque == 5"), "not an IPv6 address"),
                ("greet:0 part", ("--filter", 'part == "a"'), "use --when")):
            with self.subTest(spec):
                self.assertIn(reason, self.probes(spec, *options, status=125))

    def test_an_unknown_name_gets_near_names_and_no_list_of_globals(self) -> None:
        self.assertEqual(self.probes("receive:0 sinc", status=125).splitlines()[3:],
                         ["  did you mean: sink?", "  arguments and locals: opaque, number"])
