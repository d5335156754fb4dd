"""The manual's examples that need root. The kernels share out the pages."""

from support import TestCase, kernel, manual
from support.kernels import SERIES


class Examples(TestCase):
    pass


manual.add_tests(Examples, manual.pages(as_root=True)[int(kernel().series != SERIES[0])::2])
