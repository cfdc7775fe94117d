"""Sending a mail to an SMTP server, a Django mail backend or the local mailbox."""

from dataclasses import dataclass, replace
from uuid import UUID

from django.conf import settings

from waits.channels.email.compose import Mail, compose, with_dkim_signature
from waits.channels.email.django_backend import send_by_backend
from waits.channels.email.smtp_client import SmtpServer, send_by_smtp
from waits.models import MailboxMessage
from waits.models.mailbox import ATTACHMENT_HEADER
from workflows.db import clock
from workflows.definition.values import Json
from workflows.engine.effects import MAIL_SERVER, Destination, EffectKind
from workflows.errors import InvalidError
from workflows.models import Job


@dataclass(frozen=True)
class Mailbox:
    """The local mailbox. It keeps a mail for as long as the Job that sent it, if one did."""

    job_id: UUID | None


class Backend:
    """The Django mail backend that EZFLOW_EMAIL_BACKEND names."""


def deliver(
    mail: Mail, sender: str, destination: SmtpServer | Backend | Mailbox, *, sign: bool = False
) -> None:
    """Composes a mail and hands it over. All mail passes here, unless a provider's API sends it."""
    if mail.attachments and isinstance(destination, Mailbox):
        ids = " ".join(file.value["file"] for file in mail.attachments if file.value)
        mail = replace(mail, attachments=(), headers={**mail.headers, ATTACHMENT_HEADER: ids})
    message = compose(mail, sender)
    if sign:
        message = with_dkim_signature(message, sender)
    if isinstance(destination, SmtpServer):
        send_by_smtp(destination, sender, mail.to, message)
    elif isinstance(destination, Backend):
        send_by_backend(mail, message)
    else:
        row = MailboxMessage(job_id=destination.job_id, address=mail.to, received_at=clock.now())
        row.source = message.decode("ascii")
        row.save()


def has_mail_server() -> bool:
    """Says whether EzFlow's own mail really leaves, by SMTP or through a Django mail backend."""
    return bool(settings.EZFLOW_EMAIL_BACKEND or settings.EZFLOW_EMAIL_URL)


class OwnMailEffect(EffectKind):
    """An effect that sends with `send_own_mail`."""

    announces_calls = True

    def destination(self, job: Job, request: Json) -> Destination | None:
        return MAIL_SERVER if has_mail_server() else None


def send_own_mail(mail: Mail, job_id: UUID | None) -> None:
    """Sends one of EzFlow's own mails, such as an approval request, as the settings say."""
    destination: SmtpServer | Backend | Mailbox
    if settings.EZFLOW_EMAIL_BACKEND:
        destination = Backend()
    elif settings.EZFLOW_EMAIL_URL:
        destination = SmtpServer.from_setting(settings.EZFLOW_EMAIL_URL)
    elif settings.EZFLOW_MAILBOX:
        destination = Mailbox(job_id)
    else:
        raise InvalidError("no_mail_server", "EzFlow has no mail server: set EZFLOW_EMAIL_URL.")
    deliver(mail, settings.EZFLOW_MAIL_FROM, destination, sign=bool(settings.EZFLOW_DKIM_KEY))
