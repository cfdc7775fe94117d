"""Undoes a request's Content-Encoding, and never expands a body past its limit."""

import zlib
from collections.abc import Iterable, Iterator

from django.http import HttpRequest

from workflows.api.problems import HttpError
from workflows.errors import InvalidError, TooLargeError

_GZIP = ("gzip", "x-gzip")
# Some senders put a charset or "none" in the header, and mean that nothing was compressed.
_PLAIN = ("", "identity", "none", "binary", "8bit", "utf-8", "utf8")
_MAX_LAYERS = 2
# A gzip file may be several joined together. Each one costs a copy of the rest of its piece.
_MAX_MEMBERS = 64
PIECE_BYTES = 1024 * 1024


def content_encodings(request: HttpRequest) -> list[str]:
    """List the ways in which the body was compressed, in the order that they were applied."""
    names = request.META.get("HTTP_CONTENT_ENCODING", "").lower().split(",")
    return [name for name in map(str.strip, names) if name not in _PLAIN]


def decompress(pieces: Iterable[bytes], encodings: list[str], max_bytes: int) -> Iterable[bytes]:
    """Decompress lazily, into pieces of at most `PIECE_BYTES`."""
    if len(encodings) > _MAX_LAYERS or not set(encodings) <= {*_GZIP, "deflate"}:
        message = "This Content-Encoding can't be read. Send gzip, deflate or no compression."
        raise HttpError(415, "unsupported_encoding", message)
    for encoding in reversed(encodings):
        pieces = _within_limit(pieces, encoding, max_bytes)
    return pieces


def _within_limit(pieces: Iterable[bytes], encoding: str, max_bytes: int) -> Iterator[bytes]:
    size = 0
    try:
        for piece in _inflate(pieces, encoding):
            if (size := size + len(piece)) > max_bytes:
                message = f"Once decompressed, the body is over the limit of {max_bytes:,} bytes."
                raise TooLargeError("too_large", message)
            yield piece
    except zlib.error:
        message = f"The body is not whole {encoding} data, as Content-Encoding says that it is."
        raise InvalidError("invalid_encoding", message) from None


def _inflate(pieces: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    inflater, members = None, 0
    for data in pieces:
        while data:
            if inflater is None:
                # Padding, or a line break, may follow the end.
                if members and not (data := data.lstrip(b"\0\r\n")):
                    break
                if (members := members + 1) > _MAX_MEMBERS:
                    raise zlib.error
                inflater = zlib.decompressobj(_window_bits(data, encoding))
            yield inflater.decompress(data, PIECE_BYTES)
            data = inflater.unconsumed_tail
            if inflater.eof:
                data, inflater = inflater.unused_data, None
    if inflater is not None:
        yield inflater.flush()
        if not inflater.eof:
            raise zlib.error


def _window_bits(start: bytes, encoding: str) -> int:
    """Choose zlib's setting for the format. "deflate" is sent with zlib's header or with none."""
    if encoding in _GZIP:
        return 16 + zlib.MAX_WBITS
    has_header = start[0] & 0x0F == 8 and int.from_bytes(start[:2]) % 31 == 0
    return zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS
