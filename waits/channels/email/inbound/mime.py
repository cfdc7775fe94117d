"""Parsing a mail of any size in little time and memory, by leaving out what is never read."""

import re
from collections.abc import Iterable
from email.parser import BytesParser
from email.policy import EmailPolicy
from typing import Any

from anymail.inbound import AnymailInboundMessage

from waits.channels.email.inbound.streams import Stream, discard, first_bytes
from waits.channels.email.markup import printable

# Marks a part, or a whole mail, of which some text was left out.
CUT_HEADER = "X-EzFlow-Cut"
MAX_TEXT_BYTES = 1_000_000

_MAX_PARSED_HEADER_LENGTH = 1000
_MAX_HEADERS_BYTES = 256 * 1024
# Enough of an attached text for a delivery report, or the headers of a returned mail.
_MAX_ATTACHED_TEXT_BYTES = 32 * 1024
# Python's parser takes time for each line and each multipart around it.
_MAX_KEPT_BYTES = 3_000_000
_MAX_KEPT_LINES = 50_000
_MAX_PARTS = 200
_MAX_MULTIPARTS = 20

_CUT = f"{CUT_HEADER}: yes\n".encode()
_ATTACHED = re.compile(rb"\ncontent-disposition:\s*attachment", re.IGNORECASE)
_CONTENT_TYPE = re.compile(rb"\ncontent-type[ \t]*:\s*(.*(?:\n[ \t].*)*)", re.IGNORECASE)
_BOUNDARY = re.compile(rb'boundary\s*=\s*(?:"([^"\n]{1,200})"|([^\s;"]{1,200}))', re.IGNORECASE)


class _BoundedPolicy(EmailPolicy):
    def header_fetch_parse(self, name: str, value: str) -> Any:
        """Cut a header short before parsing it, which is quadratic in its length."""
        value = value[:_MAX_PARSED_HEADER_LENGTH]
        # These are read for every part. Two serve unparsed, the other without its parameters.
        if name.lower() in ("content-type", "content-transfer-encoding"):
            return value.strip()
        if name.lower() == "content-disposition":
            value = value.partition(";")[0]
        return super().header_fetch_parse(name, value)


POLICY = _BoundedPolicy()


def parse_mail(pieces: Iterable[bytes]) -> AnymailInboundMessage:
    """Parse raw MIME, without the content of its attachments."""
    return BytesParser(AnymailInboundMessage, policy=POLICY).parsebytes(_Skimmer(pieces).skim())


def assemble_mail(
    headers: Iterable[tuple[str, str]], text: str, html: str
) -> AnymailInboundMessage:
    """Rebuild a mail that a provider has taken apart. anymail would refuse an odd header."""
    mail = AnymailInboundMessage.construct(text=printable(text), html=printable(html))
    mail.policy = POLICY
    for name, value in headers:
        mail.set_raw(name, str(value))
    return mail


class _Skimmer:
    """Copies a mail's structure, headers and texts, up to limits that bound the parser's work."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._stream = Stream(pieces)
        self._boundaries: list[bytes] = []
        self._kept = bytearray()
        self._lines = 0

    def skim(self) -> bytes:
        # Each piece that is read begins with the line break before it, as a delimiter does.
        self._stream.unread(b"\n")
        for _ in range(_MAX_PARTS):
            if not self._copy_part():
                return bytes(self._kept).lstrip()
            if len(self._boundaries) > _MAX_MULTIPARTS:
                break
        discard(iter(self._stream.read, b""))
        return _CUT + bytes(self._kept).lstrip()

    def _copy_part(self) -> bool:
        """Copy headers and what follows them, up to the next headers. Say whether there are any."""
        end = re.compile(rb"(?P<blank>\n\r?(?=\n))|" + self._delimiter)
        headers, is_cut = first_bytes(self._stream.until(end), _MAX_HEADERS_BYTES)
        is_cut |= self._keep(headers)
        found = _CONTENT_TYPE.search(headers)
        content_type = found[1].lower() if found else b"text/plain"
        if found and content_type.startswith(b"multipart/"):
            self._boundaries += [quoted or bare for quoted, bare in _BOUNDARY.findall(found[1])[:1]]
        mark = self._stream.mark
        if mark and mark["blank"] and content_type.startswith(b"message/rfc822"):
            # A whole mail follows, with headers of its own.
            self._kept += b"\n"
            return True
        self._stream.unread(mark[0] if mark else b"")
        if not content_type.startswith((b"text/", b"message/", b"multipart/")):
            return self._copy_body(0, is_cut)
        is_attached = _ATTACHED.search(headers)
        return self._copy_body(_MAX_ATTACHED_TEXT_BYTES if is_attached else MAX_TEXT_BYTES, is_cut)

    def _copy_body(self, limit: int, is_cut: bool) -> bool:
        """Copy a body and the delimiters after it. Say whether another part follows."""
        delimiter, end_of_headers = re.compile(self._delimiter), len(self._kept)
        body, has_more = first_bytes(self._stream.until(delimiter), limit)
        if self._keep(body) or has_more or is_cut:
            self._kept[end_of_headers:end_of_headers] = b"\n" + _CUT.rstrip()
            self._kept += b"\n"
        for _ in range(_MAX_MULTIPARTS):
            if (mark := self._stream.mark) is None:
                return False
            self._kept += mark[0]
            if not mark["closes"]:
                break
            discard(self._stream.until(delimiter))
        return True

    def _keep(self, data: bytes) -> bool:
        """Keep as much as there is room for. Say whether any was left out."""
        fitting = data[: max(0, _MAX_KEPT_BYTES - len(self._kept))]
        # The parser also takes a lone carriage return for the end of a line.
        lines = fitting.count(b"\n") + fitting.count(b"\r") - fitting.count(b"\r\n")
        room = _MAX_KEPT_LINES - self._lines
        if lines > room:
            # Half of the room stays free for the parts that follow.
            lines = room // 2
            first_lines = re.match(rb"(?:[^\r\n]*+(?:\r\n?|\n)){0,%d}+" % lines, fitting)
            fitting = first_lines[0].rstrip() if first_lines else b""
        self._kept += fitting
        self._lines += lines
        return len(fitting) < len(data)

    @property
    def _delimiter(self) -> bytes:
        boundaries = b"|".join(map(re.escape, self._boundaries)) or b"(?!)"
        return rb"\n--(?:" + boundaries + rb")(?P<closes>--)?[ \t]{0,40}\r?(?=\n|\Z)"
