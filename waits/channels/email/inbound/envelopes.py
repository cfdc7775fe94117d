"""Reading the JSON or the form in which a provider wraps a mail, without holding its large fields.

The caller gives a reader for each field that may be large. It gets the value piece by piece, and
what it returns takes the value's place.
"""

import binascii
import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias
from urllib.parse import unquote_plus

from django.utils.crypto import get_random_string

from waits.channels.email.inbound.mime import MAX_TEXT_BYTES
from waits.channels.email.inbound.streams import Stream, discard, first_bytes
from waits.events.messages import CUT
from workflows.errors import TooLargeError

Readers: TypeAlias = Mapping[str, Callable[[Iterable[bytes]], Any]]

_MAX_OTHER_JSON_BYTES = 2_000_000
_MAX_FIELDS = 2000
_MAX_NAME_BYTES = 2000
# A pair of escapes that make one character, such as an emoji.
_MAX_ESCAPE_BYTES = 12
_FIRST_OF_PAIR = re.compile(rb"\\u[dD][89abAB]..\Z")
_AFTER_NAME, _AFTER_VALUE = re.compile(rb"[=&]"), re.compile(rb"&")
_BLANK_LINE = re.compile(rb"\r\n\r\n")
_FIELD_NAME = re.compile(rb'[;\s]name="?([^";\r\n]*)', re.IGNORECASE)


def read_text(pieces: Iterable[bytes]) -> str:
    """Read a field as text, and mark where one that is too long was cut."""
    data, is_cut = first_bytes(pieces, MAX_TEXT_BYTES)
    return data.decode(errors="replace") + (f"\n{CUT}" if is_cut else "")


def read_json(pieces: Iterable[bytes], readers: Readers) -> Any:
    """Parse JSON. A text under a key in `readers`, at any depth, goes through that reader."""
    stream, rest = Stream(pieces), bytearray()
    # Inside a string a quotation mark is escaped, so this matches only a key.
    large = re.compile(rf'"({"|".join(map(re.escape, readers))})"\s{{0,50}}:\s{{0,50}}"'.encode())
    values: dict[str, Any] = {}
    read_once: set[str] = set()
    while True:
        for piece in stream.until(large):
            rest += piece
            if len(rest) > _MAX_OTHER_JSON_BYTES or len(values) > _MAX_FIELDS:
                raise _too_much()
        if stream.mark is None:
            break
        name, placeholder = stream.mark[1].decode(), get_random_string(22)
        rest += stream.mark[0] + f'{placeholder}"'.encode()
        values[placeholder] = _read_field(name, _json_string(stream), readers, read_once)

    def put_back(fields: dict[str, Any]) -> dict[str, Any]:
        for name in fields.keys() & readers.keys():
            if isinstance(fields[name], str):
                fields[name] = values.get(fields[name], fields[name])
        return fields

    return json.loads(rest, object_hook=put_back)


def read_form(pieces: Iterable[bytes], boundary: str | None, readers: Readers) -> dict[str, Any]:
    """Parse a form, which is multipart if it has a boundary. Only fields in `readers` are kept."""
    stream, form = Stream(pieces), {}
    read_once: set[str] = set()
    fields = _multipart_fields(stream, boundary) if boundary else _urlencoded_fields(stream)
    for count, (name, value) in enumerate(fields):
        if count > _MAX_FIELDS:
            raise _too_much()
        if (read := _read_field(name, value, readers, read_once)) is not None:
            form[name] = read
    return form


def base64_decoded(pieces: Iterable[bytes]) -> Iterator[bytes]:
    left = b""
    for piece in pieces:
        data = left + piece.translate(None, b"\r\n ")
        whole = len(data) - len(data) % 4
        left = data[whole:]
        yield binascii.a2b_base64(data[:whole])
    yield binascii.a2b_base64(left)


def _too_much() -> TooLargeError:
    return TooLargeError("too_large", "The body has too many fields beside the mail's content.")


def _read_field(name: str, value: Iterable[bytes], readers: Readers, seen: set[str]) -> Any:
    """Read a field to its end. Only the first of a name is kept, which bounds the memory."""
    result = readers[name](value) if name in readers and name not in seen else None
    seen.add(name)
    discard(value)
    return result


def _json_string(stream: Stream) -> Iterator[bytes]:
    """Yield a JSON string's content as UTF-8, and pass over its closing quotation mark."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    while True:
        data = stream.read()
        # What remains of backslashes and quotation marks begins an escape or ends the string.
        masked = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        end = closing = masked.find(b'"')
        if closing < 0:
            if len(data) <= 2 * _MAX_ESCAPE_BYTES:
                raise ValueError("A string in the JSON never ends.")
            # An escape that the piece ends in is left for the next round.
            end = masked.find(b"\\", len(data) - _MAX_ESCAPE_BYTES)
            end = len(data) if end < 0 else end
            end -= 6 if _FIRST_OF_PAIR.search(masked[end - 6 : end]) else 0
        stream.unread(data[end if closing < 0 else end + 1 :])
        text = json.loads(f'"{decoder.decode(data[:end], closing >= 0)}"', strict=False)
        yield text.encode(errors="replace")
        if closing >= 0:
            return


def _urlencoded_fields(stream: Stream) -> Iterator[tuple[str, Iterable[bytes]]]:
    while True:
        name, _ = first_bytes(stream.until(_AFTER_NAME), _MAX_NAME_BYTES)
        has_value = stream.mark and stream.mark[0] == b"="
        value = _percent_decoded(stream.until(_AFTER_VALUE)) if has_value else ()
        yield unquote_plus(name.decode(errors="replace")), value
        if stream.mark is None:
            return


def _percent_decoded(pieces: Iterable[bytes]) -> Iterator[bytes]:
    left = b""
    for piece in pieces:
        data = left + piece
        end = data.find(b"%", max(0, len(data) - 2))
        data, left = (data, b"") if end < 0 else (data[:end], data[end:])
        # Quoted-printable is the same with "=", and its decoder is many times faster than urllib's.
        yield binascii.a2b_qp(data.replace(b"=", b"=3D").replace(b"%", b"=").replace(b"+", b" "))
    yield left


def _multipart_fields(stream: Stream, boundary: str) -> Iterator[tuple[str, Iterable[bytes]]]:
    delimiter = re.compile(rb"\r\n--" + re.escape(boundary.encode()) + rb"(--)?")
    stream.unread(b"\r\n")
    discard(stream.until(delimiter))
    while stream.mark and not stream.mark[1]:
        headers, _ = first_bytes(stream.until(_BLANK_LINE), _MAX_NAME_BYTES)
        name = _FIELD_NAME.search(headers)
        yield name[1].decode(errors="replace") if name else "", stream.until(delimiter)
    if stream.mark is None:
        raise ValueError("The form never ends.")
    discard(iter(stream.read, b""))
