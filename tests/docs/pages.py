"""Reading the Markdown pages."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")])

_BLOCK = re.compile(r"^( *)```(\S*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"(?:#|\{#) ([\w/.-]+\.\w+)\b")


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    code: str

    @property
    def file_name(self):
        """The file that a comment in the first line names, if any."""
        found = _FILE_NAME.match(self.code)
        return found and found[1]


def blocks(page):
    text = page.read_text()
    return [
        Block(text.count("\n", 0, found.start()) + 1, found[2], textwrap.dedent(found[3]))
        for found in _BLOCK.finditer(text)
    ]


def section(page, heading):
    """The blocks between this second-level heading and the next."""
    lines = page.read_text().splitlines()
    start = lines.index(f"## {heading}")
    ends = (number for number, line in enumerate(lines) if number > start and line[:3] == "## ")
    end = next(ends, len(lines))
    return [block for block in blocks(page) if start < block.line <= end]


def prose(page):
    return _BLOCK.sub("", page.read_text())


def name_of(page):
    return str(page.relative_to(ROOT))
