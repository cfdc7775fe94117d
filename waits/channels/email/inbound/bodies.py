"""The text of a mail that came back, from all of its parts."""

import codecs
import re
from collections.abc import Iterator
from email.errors import InvalidBase64PaddingDefect
from email.message import EmailMessage, Message

import webencodings

from waits.channels.email import markup
from waits.channels.email.inbound.mime import CUT_HEADER
from waits.events.messages import CUT

_MAX_PART_LENGTH = 500_000
_MAX_PARTS = 100
_MAX_DEPTH = 10
# Private-use characters, which mark the ends of a <blockquote> on its way to text.
_OPEN, _CLOSE = "\U000f0001", "\U000f0002"
_TRANSFER_ENCODINGS = ("", "7bit", "8bit", "binary", "base64", "quoted-printable")
# Mail uses these, and the web, whose list of charsets is tried first, doesn't.
_MAIL_CHARSETS = {
    "utf-7": "utf-7",
    "unicode-1-1-utf-7": "utf-7",
    "iso-2022-kr": "iso2022_kr",
    "hz-gb-2312": "hz",
    "utf-32": "utf-32",
}


def body_text(mail: EmailMessage) -> str:
    """Join the mail's text parts. The lines of an HTML quotation begin with ">"."""
    return "\n".join(_texts(mail, 0))


def part_text(part: Message) -> str:
    """Decode one part. A broken one is marked as cut, so that it is not taken for an answer."""
    known_defects = len(part.defects)
    data = part.get_payload(decode=True)
    data = data if isinstance(data, bytes) else b""
    charset = part.get_content_charset("")
    if charset in _MAIL_CHARSETS:
        text = codecs.decode(data, _MAIL_CHARSETS[charset], "replace")
    else:
        text, _ = webencodings.decode(data, webencodings.lookup(charset) or "utf-8")
    is_readable = str(part.get("Content-Transfer-Encoding", "")).lower() in _TRANSFER_ENCODINGS
    is_broken = any(
        not isinstance(defect, InvalidBase64PaddingDefect)
        for defect in part.defects[known_defects:]
    )
    return f"{text}\n{CUT}" if is_broken or not is_readable else str(text)


def _texts(part: EmailMessage, depth: int) -> Iterator[str]:
    if part.get_content_disposition() == "attachment":
        return
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        yield from _texts_within(part, depth) if depth < _MAX_DEPTH else [CUT]
        if CUT_HEADER in part:
            yield CUT
    elif part.get_content_type() in ("text/plain", "text/html"):
        whole = part_text(part)
        text = whole[:_MAX_PART_LENGTH]
        yield _from_html(text) if part.get_content_subtype() == "html" else text
        if len(whole) > len(text) or CUT_HEADER in part:
            yield CUT
    elif part.get_content_type() in ("text/enriched", "text/rtf", "text/markdown"):
        yield part_text(part)[:_MAX_PART_LENGTH]
    elif part.get_content_maintype() == "multipart":
        # Its boundary is missing, so its parts can't be told apart.
        yield from (part_text(part)[:_MAX_PART_LENGTH], CUT)


def _texts_within(part: EmailMessage, depth: int) -> Iterator[str]:
    inner = [each for each in part.get_payload() if isinstance(each, EmailMessage)]
    if part.get_content_subtype() == "alternative":
        # Each says the same, and the plain one needs no conversion.
        inner.sort(key=lambda each: each.get_content_type() != "text/plain")
        texts = ("\n".join(_texts(each, depth + 1)) for each in inner[:_MAX_PARTS])
        yield next((text for text in texts if text.strip()), "")
        return
    # A mail program splits the text where a picture stands in it.
    for each in inner[:_MAX_PARTS]:
        yield from _texts(each, depth + 1)
    if len(inner) > _MAX_PARTS:
        yield CUT


def _from_html(source: str) -> str:
    root = markup.parse(re.sub(f"[{_OPEN}{_CLOSE}]", "", source))
    for quote in root.iter("blockquote"):
        quote.text, quote.tail = _OPEN + (quote.text or ""), _CLOSE + (quote.tail or "")
    for struck in root.iter("s", "strike", "del"):
        struck.text, struck.tail = f"~{struck.text or ''}", f"~{struck.tail or ''}"
    lines, depth = [], 0
    for line in markup.html_as_text(markup.serialize(root), with_links=True).split("\n"):
        words = line.replace(_OPEN, "").replace(_CLOSE, "").strip()
        depth += line.count(_OPEN) - line.count(_CLOSE)
        # An empty line parts a quotation from one that follows it, which may be an indent.
        lines += [""] if _CLOSE in line and not depth else []
        lines.append(f"> {words}" if depth > 0 else words)
    return "\n".join(lines)
