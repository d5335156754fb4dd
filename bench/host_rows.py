"""Planning and reading traces, which are measured on the host."""

import functools
import shlex
from collections.abc import Iterator
from pathlib import Path

from measure import WORK, Command, Result, in_guest, peak_memory, row, side_by_side
from support import LINETRACE, kernel, plugin_environment, program, run

PERF = "`perf probe -D 'map_write;*'`"
WRITES = 50_000  # each makes some thirty events


def plan(spec: str) -> Command:
    return [LINETRACE, "probes", *kernel().options, "-L", spec]


def perf_probe() -> Command:
    return ["perf", "probe", "-k", kernel().vmlinux, "-s", kernel().source, "-D", "map_write;*"]


def against_perf(work: str, command: Command, most: float) -> Result:
    ours, theirs = side_by_side(command, perf_probe())
    return Result(work, ours, PERF, theirs, most)


@row("plan")
def plan_cached() -> Iterator[Result]:
    yield against_perf("Plan `map_write`, index cached", plan("map_write"), 1 / 20)
    yield Result("Its memory", peak_memory(plan("map_write")), PERF, peak_memory(perf_probe()),
                 1 / 2, "B")


@row("plan-first")
def plan_first() -> Iterator[Result]:
    script = 'export XDG_CACHE_HOME=$(mktemp -d); "$@" && rm -r "$XDG_CACHE_HOME"'
    yield against_perf("Plan `map_write`, nothing cached", ["sh", "-c", script, "sh", *plan("map_write")], 1)


@row("plan-inlined")
def plan_inlined() -> Iterator[Result]:
    for name in ("spin_lock", "get_current", "arch_static_branch"):
        yield against_perf(f"Plan `{name}`, inlined all over", plan(name), 1)


@row("plan-ext4")
def plan_ext4() -> Iterator[Result]:
    yield against_perf("Plan `fs/ext4/*.c`", plan("fs/ext4/*.c"), 1)


@row("scale-sites")
def scale_sites() -> Iterator[Result]:
    specs = "fs/ext4/*.c", "fs/ext4/namei.c"
    many, few = (run(*plan(spec)).stdout.count("\n") for spec in specs)
    long, short = side_by_side(*map(plan, specs))
    yield Result(f"Plan {many:,} sites", long, f"{few:,} sites", short, many / few)


@functools.cache
def traces() -> dict[str, Path]:
    """Records uncompressed traces: ours, a tenth of it, and one with none of our events."""
    paths = {name: WORK / f"{name}.dat" for name in ("large", "tenth", "foreign")}
    ours: Command = [LINETRACE, "record", "-L", "*pipe_write@fs/pipe.c"]
    theirs: Command = ["trace-cmd", "record", "-e", "raw_syscalls"]
    commands = [[*recorder, "--compression", "none", "-b", "100000", "-o", paths[name],
                 "-F", program("workload"), "pipe", writes]
                for name, recorder, writes in (("large", ours, WRITES), ("tenth", ours, WRITES // 10),
                                               ("foreign", theirs, WRITES))]
    in_guest("sh", "-ec", "".join(f"{shlex.join(map(str, command))} >/tmp/log 2>&1 || ! cat /tmp/log >&2 || exit\n"
                                  for command in commands))
    return paths


def report(trace: str, *options: str) -> Command:
    return ["env", "TRACEEVENT_PLUGIN_DIR=", "trace-cmd", "report", *options, "-i", traces()[trace]]


def report_with_plugin(trace: str) -> Command:
    variables = [f"{name}={value}" for name, value in plugin_environment().items()]
    return ["env", *variables, *report(trace)[2:]]


def annotate(trace: str) -> Command:
    return [LINETRACE, "annotate", traces()[trace]]


def lines_printed(command: Command) -> int:
    return int(run("sh", "-c", '"$@" | wc -l', "sh", *command).stdout)


@row("annotate")
def annotate_large() -> Iterator[Result]:
    events = lines_printed(report("large", "-N"))
    assert events >= 1_000_000, f"the trace has only {events} events"
    ours, theirs = side_by_side(annotate("large"), report("large", "-N"))
    yield Result(f"`annotate` {events:,} events", ours, "`trace-cmd report -N`", theirs, 1 / 8)


@row("report")
def report_ours() -> Iterator[Result]:
    commands = report_with_plugin("large"), report("large", "-N")
    ours, theirs = (time / lines_printed(command)
                    for time, command in zip(side_by_side(*commands), commands))
    yield Result("`trace-cmd report` with the plugin, a line", ours, "without it", theirs, 1.2)


@row("report-foreign")
def report_foreign() -> Iterator[Result]:
    ours, theirs = side_by_side(report_with_plugin("foreign"), report("foreign"), rounds=15)
    yield Result("`trace-cmd report` of a trace that is not ours", ours, "without the plugin",
                 theirs, 1.03)


@row("scale-events")
def scale_events() -> Iterator[Result]:
    large, tenth = annotate("large"), annotate("tenth")
    long, short = side_by_side(large, tenth)
    yield Result("`annotate` ten times the events", long, "a tenth of them", short, 10)
    # libtracecmd maps the file, so every reader's resident size grows with it.
    yield Result("Its growth in memory", peak_memory(large) - peak_memory(tenth),
                 "that of `trace-cmd report -N`",
                 peak_memory(report("large", "-N")) - peak_memory(report("tenth", "-N")), 1.1, "B")
