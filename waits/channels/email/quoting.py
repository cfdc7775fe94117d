"""What a person wrote in a reply, without the history that their mail program quoted."""

import re
from email.message import EmailMessage

import quotequail
import webencodings

from waits.channels.email.markup import html_as_text
from waits.channels.email.reports import harmless

# Twice what an event keeps.
_MAX_TEXT_LENGTH = 20_000
_MAX_HTML_LENGTH = 500_000
_LINE_TAIL = re.compile(r"(?<=^.{160}).+", re.MULTILINE)
# "On 4 January 2027, Kim wrote:" in any language.
_ATTRIBUTION = re.compile(r"^(?=.*\d)(?=.*(?:@|\d\d:\d\d|\d{4})).*[:\uff1a]\s*\Z", re.MULTILINE)


def written_text(mail: EmailMessage) -> str:
    text = _body(mail, "plain")
    if not text.strip():
        text = html_as_text(_body(mail, "html")[:_MAX_HTML_LENGTH], without=("blockquote",))
    text = harmless(text, _MAX_TEXT_LENGTH)
    if parts := _unwrap(text):
        top = parts.get("text_top", "")
        top = _without_attribution(top) if parts["type"] == "quote" else top
        text = f"{top}\n\n{parts.get('text_bottom', '')}"
    # quotequail passes over a short quote, and over those between a person's answers.
    first, *others = re.split(r"(?:^>.*\n?)+", text, flags=re.MULTILINE)
    return "".join([_without_attribution(first) if others else first, *others]).strip()


def _unwrap(text: str) -> dict[str, str]:
    """quotequail's patterns are cubic in a line's length, so long ones are shortened for it."""
    tails: list[str] = []

    def set_aside(tail: re.Match[str]) -> str:
        tails.append(tail[0])
        return f"\0{len(tails) - 1}\0"

    parts = quotequail.unwrap(_LINE_TAIL.sub(set_aside, text)) or {}
    return {
        name: re.sub(r"\0(\d+)\0", lambda mark: tails[int(mark[1])], part)
        for name, part in parts.items()
    }


def _without_attribution(text: str) -> str:
    return _ATTRIBUTION.sub("", text)


def _body(mail: EmailMessage, subtype: str) -> str:
    part = mail.get_body((subtype,))
    if part is None:
        return ""
    encoding = webencodings.lookup(part.get_content_charset("")) or "utf-8"
    text, _ = webencodings.decode(part.get_payload(decode=True) or b"", encoding)
    return str(text)
