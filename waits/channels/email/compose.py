"""Composing a mail: from its parts to the bytes that go over the wire."""

import base64
import io
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from email.headerregistry import BaseHeader, HeaderRegistry
from email.message import EmailMessage
from email.parser import BytesHeaderParser
from email.policy import SMTP
from email.utils import format_datetime, formataddr, parseaddr
from functools import lru_cache
from typing import Any

from django.conf import settings

from waits.channels.email.attachments import mail_type
from workflows.db import clock
from workflows.definition.addresses import normalize_address
from workflows.files.file import File
from workflows.workspaces.look import Look

_MAX_LINE_LENGTH = 998
_BYTES_PER_BASE64_LINE = 57
# Amazon SES puts in its own, which would break a signature that covered them.
_REWRITTEN_BY_RELAYS = ("date", "message-id")
# Nearly every mail has the same values in these.
_RECURRING_HEADERS = ("content-type", "content-transfer-encoding", "mime-version", "from")


class _Headers(HeaderRegistry):
    """Caches parsed headers, since the email package parses one and builds a class at each use."""

    def __init__(self) -> None:
        super().__init__()
        self._class_of = lru_cache(super().__getitem__)
        self._parsed = lru_cache(super().__call__)

    def __getitem__(self, name: str) -> type[BaseHeader]:
        return self._class_of(name)

    def __call__(self, name: str, value: Any) -> BaseHeader:
        recurs = name.lower() in _RECURRING_HEADERS and isinstance(value, str)
        return (self._parsed if recurs else super().__call__)(name, value)


# Refolding would turn a long Message-ID or URL into encoded words.
_POLICY = SMTP.clone(cte_type="7bit", refold_source="none", header_factory=_Headers())


@dataclass(frozen=True)
class Mail:
    to: str
    subject: str
    text: str
    html: str
    # The Message-ID, up to its "@".
    key: str
    # Written as they are, so each is one line of ASCII.
    headers: Mapping[str, str] = field(default_factory=dict)
    # That of the workspace in whose name EzFlow writes. `html` shows its logo.
    look: Look = field(default_factory=Look)
    attachments: Sequence[File] = ()


def address_of(sender: str) -> str:
    """Returns the sender's bare address, with its domain in ASCII."""
    address = parseaddr(sender)[1]
    return address if address.isascii() else normalize_address(address)


def domain_of(sender: str) -> str:
    return address_of(sender).rpartition("@")[2]


def one_line(text: str) -> str:
    """Makes text safe for a header, where Python would decode what looks like an encoded word."""
    return " ".join(text.split()).replace("=?", "=\N{WORD JOINER}?")


def compose(mail: Mail, sender: str) -> bytes:
    """Builds the message in ASCII only, so that no server rewrites it and breaks its signature."""
    message = EmailMessage(_POLICY)
    if mail.look.sender_name and not parseaddr(sender)[0]:
        message.set_raw("From", formataddr((one_line(mail.look.sender_name), address_of(sender))))
    else:
        message["From"] = sender.replace(parseaddr(sender)[1], address_of(sender))
    message["To"] = mail.to
    message["Subject"] = one_line(mail.subject)
    message["Date"] = format_datetime(clock.now())
    for name, value in {"Message-ID": f"<{mail.key}@{domain_of(sender)}>", **mail.headers}.items():
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"The header {name} is not one line of ASCII.")
        message.set_raw(name, value)
    message.set_content(mail.text, cte=_transfer_encoding(mail.text))
    if mail.html:
        message.add_alternative(mail.html, subtype="html", cte=_transfer_encoding(mail.html))
        _embed_logo(message, mail)
    return _with_attachments(message, mail.attachments) if mail.attachments else message.as_bytes()


def _with_attachments(message: EmailMessage, files: Sequence[File]) -> bytes:
    """Writes each file in place of a marker. The email package would hold many copies of it."""
    marker = secrets.token_bytes(_BYTES_PER_BASE64_LINE)
    for file in files:
        maintype, subtype = mail_type(file).split("/")
        message.add_attachment(marker, maintype, subtype, filename=one_line(file.name))
    first, *others = message.as_bytes().split(_base64_lines(marker))
    whole = io.BytesIO()
    whole.write(first)
    for file, following in zip(files, others, strict=True):
        pending = b""
        for chunk in file.chunks():
            pending += chunk
            in_whole_lines = len(pending) - len(pending) % _BYTES_PER_BASE64_LINE
            whole.write(_base64_lines(pending[:in_whole_lines]))
            pending = pending[in_whole_lines:]
        whole.write(_base64_lines(pending) + following)
    return whole.getvalue()


def _base64_lines(content: bytes) -> bytes:
    return base64.encodebytes(content).replace(b"\n", b"\r\n")


def _embed_logo(message: EmailMessage, mail: Mail) -> None:
    """Put the logo in the mail itself, since mail programs block images from servers."""
    logo, html = mail.look.logo, message.get_body(("html",))
    if logo and html and f"cid:{logo.content_id}" in mail.html:
        maintype, subtype = logo.content_type.split("/")
        html.add_related(
            logo.content, maintype, subtype, cid=f"<{logo.content_id}>", disposition="inline"
        )


def with_dkim_signature(message: bytes, sender: str) -> bytes:
    import dkim

    names = BytesHeaderParser().parsebytes(message).keys()
    present = [name for name in names if name.lower() not in _REWRITTEN_BY_RELAYS]
    # Naming a header once more than it occurs keeps anyone from adding another.
    signed = [*present, "From", "To", "Subject", "Reply-To"]
    header: bytes = dkim.sign(
        message,
        settings.EZFLOW_DKIM_SELECTOR.encode(),
        domain_of(sender).encode(),
        settings.EZFLOW_DKIM_KEY.encode(),
        canonicalize=(b"relaxed", b"relaxed"),
        include_headers=[name.encode() for name in signed],
    )
    return header + message


def _transfer_encoding(text: str) -> str:
    """Chooses no encoding where it can, so that links stay whole even in the source."""
    fits = all(len(line) <= _MAX_LINE_LENGTH for line in text.split("\n"))
    return "7bit" if fits and text.isascii() and "\0" not in text else "quoted-printable"
