"""From a mail's parts to the bytes that go over the wire."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, parseaddr

from django.utils import timezone

_MAX_LINE_LENGTH = 998
# Refolding would turn a long Message-ID or URL into encoded words.
_POLICY = SMTP.clone(cte_type="7bit", refold_source="none")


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


def address_of(sender: str) -> str:
    return parseaddr(sender)[1]


def domain_of(sender: str) -> str:
    return address_of(sender).rpartition("@")[2]


def one_line(text: str) -> str:
    """For a header. Python would decode what looks like an encoded word, line breaks and all."""
    return " ".join(text.split()).replace("=?", "=\N{WORD JOINER}?")


def compose(mail: Mail, sender: str) -> bytes:
    """A message of ASCII only, which no server has cause to rewrite and so break its signature."""
    message = EmailMessage(_POLICY)
    message["From"] = sender
    message["To"] = mail.to
    message["Subject"] = one_line(mail.subject)
    message["Date"] = format_datetime(timezone.now())
    for name, value in {"Message-ID": f"<{mail.key}@{domain_of(sender)}>", **mail.headers}.items():
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"The header {name} is not one line of ASCII.")
        message.set_raw(name, value)
    message.set_content(mail.text, cte=_transfer_encoding(mail.text))
    if mail.html:
        message.add_alternative(mail.html, subtype="html", cte=_transfer_encoding(mail.html))
    return message.as_bytes()


def _transfer_encoding(text: str) -> str:
    """Left unencoded where it can be, so that links stay whole even in the source."""
    fits = all(len(line) <= _MAX_LINE_LENGTH for line in text.split("\n"))
    return "7bit" if fits and text.isascii() and "\0" not in text else "quoted-printable"
