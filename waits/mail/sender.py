"""EzFlow's own sender, for approval and callback mail."""

from email.parser import BytesHeaderParser
from uuid import UUID

import dkim
from django.conf import settings

from waits.mail.composing import Mail, compose, domain_of
from waits.mail.mailbox import put_in_mailbox
from waits.mail.smtp import Relay, hand_over
from workflows.errors import InvalidError


def send_own_mail(mail: Mail, job_id: UUID) -> None:
    sender = settings.EZFLOW_MAIL_FROM
    message = compose(mail, sender)
    if settings.EZFLOW_DKIM_KEY:
        message = _signature(message, domain_of(sender)) + message
    if settings.EZFLOW_EMAIL_URL:
        hand_over(Relay.from_url(settings.EZFLOW_EMAIL_URL), sender, mail.to, message)
    elif settings.EZFLOW_MAILBOX:
        put_in_mailbox(job_id, mail.to, message)
    else:
        raise InvalidError("no_mail_server", "EzFlow has no mail server: set EZFLOW_EMAIL_URL.")


def _signature(message: bytes, domain: str) -> bytes:
    present = BytesHeaderParser().parsebytes(message).keys()
    # Naming a header once more than it occurs keeps anyone from adding another.
    signed = [*present, "From", "To", "Subject", "Reply-To"]
    header: bytes = dkim.sign(
        message,
        settings.EZFLOW_DKIM_SELECTOR.encode(),
        domain.encode(),
        settings.EZFLOW_DKIM_KEY.encode(),
        canonicalize=(b"relaxed", b"relaxed"),
        include_headers=[name.encode() for name in signed],
    )
    return header
