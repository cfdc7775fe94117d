"""Reads a request's body, within a limit on its size."""

from collections.abc import Iterable, Iterator
from io import BytesIO

from django.http import HttpRequest

from workflows.api.compression import PIECE_BYTES, content_encodings, decompress
from workflows.api.problems import HttpError
from workflows.errors import InvalidError, TooLargeError
from workflows.translation import gettext


class BodyReader:
    """Reads a body piece by piece, and raises if it ends before its sender said that it would."""

    def __init__(self, request: HttpRequest) -> None:
        meta = request.META
        self._request, self._count = request, 0
        self.declared = _declared_length(request)
        self.is_chunked = "HTTP_TRANSFER_ENCODING" in meta and not meta.get("CONTENT_LENGTH")

    def read(self, size: int, /) -> bytes:
        try:
            piece = _read(self._request, size)
        except OSError:
            piece = None
        self._count += len(piece or b"")
        if piece is None or (len(piece) < size and self._count < self.declared):
            raise InvalidError("incomplete_body", gettext("The body was cut off. Send it again."))
        return piece


def read_body(request: HttpRequest, max_bytes: int) -> bytes:
    return b"".join(body_pieces(request, max_bytes))


def body_pieces(request: HttpRequest, max_bytes: int) -> Iterable[bytes]:
    """Read a body piece by piece, decompressed. `max_bytes` holds before that and after."""
    return decompress(_pieces_as_sent(request, max_bytes), content_encodings(request), max_bytes)


def _pieces_as_sent(request: HttpRequest, max_bytes: int) -> Iterator[bytes]:
    reader = BodyReader(request)
    declared = reader.declared
    if declared > max_bytes:
        raise TooLargeError(
            "too_large",
            gettext(
                "The body is %(size)s bytes; the limit is %(limit)s.",
                size=declared,
                limit=max_bytes,
            ),
        )
    room = max_bytes
    while True:
        wanted = min(room + 1, PIECE_BYTES)
        piece = reader.read(wanted)
        if (room := room - len(piece)) < 0:
            raise TooLargeError("too_large", f"The body is over the limit of {max_bytes:,} bytes.")
        yield piece
        if len(piece) < wanted:
            return


def preload_body(request: HttpRequest, max_bytes: int) -> None:
    """Fill `request.body` and `request.POST` with up to `max_bytes`, as they were sent."""
    _set_body(request, b"".join(_pieces_as_sent(request, max_bytes)))


def decompress_preloaded_body(request: HttpRequest, max_bytes: int) -> None:
    """Replace a compressed `request.body` with what it holds."""
    if encodings := content_encodings(request):
        _set_body(request, b"".join(decompress([request.body], encodings, max_bytes)))
        del request.META["HTTP_CONTENT_ENCODING"]


def _set_body(request: HttpRequest, body: bytes) -> None:
    # Django has only a global limit, and no public way to set a body, so this sets private names.
    for parsed in ("_post", "_files"):
        vars(request).pop(parsed, None)
    vars(request).update(_body=body, _stream=BytesIO(body))
    request.META["CONTENT_LENGTH"] = str(len(body))


def _declared_length(request: HttpRequest) -> int:
    try:
        return int(request.META.get("CONTENT_LENGTH") or 0)
    except ValueError:
        raise InvalidError("invalid_header", "Content-Length is not a number.") from None


def _read(request: HttpRequest, size: int) -> bytes:
    meta = request.META
    if meta.get("CONTENT_LENGTH") or not (
        "HTTP_TRANSFER_ENCODING" in meta and "wsgi.input" in meta
    ):
        return request.read(size)
    # Under WSGI, Django presents a chunked body as an empty one.
    if not meta.get("wsgi.input_terminated"):
        raise HttpError(411, "length_required", "Send the body with a Content-Length header.")
    return bytes(meta["wsgi.input"].read(size))


def decode_text(body: bytes, what: str = "The body") -> str:
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidError(
            "invalid_encoding", f"{what} is not UTF-8: see byte {error.start + 1:,}."
        ) from None
