"""Reading the headers and parts of a mail from outside, however malformed they are."""

from collections.abc import Iterator
from email.message import Message as Part
from email.utils import parseaddr

from waits.channels.email.inbound.mime import POLICY
from waits.channels.email.reports import sanitized
from workflows.definition.addresses import normalize_address

_MAX_HEADER_LENGTH = 10_000
_MAX_DECODED_LENGTH = 300


def header(part: Part, name: str) -> str:
    """Return a header unparsed, since Python's parser raises on some malformed ones."""
    values = (str(value) for key, value in part.raw_items() if key.lower() == name.lower())
    return sanitized(" ".join(" ".join(values).split()), _MAX_HEADER_LENGTH)


def decoded_header(mail: Part, name: str) -> str:
    """Decode a header as free text, which works for any header."""
    raw = next((str(value) for key, value in mail.raw_items() if key.lower() == name.lower()), "")
    return sanitized(POLICY.header_fetch_parse("Subject", raw), _MAX_DECODED_LENGTH)


def from_address(mail: Part) -> str:
    return normalize_address(parseaddr(header(mail, "From")[:_MAX_DECODED_LENGTH])[1])


def inner_parts(part: Part) -> list[Part]:
    payload = part.get_payload() if part.is_multipart() else []
    return [inner for inner in payload if isinstance(inner, Part)]


def own_parts(part: Part) -> Iterator[Part]:
    """Yield a mail's parts, but not those of a mail that is attached to it."""
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        for inner in inner_parts(part):
            yield from own_parts(inner)
    else:
        yield part
