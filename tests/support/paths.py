"""Where things are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("BUILD", "build")
LINETRACE = BUILD / "linetrace"
IN_GUEST = "LINETRACE_TEST_GUEST" in os.environ
