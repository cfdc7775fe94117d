import json
import re
from unittest import mock

import pytest
from jsonschema import Draft202012Validator

from tests.docs.pages import PAGES, ROOT, blocks, prose
from tools import reference
from workflows.definition import steps
from workflows.definition.checks import check_definition
from workflows.definition.loader import load_document

# The kinds on that page exist only in test_guides.py, which validates it.
DEFINITIONS = [
    pytest.param(code, id=f"{page.name}-{number}")
    for page in PAGES
    if page.name != "extending.md"
    for number, code in enumerate(blocks(page, "yaml", "yml", "json"), 1)
    if re.search(r"""\btype["']?: ["']?[A-Z_]{2,}\b""", code)
]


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
    stale = [path.name for path, text in reference.files().items() if path.read_text() != text]
    assert not stale, "Run `make docs`."


@pytest.mark.parametrize("code", DEFINITIONS)
def test_each_definition_would_be_saved_and_fits_the_schema(code):
    data = load_document(code).data
    definition = {"slug": "fragment"} | ({"nodes": data} if isinstance(data, list) else data)
    # The pages call Python steps that are the reader's own.
    with mock.patch.dict(steps.registered, clear=True):
        check_definition(definition)
    schema = json.loads((ROOT / "docs/workflow.schema.json").read_text())
    Draft202012Validator(schema).validate(definition)


def test_every_link_and_anchor_resolves():
    found = [(page, link) for page in PAGES for link in links(page)]
    assert found
    broken = [f"{page.name}: {link}" for page, link in found if not resolves(page, link)]
    assert not broken, "\n".join(broken)


def test_the_index_lists_every_page():
    pages = {str(page.relative_to(ROOT / "docs")) for page in ROOT.glob("docs/*/*.md")}
    assert pages - set(links(ROOT / "docs/README.md")) == set()
