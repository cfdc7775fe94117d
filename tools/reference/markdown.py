"""The pieces of Markdown that the generated pages share."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

# The blocks (paragraphs, headings and tables) for each marker in a page's template.
Parts: TypeAlias = Mapping[str, Iterable[str]]


def one_line(text: str) -> str:
    return " ".join(text.split())


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:].removesuffix('.')}." if text else ""


def code_list(values: Iterable[object]) -> str:
    return ", ".join(f"`{value}`" for value in values)


def default_value(value: object) -> str:
    if value in (None, "", [], {}):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table, or "" if there are no rows."""
    lines = [_row(row) for row in rows]
    return "\n".join([_row(header), "|---" * len(header) + "|", *lines]) if lines else ""


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(one_line(cell).replace("|", r"\|") for cell in cells) + " |"
