"""Mail about accounts. It belongs to no Job, and leaves by EzFlow's own sender."""

from typing import Any

from waits.channels.email.compose import Mail
from waits.channels.email.transport import send_own_mail
from workflows.engine.effects import EffectError, FailureKind
from workflows.errors import ConflictError, InvalidError
from workflows.ids import new_id
from workflows.models.pauses import why_all_paused
from workflows.translation import Language
from workflows.workspaces.look import Look


class MailError(ConflictError):
    """A mail was not sent. The message gives the cause, for an owner or the operator."""

    def __init__(self, code: str, cause: str, *, is_temporary: bool = False) -> None:
        super().__init__(code, f"The mail was not sent. {cause}")
        self.is_temporary = is_temporary


def mail_with_link(to: str, language: Language, subject: str, **content: Any) -> Mail:
    """Compose a mail from an `introduction`, a `button` with its `link`, and a `note`.

    Its look is plain, since an owner chooses a workspace's name and logo.
    """
    look, context = Look(language), {"address": to, "subject": subject, **content}
    text, html = (look.render(f"ezflow/accounts/mail.{kind}", context) for kind in ("txt", "html"))
    headers = {"Auto-Submitted": "auto-generated"}
    return Mail(to, look.translate(subject), text, html, new_id().hex, headers, look)


def send_account_mail(mail: Mail) -> None:
    """Send a mail at once, or raise `MailError`."""
    if pause := why_all_paused():
        raise MailError("mail_not_sent", pause.message, is_temporary=True)
    try:
        send_own_mail(mail, None)
    except InvalidError as error:
        raise MailError(error.code, error.message) from None
    except EffectError as error:
        is_temporary = error.failure_kind is not FailureKind.PERMANENT
        raise MailError("mail_not_sent", error.message, is_temporary=is_temporary) from None
