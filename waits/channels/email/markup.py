"""Reading HTML, and converting it to text."""

import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from lxml import etree, html

Element: TypeAlias = Any

_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_PARAGRAPHS = ("p", "h1", "h2", "h3", "h4", "h5", "h6", "ul", "ol", "table", "blockquote", "pre")
_LINES = ("div", "li", "tr", "hr")
# Stand for line breaks while all other white space is collapsed. `printable` text has neither.
_EDGE, _BREAK = "\x01", "\x02"


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def parse(source: str) -> Element:
    """Parses any text at all into a whole document with a body."""
    parser = html.HTMLParser(encoding="utf-8", default_doctype=False, huge_tree=True)
    root = etree.fromstring(f"{printable(source)} ".encode(), parser)
    if root is None:
        root = parser.makeelement("html")
    if root.find("body") is None:
        etree.SubElement(root, "body")
    return root


def serialize(root: Element) -> str:
    return str(html.tostring(root, encoding="unicode", doctype=root.getroottree().docinfo.doctype))


def web_links(root: Element) -> Iterator[tuple[Element, str]]:
    for anchor in root.iter("a", "area"):
        url = re.sub("[\t\n]", "", anchor.get("href", "")).strip()
        if url.lower().startswith(("http://", "https://")):
            yield anchor, url


def html_as_text(source: str, *, with_links: bool = False, without: tuple[str, ...] = ()) -> str:
    """Converts HTML to text. `without` names more elements to leave out."""
    body = parse(source).find("body")
    etree.strip_elements(body, "style", "script", *without, with_tail=False)
    etree.strip_tags(body, etree.Comment, etree.ProcessingInstruction)
    urls = dict(web_links(body)) if with_links else {}
    pieces = []
    for event, element in etree.iterwalk(body, events=("start", "end")):
        edge = _EDGE * (2 if element.tag in _PARAGRAPHS else element.tag in _LINES)
        if event == "start":
            pieces += [_BREAK if element.tag == "br" else edge, printable(element.text or "")]
            continue
        if element in urls and urls[element] != (element.text or "").strip():
            pieces.append(f" <{urls[element]}>")
        pieces += [" " if element.tag in ("td", "th") else edge, printable(element.tail or "")]
    flat = " ".join("".join(pieces).split())
    lines = re.sub(f" ?[{_EDGE}{_BREAK}][{_EDGE}{_BREAK} ]*", _line_breaks, flat)
    return lines.strip()


def _line_breaks(run: re.Match[str]) -> str:
    """Collapses a run of breaks. One element's end and the next one's start make a single one."""
    return "\n\n" if run[0].count(_EDGE) > 2 or run[0].count(_BREAK) > 1 else "\n"
