"""Cuts a template into text, outputs and tags, in time linear in its length."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from workflows.definition.templates.runtime import TemplateError, excerpt

OPENER = re.compile(r"\{[{%]")
# Quoted text may hold a closing mark.
_MARKUP = re.compile(
    r"""\{\{(?P<output>(?:"[^"]*+"|'[^']*+'|(?!\}\}).)*+)\}\}
      | \{%(?P<note>-?\s*+\#.*?)%\}
      | \{%(?P<tag>(?:"[^"]*+"|'[^']*+'|(?!%\}).)*+)%\}""",
    re.VERBOSE | re.DOTALL,
)
_VERBATIM_ENDS = {
    name: re.compile(rf"\{{%-?\s*+end{name}\s*+(-?)%\}}") for name in ("raw", "comment")
}


class Piece(NamedTuple):
    kind: Literal["text", "output", "tag"]
    content: str
    source: str = ""


def scan(source: str) -> Iterator[Piece]:
    offset, trims_next = 0, False
    while True:
        markup = _next_markup(source, offset)
        text = source[offset : markup.start() if markup else None]
        inner = markup[markup.lastgroup or 0] if markup else ""
        text = text.lstrip() if trims_next else text
        text = text.rstrip() if inner.startswith("-") else text
        if text:
            yield Piece("text", text)
        if not markup:
            return
        offset, trims_next = markup.end(), inner.endswith("-")
        content = inner.removeprefix("-").removesuffix("-").strip()
        if markup.lastgroup == "output":
            yield Piece("output", content, markup.group())
        elif content in _VERBATIM_ENDS:
            end = _verbatim_end(content, source, offset)
            if content == "raw":
                yield Piece("text", source[offset : end.start()])
            offset, trims_next = end.end(), bool(end[1])
        elif markup.lastgroup == "tag":
            yield Piece("tag", content, markup.group())


def _next_markup(source: str, offset: int) -> re.Match[str] | None:
    opener = OPENER.search(source, offset)
    if not opener:
        return None
    markup = _MARKUP.match(source, opener.start())
    if not markup:
        closer = "}}" if opener.group() == "{{" else "%}"
        raise TemplateError(f"{excerpt(source[opener.start() :])} is not closed with `{closer}`.")
    return markup


def _verbatim_end(name: str, source: str, offset: int) -> re.Match[str]:
    end = _VERBATIM_ENDS[name].search(source, offset)
    if not end:
        raise TemplateError(f"`{name}` is not closed with `{{% end{name} %}}`.")
    return end
