"""Undoes a request's Content-Encoding, and never expands a body past its limit."""

import zlib

from django.http import HttpRequest

from workflows.api.problems import HttpError
from workflows.errors import InvalidError, TooLargeError

_GZIP = ("gzip", "x-gzip")
# Some senders put a charset or "none" in the header, and mean that nothing was compressed.
_PLAIN = ("", "identity", "none", "binary", "8bit", "utf-8", "utf8")
_MAX_LAYERS = 2
# A gzip file may be several joined together. Each one costs a copy of the rest.
_MAX_MEMBERS = 64


def content_encodings(request: HttpRequest) -> list[str]:
    """List the ways in which the body was compressed, in the order that they were applied."""
    names = request.META.get("HTTP_CONTENT_ENCODING", "").lower().split(",")
    return [name for name in map(str.strip, names) if name not in _PLAIN]


def decompress(body: bytes, encodings: list[str], max_bytes: int) -> bytes:
    if len(encodings) > _MAX_LAYERS or not set(encodings) <= {*_GZIP, "deflate"}:
        message = "This Content-Encoding can't be read. Send gzip, deflate or no compression."
        raise HttpError(415, "unsupported_encoding", message)
    for encoding in reversed(encodings):
        try:
            body = _inflate(body, _window_bits(body, encoding), max_bytes)
        except zlib.error:
            message = f"The body is not whole {encoding} data, as Content-Encoding says that it is."
            raise InvalidError("invalid_encoding", message) from None
    return body


def _window_bits(body: bytes, encoding: str) -> int:
    """Choose zlib's setting for the format. "deflate" is sent with zlib's header or with none."""
    if encoding in _GZIP:
        return 16 + zlib.MAX_WBITS
    has_header = len(body) > 1 and body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0
    return zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS


def _inflate(data: bytes, window_bits: int, max_bytes: int) -> bytes:
    members: list[bytes] = []
    room = max_bytes
    while data:
        if len(members) == _MAX_MEMBERS:
            raise zlib.error
        inflater = zlib.decompressobj(window_bits)
        members.append(inflater.decompress(data, room + 1))
        if (room := room - len(members[-1])) < 0:
            message = f"Once decompressed, the body is over the limit of {max_bytes:,} bytes."
            raise TooLargeError("too_large", message)
        if not inflater.eof:
            raise zlib.error
        data = inflater.unused_data.lstrip(b"\0\r\n")
    return b"".join(members)
