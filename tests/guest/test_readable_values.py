"""Addresses, modes, names, paths, casts, `current`, and the strings of other languages."""

import json
import re
from itertools import groupby
from pathlib import Path

from support import TestCase, linetrace, program, run, usually_on
from support.readable import CONDITIONS, VALUES


def stream(*arguments: object) -> list[dict]:
    return [json.loads(row) for row in linetrace("stream", "--format", "json", *arguments).stdout.splitlines()]


@usually_on("newest")
class Filters(TestCase):
    def test_the_kernel_applies_each_kind_of_literal(self) -> None:
        words = [word for number, condition in enumerate(CONDITIONS)
                 for word in ("-L", f"receive:0 case=\\{number}:u8 {VALUES}", "--filter", condition)]
        hits = stream("-x", program("readable"), *words, program("readable"))
        self.assertEqual({condition: [hit["readable"]["port"] for hit in hits if hit["values"]["case"] == number]
                          for number, condition in enumerate(CONDITIONS)}, CONDITIONS)


@usually_on("6.1")
class Strings(TestCase):
    def test_cxx(self) -> None:
        hits = stream("-x", program("readable"), "-L", "greet:0 text part", program("readable"))
        self.assertEqual([(hit["values"]["text"], hit["values"]["part"], hit.get("values_cut")) for hit in hits], [
            ("", "", None), ("short", "shor", None), ("long enough to be on the heap", "long", None),
            ("a", "x" * 512, ["text", "part", "part._M_str"])])

    def test_rust_and_go_print_no_byte_past_the_length(self) -> None:
        for name, specs, expected in (
                ("shelf-v0", ("weigh:0 word", "relabel:0 label self->label"),
                 [{"word": "bcd"}, {"label": "abcdef", "self->label": "top "}]),
                ("shelf-go", ("main.weigh:0 word", "(*Shelf).Put:0 s->label"), [{"word": "bcd"}, {"label": "top"}])):
            hits = stream("-x", program(name), *(word for spec in specs for word in ("-L", spec)),
                          program(name), "abcdef")
            # Go enters a function again after it has grown the stack.
            strings = ({key: value for key, value in hit["values"].items() if "." not in key} for hit in hits)
            self.assertEqual([values for values, _ in groupby(strings)], expected)
            self.assertEqual(hits[0]["values"].get("word.length") or hits[0]["values"]["word.len"], 3)
        text = linetrace("stream", "-x", program(name), "-L", specs[0], program(name), "abcdef").stdout
        self.assertIn('weigh(word="bcd")', text)


class Kernel(TestCase):
    def test_a_path_crosses_mounts_and_current_is_the_task(self) -> None:
        top = Path("/dev/shm/paths")
        top.mkdir()
        self.addCleanup(top.rmdir)
        run("mount", "-t", "tmpfs", "none", top)
        self.addCleanup(run, "umount", top)
        deep = top / "1/2/3/4/5/6/7/8"
        deep.mkdir(parents=True)
        hits = stream("-L", "do_truncate:0 file=filp:path entry=dentry:path dentry->d_name.name current->tgid",
                      "-L", "vfs_truncate:0 path:path current->comm", "--filter",
                      'path ~ "*/paths/1/*" && comm == "perl"',
                      "sh", "-c", f"taskset 1 truncate -s 1 {top}/a {deep}/b; taskset 2 truncate -s 1 {top}/1/c;"
                      f"perl -e 'truncate $_, 2 for @ARGV' {top}/a {top}/1/c")
        files = [hit for hit in hits if hit["values"].get("file") and hit["comm"] == "truncate"]
        self.assertEqual([(re.sub(".*/dev", "/dev", hit["values"]["file"]), hit["values"]["entry"],
                           hit["readable"]["name"], hit["values"]["tgid"] == hit["pid"]) for hit in files],
                         [(f"{top}/a", "/a", "a", True), (".../4/5/6/7/8/b", ".../3/4/5/6/7/8/b", "b", True),
                          (f"{top}/1/c", "/1/c", "c", True)])
        self.assertEqual([hit["values"] for hit in hits if "path" in hit["values"]],
                         [{"path": f"{top}/1/c", "comm": "perl"}])
