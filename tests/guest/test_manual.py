"""The manual's examples that need root. The kernels share out the pages."""

from support import TestCase, kernel, manual
from support.kernels import SERIES


class Examples(TestCase):
    pass


manual.add_tests(Examples, manual.pages(as_root=True)[SERIES.index(kernel().series)::len(SERIES)])
