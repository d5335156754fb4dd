"""The manual's examples that need no root, and its links."""

import re

from support import ROOT, TestCase, manual


class Examples(TestCase):
    pass


manual.add_tests(Examples, manual.pages(as_root=False))


def anchors(page):
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
            for title in re.findall(r"(?m)^#+ (.*)", page.read_text())}


class Links(TestCase):
    def test_each_leads_to_a_file_and_heading_that_exist(self):
        for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
            for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
                with self.subTest(f"{page.name}: {path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target))

    def test_the_readme_lists_every_page(self):
        listed = set(re.findall(r"\]\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
        self.assertEqual(listed, {page.name for page in ROOT.glob("docs/*.md")})
