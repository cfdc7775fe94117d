"""Changing an author's HTML in place, in linear time.

A parser would write the whole document anew, and mail is full of markup that only survives as it
was written: conditional comments, VML, unclosed tags. So this finds tags as a browser's tokenizer
does, and leaves every other character alone.
"""

import html
import re
from collections.abc import Callable, Iterator
from html.entities import html5

_VALUE = r"""(?:"[^"]*+"?|'[^']*+'?|[^\s>]*+)"""
# Each kind of token runs to the end of the source if nothing closes it, so none is tried twice.
_TOKEN = re.compile(
    rf"""
    <!--(?P<comment>.*?)(?:(?P<comment_end>(?<=--)>|(?<=--!)>)|\Z)
    | <(?P<raw>script|style|textarea|title)(?=[\s/>]).*?(?:(?P<raw_end></(?P=raw)[^>]*+>?)|\Z)
    | <(?P<name>[/!?]?[a-z][^\s/>]*+)(?P<attributes>(?:[^>=]++|=\s*+{_VALUE})*+)(?P<tag_end>>)?
    """,
    re.ASCII | re.DOTALL | re.IGNORECASE | re.VERBOSE,
)
_ATTRIBUTE = re.compile(rf"([^\s/=]++)(?:\s*+=\s*+({_VALUE}))?", re.ASCII)
# In an attribute, "&copy=1" is a parameter. Only a number may go without its semicolon.
_ENTITY = re.compile(r"&(?:#[0-9]{1,7};?|#[xX][0-9a-fA-F]{1,6};?|([A-Za-z0-9]{1,32};))")
_CONDITION = re.compile(r"\s*\[if\b", re.IGNORECASE)
# Outlook draws a button as one of these VML shapes.
_SHAPES = (
    "arc",
    "curve",
    "group",
    "image",
    "line",
    "oval",
    "polyline",
    "rect",
    "roundrect",
    "shape",
)
_LINK_TAGS = {"a", "area", *(f"v:{shape}" for shape in _SHAPES)}
_BEFORE_THE_BODY = {"?xml", "!doctype", "html", "head", "/head", "meta", "link", "base"}


def with_links_replaced(source: str, relink: Callable[[str], str], attribute: str = "") -> str:
    """Point each http or https link to `relink(url)`, and give it `attribute` if there is one."""
    pieces, done = [], 0
    for tag in _link_tags(source):
        found = _ATTRIBUTE.finditer(source, *tag.span("attributes"))
        href = next((each for each in found if each[1].lower() == "href"), None)
        url = _url_in(href[2] or "") if href else ""
        if not (href and url.lower().startswith(("http://", "https://"))):
            continue
        if attribute:
            pieces += [source[done : tag.end("name")], f' {attribute}=""']
            done = tag.end("name")
        if (target := relink(url)) != url:
            quote = "'" if href[2].startswith("'") else '"'
            pieces += [source[done : href.start(2)], quote, html.escape(target), quote]
            done = href.end(2)
    return "".join([*pieces, source[done:]])


def with_body_framed(source: str, first: str, last: str) -> str:
    """Insert HTML at the start and at the end of the body, which may be only implied."""
    start, end, has_body, in_head = 0, len(source), False, True
    closing: dict[str, int] = {}
    for token in _TOKEN.finditer(source):
        name = (token["name"] or "").lower()
        if not (token["comment_end"] or token["raw_end"] or token["tag_end"]):
            # It is never closed, and would swallow what follows it.
            end = token.start()
        elif name in ("/body", "/html"):
            closing[name] = token.start()
        elif name == "body" and not has_body:
            start, has_body = token.end(), True
        elif in_head and not has_body:
            is_next = not source[start : token.start()].strip("\ufeff \t\n")
            is_preamble = name in _BEFORE_THE_BODY or not (name or _opens_a_condition(token))
            in_head = is_next and is_preamble
            start = token.end() if in_head else start
    end = max(start, closing.get("/body", closing.get("/html", end)))
    return source[:start] + first + source[start:end] + last + source[end:]


def _opens_a_condition(token: re.Match[str]) -> bool:
    """Say whether what follows this comment is hidden from some mail programs."""
    comment = token["comment"] or ""
    return bool(_CONDITION.match(comment)) and "[endif]" not in comment


def _link_tags(source: str) -> Iterator[re.Match[str]]:
    for token in _TOKEN.finditer(source):
        # Outlook shows what stands in a conditional comment.
        is_conditional = _CONDITION.match(token["comment"] or "")
        for tag in _TOKEN.finditer(source, *token.span("comment")) if is_conditional else [token]:
            if tag["tag_end"] and tag["name"].lower() in _LINK_TAGS:
                yield tag


def _url_in(value: str) -> str:
    unquoted = value[1:-1] if value.startswith(('"', "'")) else value
    return re.sub("[\t\n]", "", _ENTITY.sub(_character, unquoted)).strip()


def _character(entity: re.Match[str]) -> str:
    return html5.get(entity[1], entity[0]) if entity[1] else html.unescape(entity[0])
