"""The kernel's tracing state, which every guest test must leave as it found it."""

import os
from pathlib import Path

TRACEFS = Path("/sys/kernel/tracing")
SETTINGS = (
    "dynamic_events", "set_event", "set_event_pid", "current_tracer", "trace_options",
    "set_ftrace_filter", "set_ftrace_notrace", "set_ftrace_pid", "set_graph_function",
    "/sys/kernel/debug/kprobes/list", "/sys/kernel/rcu_expedited", "/sys/kernel/rcu_normal",
    "/proc/sys/debug/kprobes-optimization", "/proc/sys/kernel/kptr_restrict",
)


def tracing_state():
    """A set of lines, each of the form "FILE: LINE"."""
    state = {f"instances: {name}" for name in os.listdir(TRACEFS / "instances")}
    for name in SETTINGS:
        state.update(f"{name}: {line}" for line in (TRACEFS / name).read_text().splitlines())
    return state


def describe_change(before, after):
    """What differs between two states; empty if nothing does."""
    lines = [f"+ {line}" for line in sorted(after - before)[:20]]
    lines += [f"- {line}" for line in sorted(before - after)[:20]]
    return "the tracing state was changed:\n" + "\n".join(lines) if lines else ""
