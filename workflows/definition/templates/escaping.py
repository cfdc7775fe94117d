"""Keeps the author's text apart from data until the end, and then escapes only the data."""

import html
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Literal, Self, TypeAlias
from urllib.parse import quote

from workflows.definition.templates.runtime import TemplateError, check_size

Escape: TypeAlias = Literal["none", "html", "slack", "url"]
# "html" and "url" mark data that a filter has already escaped for that place.
Origin: TypeAlias = Literal["author", "data", "html", "url"]
Part: TypeAlias = tuple[str, Origin]

# What Slack might format with: a mark that is not within a word, a quote's, or an emoji's colon.
_SLACK_MARK = re.compile(
    r"(?<![^\W_])[*_~]|[*_~](?![^\W_])|`|^&gt;|:(?=[a-z+][\w+-]*:)|(?<!\w):(?=[\w+-]+:)",
    re.ASCII | re.MULTILINE,
)


def _for_slack(text: str) -> str:
    """Slack knows no numeric entities. Whatever sends the message resolves them."""
    safe = html.escape(text, quote=False)
    return _SLACK_MARK.sub(lambda mark: f"&#{ord(html.unescape(mark[0]))};", safe)


ESCAPERS: dict[Escape, Callable[[str], str]] = {
    "html": html.escape,
    "slack": _for_slack,
    "url": partial(quote, safe=""),
}
_DOT_SEGMENT = re.compile(r"(?<![^/])(?:\.|%2e){1,2}(?![^/])", re.IGNORECASE)


class Traced(str):
    """Text that knows where its parts came from. Any other string counts as data."""

    parts: Sequence[Part]

    def __new__(cls, text: str, parts: Sequence[Part]) -> Self:
        traced = super().__new__(cls, text)
        traced.parts = parts
        return traced


def marked(text: str, origin: Origin) -> Traced:
    return Traced(text, [(text, origin)])


def parts_of(text: str) -> Sequence[Part]:
    return text.parts if isinstance(text, Traced) else [(text, "data")]


def concatenate(texts: Sequence[str]) -> str:
    check_size(sum(map(len, texts)))
    joined = "".join(texts)
    if not any(isinstance(text, Traced) for text in texts):
        return joined
    parts: list[Part] = []
    for text in texts:
        parts += parts_of(text)
        check_size(len(parts))
    return Traced(joined, parts)


def escaped(parts: Sequence[Part], escape: Escape) -> str:
    escaper = ESCAPERS[escape]
    texts = [text if origin in ("author", escape) else escaper(text) for text, origin in parts]
    check_size(sum(map(len, texts)))
    if escape == "url":
        _refuse_dot_segments(texts, parts)
    if escape == "slack":
        _refuse_mentions(texts, parts)
    return "".join(texts)


def whole_url(text: str) -> str:
    """What a url starts with is left alone; data appended to it is still only a part."""
    (start, _), *rest = parts_of(text) or [("", "data")]
    return escaped([(start, "author"), *rest], "url")


def _refuse_dot_segments(texts: list[str], parts: Sequence[Part]) -> None:
    # Encoding is no cure: clients and servers read %2E%2E as ".." too.
    path = re.split(r"[?#]", "".join(texts), maxsplit=1)[0]
    dots = {
        offset
        for match in _DOT_SEGMENT.finditer(path)
        for offset in range(match.start(), match.end() + 1)
    }
    ends = accumulate(map(len, texts))
    if any(
        origin != "author" and end in dots for end, (_, origin) in zip(ends, parts, strict=True)
    ):
        raise TemplateError('Data would put "." or ".." in the url\'s path, and so lead elsewhere.')


def _refuse_mentions(texts: list[str], parts: Sequence[Part]) -> None:
    written = [(text, origin) for text, (_, origin) in zip(texts, parts, strict=True) if text]
    for (before, _), (text, origin) in pairwise(written):
        if before.endswith("<") and origin != "author" and text.startswith(("!", "@", "#")):
            raise TemplateError(f'Data after "<" begins with "{text[0]}", and would be a mention.')
