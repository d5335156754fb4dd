"""What needs probes. Each row gets a new guest."""

import re
import shlex
import statistics
from collections.abc import Iterator

from measure import WORK, Command, Result, row, seconds, side_by_side
from support import LINETRACE, program, run
from support.large_program import build_large_program

BARE = "bare `trace-cmd record`"
SCENARIOS = ("uidmap_zero_count", "uidmap_overlap", "pipe2_flags", "mount_tmpfs_size",
             "tcp_keepidle", "openat2_mode")
EXT4_WORKLOAD = "cp -a /usr/include/linux/netfilter /mnt/a && sync && mv /mnt/a /mnt/b && rm -r /mnt/b && sync"


def bare_record() -> Command:
    return ["trace-cmd", "record", "-e", "sched_process_exit", "true"]


def bare_seconds() -> float:
    return side_by_side(bare_record(), rounds=3)[0]


def turn_seconds(*command: object) -> list[float]:
    """Each time of a turn that tests/programs/workload.c prints under this command."""
    return [float(ns) / 1e9 for ns in re.findall(r"^turn (\S+)$", run(*command).stdout, re.MULTILINE)]


@row("record", in_guest=True)
def record() -> Iterator[Result]:
    ours, theirs = side_by_side([LINETRACE, "record", "-L", "map_write", "true"], bare_record())
    yield Result("`record -L map_write true`", ours, BARE, theirs, 1.5)


@row("hit", in_guest=True)
def hit() -> Iterator[Result]:
    """One site that fires once a turn: the cost of a hit is what it adds to the turn."""
    workload = program("workload")
    probes = {"kernel": ("pipe", ["-L", "vfs_write:0"]), "user": ("call", ["-x", workload, "-L", "called:0"])}
    for place, (mode, spec) in probes.items():
        loop = [workload, mode, 20_000, 7]
        alone = statistics.median(turn_seconds(*loop))
        system_call = statistics.median(turn_seconds(workload, "pipe", *loop[2:])) / 2
        for subcommand in ("record", "cover"):
            probed = statistics.median(turn_seconds(LINETRACE, subcommand, *spec, "--", *loop))
            yield Result(f"One {place} hit in `{subcommand}`", probed - alone,
                         "a one-byte `read` or `write` on a pipe", system_call)


def ext4_coverage(*options: str, target: int) -> Result:
    run("sh", "-ec", "rm -f disk; truncate -s 64M disk; mkfs.ext4 -q disk; modprobe loop; mount -o loop disk /mnt")
    bare = bare_seconds()
    ours = seconds([LINETRACE, "cover", *options, "--all", "-L", "fs/ext4/*.c", "--format", "json",
                    "-o", WORK / "ext4.json", "--", "sh", "-c", EXT4_WORKLOAD])
    run("umount", "/mnt")
    return Result(f"`cover {' '.join((*options, '--all'))} -L 'fs/ext4/*.c'`", ours, BARE, bare, target)


@row("cover-ext4", in_guest=True)
def cover_ext4() -> Iterator[Result]:
    yield ext4_coverage(target=30)


@row("cover-ext4-rerun", in_guest=True)
def cover_ext4_rerun() -> Iterator[Result]:
    yield ext4_coverage("--rerun", target=8)


@row("scale-uprobes", in_guest=True)
def scale_uprobes() -> Iterator[Result]:
    """Start to exit, from a saved map, for a command that hits few of the sites."""
    times = []
    for functions in 1000, 8000:
        large = WORK / f"large{functions}"
        build_large_program(large, functions)
        run(LINETRACE, "probes", "-x", large, "-L", "step*", "-o", f"{large}.map")
        run("strip", "--strip-debug", large)
        times.append(seconds([LINETRACE, "cover", "--map", f"{large}.map", "-o", "/dev/null", large, 1]))
    yield Result("`cover` of 8,000 functions of a program", times[1], "1,000 functions", times[0], 8)


@row("cover-once", in_guest=True)
def cover_once() -> Iterator[Result]:
    """The last third of the rounds, when the sites that fire have been retired."""
    loop = [program("workload"), "pipe", 20_000, 45]
    before = turn_seconds(*loop)[30:]
    probed = turn_seconds(LINETRACE, "cover", "--once", "-L", "fs/pipe.c", "--", *loop)[30:]
    after = turn_seconds(*loop)[30:]
    yield Result("A hot loop under `cover --once -L fs/pipe.c`, a turn", statistics.median(probed),
                 "with no probes", statistics.median(before + after), 1.1)


@row("cover-bystander", in_guest=True)
def cover_bystander() -> Iterator[Result]:
    """The bystander is not the command's child: it runs when the command tells it to."""
    loop = shlex.join([str(program("workload")), "libc", "1000000", "9"])
    run("mkfifo", "armed", "done")
    script = f'(cat armed; {loop}; : >done) & "$@" >&2; wait'
    command = ["sh", "-c", ": >armed; cat done"]
    alone, beside = [], []
    for _ in range(3):
        alone += turn_seconds("sh", "-c", script, "sh", *command)
        beside += turn_seconds("sh", "-c", script, "sh", LINETRACE, "cover", "-x", "libc",
                               "-L", "a64l", "--", *command)
    yield Result("A libc call while `cover` watches it in another process",
                 statistics.median(beside), "with no probes", statistics.median(alone), 1.1)


@row("why", in_guest=True)
def why() -> Iterator[Result]:
    bare = bare_seconds()
    for scenario in SCENARIOS:
        ours = seconds([LINETRACE, "why", "--rerun", "--", program("failing"), scenario])
        yield Result(f"`why --rerun` on `{scenario}`", ours, BARE, bare, 5)
