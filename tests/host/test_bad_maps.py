"""Maps that are cut, damaged, huge or hostile, in each place that reads one. And a full disk."""

import io
import os
import struct
import zlib
from pathlib import Path

from support import LINETRACE, ROOT, TestCase, linetrace, plugin_environment, run

TRACE, MAP = ROOT / "tests/data/v1.dat", ROOT / "tests/data/v1.map"
MAGIC, HEADER_SIZE, MIB, WORD = b"\x89LTMAP\r\n", 16, 1 << 20, 1 << 64
MEMORY_CAP_MIB = 400


def read_number(stream):
    number = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
    return number | byte << shift


def read_string(stream):
    return b"".join(iter(lambda: stream.read(1), b"\0"))


def read_column(stream, rows):
    if read_number(stream):
        return [read_string(stream) for _ in range(rows)]
    cells = [0]
    for step in (read_number(stream) for _ in range(rows)):
        cells.append((cells[-1] + (step >> 1 ^ -(step & 1))) % WORD)
    return cells[1:]


def sound_tables():
    """Those of MAP, as lists of cells by table and column. docs/map-format.md has the form."""
    stream, tables = io.BytesIO(zlib.decompress(MAP.read_bytes()[HEADER_SIZE:])), {}
    while table := read_string(stream).decode():
        rows, tables[table] = read_number(stream), {}
        while column := read_string(stream).decode():
            tables[table][column] = read_column(stream, rows)
    return tables


def spell_number(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + spell_number(number >> 7)


def spell_column(cells):
    if cells and isinstance(cells[0], bytes):
        return b"\1" + b"".join(cell + b"\0" for cell in cells)
    steps = (cell - above for above, cell in zip([0, *cells], cells))
    return b"\0" + b"".join(spell_number(2 * step if step >= 0 else ~(2 * step)) for step in steps)


def pack(body, version=1, size=None):
    return MAGIC + struct.pack("<II", version, size or len(body)) + zlib.compress(body, 1)


def spell(tables):
    return pack(b"".join(
        name.encode() + b"\0" + spell_number(max(map(len, columns.values())))
        + b"".join(column.encode() + b"\0" + spell_column(cells) for column, cells in columns.items()) + b"\0"
        for name, columns in tables.items()) + b"\0")


def changed(table, column, cell):
    tables = sound_tables()
    tables[table][column][0] = cell
    return spell(tables)


def capped(*argv, env=None, **options):
    """Runs a command with little memory. A sanitizer needs address space, and has a cap of its own."""
    if "LD_PRELOAD" not in plugin_environment():
        return run("prlimit", f"--as={MEMORY_CAP_MIB * MIB}", *argv, env=env, **options)
    cap = f"detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb={MEMORY_CAP_MIB}"
    return run(*argv, env={**(env or {}), "ASAN_OPTIONS": cap}, **options)


def report_with(path):
    return capped("trace-cmd", "report", "-O", f"linetrace:map={path}", TRACE, env=plugin_environment())


class BadMaps(TestCase):
    def assert_refused(self, data, cause):
        Path("bad.map").write_bytes(data)
        for words in (["probes"], ["list"], ["annotate", TRACE]):
            done = capped(LINETRACE, words[0], "--map", "bad.map", *words[1:], status=125)
            self.assertRegex(done.stderr, f"cannot load bad.map: .*{cause}")
        done = report_with("bad.map")
        self.assertRegex(done.stderr, cause)
        self.assertIn("bottom++", done.stdout)

    def test_each_fault_of_the_file_is_named(self):
        sound = MAP.read_bytes()
        for data, cause in ((b"", "empty"), (TRACE.read_bytes(), "not a linetrace map"), (sound[:10], "cut short"),
                            (sound[:-9], "cut short"), (sound[:99] + b"\xff" + sound[100:], "damaged"),
                            (pack(b"\0", version=99), "version 99, which is newer")):
            with self.subTest(cause):
                self.assert_refused(data, cause)

    def test_each_fault_of_a_row_is_named(self):
        for table, column, cell in (("sites", "block", 999), ("sites", "anchor", b"_text\n-:probe/theirs"),
                                    ("texts", "text", b"x" * (65536 + 1)), ("texts", "line", 1 << 24)):
            with self.subTest(column):
                self.assert_refused(changed(table, column, cell), f"row 0 of its {table} has a bad {column}")

    def test_bombs_are_refused_within_little_memory(self):
        def sites(rows):
            return pack(b"sites\0" + spell_number(rows) + b"kind\0\0" + bytes(rows + 2))

        self.assert_refused(pack(b"\0", size=257 * MIB), "unpacks to more than the limit of 256 MiB")
        self.assert_refused(sites(20_000_000), "needs more than the limit of 512 MiB")
        self.assert_refused(sites(4_000_000), "not enough memory")
        self.assertIn("not a linetrace map", capped(LINETRACE, "probes", "--map", "/dev/zero", status=125).stderr)

    def test_one_hit_cannot_print_more_than_there_is_memory_for(self):
        tables, copies = sound_tables(), 20_000
        statements, blocks = tables["statements"], tables["blocks"]
        tables["texts"]["text"] = [b"x" * 60_000 for _ in tables["texts"]["text"]]
        blocks["statements.first"][0], blocks["statements.count"][0] = len(statements["block"]), copies
        for cells in statements.values():
            cells += [cells[0]] * copies
        Path("long.map").write_bytes(spell(tables))
        self.assertRegex(report_with("long.map").stdout[:2 * MIB], r"\(and \d+ more lines\)")

    def test_a_file_that_a_map_names_is_never_opened(self):
        os.mkfifo("trap.c")  # Opening it would wait for ever.
        tables = sound_tables()
        tables["files"]["path"][0] = tables["objects"]["path"][0] = bytes(self.dir / "trap.c")
        tables["files"]["texts.count"][0] = 0
        Path("trap.map").write_bytes(spell(tables))
        for form in ("text", "json", "html", "lcov", "gcov", "cobertura"):
            linetrace("annotate", "--map", "trap.map", "--format", form, "-o", "out", TRACE, timeout=60)
            self.assertIn("trap.c", Path("out").read_text())
        self.assertIn("trap.c", report_with("trap.map").stdout)
        self.assertEqual(sorted(os.listdir()), ["out", "trap.c", "trap.map"])


class FullDisk(TestCase):
    def test_the_earlier_output_stays_whole(self):
        for words in (["probes", "--map", MAP], ["list", "--map", MAP], ["annotate", "--format", "html", TRACE]):
            with self.subTest(words[0]):
                Path("out").write_text("earlier")
                done = run("prlimit", "--fsize=100", LINETRACE, words[0], "-o", "out", *words[1:], status=125)
                self.assertIn("cannot write out", done.stderr)
                self.assertEqual((os.listdir(), Path("out").read_text()), (["out"], "earlier"))
                with open("/dev/full", "w") as full:
                    self.assertIn("No space left", linetrace(*words, stdout=full, status=125).stderr)
