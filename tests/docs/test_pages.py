import re

from tests.docs.pages import PAGES, ROOT, name_of, prose
from tools.reference.pages import files


def links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    return [link for link in re.findall(r"\]\(([^)\s]+)", text) if not re.match(r"\w+:", link)]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_the_generated_files_are_current():
    stale = [path.name for path, text in files().items() if path.read_text() != text]
    assert not stale, "Run `make docs`."


def test_every_link_and_anchor_resolves():
    found = [(page, link) for page in PAGES for link in links(page)]
    assert found
    broken = [f"{name_of(page)}: {link}" for page, link in found if not resolves(page, link)]
    assert not broken, "\n".join(broken)


def test_the_index_lists_every_page():
    pages = {str(page.relative_to(ROOT / "docs")) for page in ROOT.glob("docs/*/*.md")}
    assert pages - set(links(ROOT / "docs/README.md")) == set()
