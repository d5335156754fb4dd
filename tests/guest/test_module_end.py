"""No probe goes where it would make the kernel decode past the end of a module's text."""

import re

from support import TestCase, kernel, linetrace, linetrace_json, prepared, run
from support.code import tool
from support.hiding import without_debuginfo
from support.kernels import only_if

REASON = "module's last function"
SECTION = r"\[ *(\d+)\] (\S+) +\S+ +\S+ \S+ (\S+) \S+ +AX +\d+ +\d+ +(\d+)"


def last_function(module):
    """The last function outside init text, and whether it ends at an odd address; or None."""
    end, last = 0, None
    for index, name, size, alignment in re.findall(SECTION, run("readelf", "-SW", module).stdout):
        if not name.startswith(".init") and int(size, 16):
            end += -end % int(alignment) + int(size, 16)
            # Exit functions and static calls cannot be probed anyway.
            last = index if name == ".text" else None
    functions = re.findall(rf": (\w+) +(\d+) FUNC .* {last} (\S+)$", run("readelf", "-sW", module).stdout, re.MULTILINE)
    _, size, name = max(functions, default=(0, 0, ""))
    return (name, end % 2 == 1) if int(size) > 40 and name.isidentifier() else None


def prepare():
    """Chooses helper modules, which need no hardware and have no exit function. Their sizes differ from build to build."""
    tool("verify_map")
    ends = {}
    for module in sorted(kernel().module_debuginfo.glob("**/net/ipv[46]/**/*.ko")):
        if found := last_function(module):
            ends.setdefault(found[1], (module.stem, found[0]))
    for odd, kind in (True, "odd"), (False, "even"):
        name, function = ends[odd]
        prepared(f"{kind}.module").write_text(f"{name} {function}")
        linetrace("probes", *kernel().options, "--kmod", name, "-L", function, "-o", prepared(f"{kind}.map"))


class ModuleEnd(TestCase):
    def load(self, kind):
        name, function = prepared(f"{kind}.module").read_text().split()
        run("modprobe", name)
        self.addCleanup(run, "rmmod", name, status=None)
        return name, function

    @only_if(lambda kernel: kernel.series in ("6.12", "newest"))
    def test_only_a_function_before_odd_padding_is_refused(self):
        for kind in "odd", "even":
            name, function = self.load(kind)
            report = linetrace_json("cover", "--kmod", name, "-L", function, "--", "true")
            self.assertEqual(REASON in str(report), kind == "odd", function)

    # Its own planning is exempt, so its maps are like those that an earlier release made for any kernel.
    @only_if(lambda kernel: kernel.series == "6.1")
    def test_a_saved_map_loses_such_sites_though_the_module_s_file_is_gone(self):
        for kind in "odd", "even":
            self.load(kind)
            done = without_debuginfo(tool("verify_map"), prepared(f"{kind}.map"),
                                     hide="mount -t tmpfs tmpfs /lib/modules;")
            self.assertEqual(REASON in done.stderr, kind == "odd", done.stderr)
