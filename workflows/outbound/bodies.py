"""Tells text from other bytes in an answer, and decodes the text or names the file."""

import codecs
import mimetypes
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from email.message import Message
from email.policy import HTTP
from urllib.parse import unquote, urlsplit

from workflows.errors import InvalidError
from workflows.files.names import clean_name
from workflows.outbound.charsets import codec_for

_TEXT_TYPE = re.compile(r"text/.*|.*[/+.-](?:nd)?(?:json|xml|yaml|javascript|urlencoded|csv)")
_FILE_TYPE = re.compile(r"(?:image|audio|video|font)/.*|application/(?:x-)?(?:pdf|zip|gzip)")
_SIGNATURES = (b"%PDF-", b"PK\x03\x04", b"\x89PNG", b"\xff\xd8\xff", b"\x1f\x8b")
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]{1,40})""", re.ASCII | re.IGNORECASE)
_OWN_CHARSET = re.compile(
    rb"""(?:\A\s*<\?xml[^>]{1,100}encoding|<meta[^>]{1,200}charset)\s*=\s*["']?([\w.:-]{1,40})""",
    re.IGNORECASE,
)
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# How much of a body's start says what it is.
_HEAD_BYTES = 2048


def is_json(headers: Mapping[str, str]) -> bool:
    return _media_type(headers).endswith(("/json", "+json"))


def is_labelled_text(headers: Mapping[str, str]) -> bool:
    return bool(_TEXT_TYPE.fullmatch(_media_type(headers)))


def is_binary(headers: Mapping[str, str], body: bytes) -> bool:
    """Tell from its type and its first bytes whether a body is surely no text."""
    head = body[:_HEAD_BYTES]
    if head.startswith(_SIGNATURES):
        return True
    if is_labelled_text(headers):
        return False
    if _FILE_TYPE.fullmatch(_media_type(headers)):
        return True
    is_wide = any(name.startswith(("utf-16", "utf-32")) for name in _charsets(headers, head))
    return not is_wide and bool(_CONTROL_BYTES.search(head))


def as_text(headers: Mapping[str, str], body: bytes) -> str | None:
    """Decode a body with no loss, or return None. A charset that nothing names is not guessed."""
    if not body:
        return ""
    for charset in () if is_binary(headers, body) else _charsets(headers, body):
        with suppress(UnicodeError):
            return body.decode(charset)
    return None


def file_name(headers: Mapping[str, str], url: str) -> str:
    """Name a file as the answer does, or else by the end of its URL."""
    message = Message(HTTP)
    # Servers write UTF-8 into the header, which HTTP reads as Latin-1.
    disposition = headers.get("Content-Disposition", "")[:2000]
    with suppress(UnicodeError):
        disposition = disposition.encode("latin-1").decode()
    given = None
    with suppress(ValueError, LookupError):
        # `filename*` counts before `filename`, which is there for old browsers.
        if re.search(r"filename\*\s*=", disposition, re.IGNORECASE):
            disposition = re.sub(r'(?i);\s*filename\s*=\s*(?:"[^"]*"|[^;]*)', "", disposition)
        message["Content-Disposition"] = disposition
        given = message.get_filename()
    last_part = unquote(urlsplit(url).path.rpartition("/")[2])
    for name in filter(None, [given, last_part if mimetypes.guess_type(last_part)[0] else None]):
        with suppress(InvalidError):
            return clean_name(name)
    return "response" + (mimetypes.guess_extension(_media_type(headers)) or "")


def _media_type(headers: Mapping[str, str]) -> str:
    return headers.get("Content-Type", "").partition(";")[0].strip().lower()


def _charsets(headers: Mapping[str, str], body: bytes) -> Iterator[str]:
    """Yield the charsets to try, the most trustworthy first."""
    yield from (name for mark, name in _MARKS.items() if body.startswith(mark))
    # Frameworks label JSON with their default charset, and send UTF-8 all the same.
    if is_json(headers) and b"\0" not in body[:4]:
        yield "utf-8"
    declared = _CHARSET.search(headers.get("Content-Type", ""))
    if declared and (codec := codec_for(declared[1])):
        yield codec
    own = _OWN_CHARSET.search(body[:_HEAD_BYTES])
    # A name that could be read as ASCII is not written in UTF-16.
    if own and (codec := codec_for(own[1].decode())) and not codec.startswith("utf-16"):
        yield codec
    yield "utf-8"
