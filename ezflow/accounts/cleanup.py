"""What retention and erasure delete of the data about accounts."""

from typing import Any

from django.db.models import QuerySet

from ezflow.accounts.invitations import KEEP_EXPIRED, LIFETIME
from ezflow.models import LoginAttempt, PasswordReset
from waits.models import MailboxMessage
from workflows.db import clock
from workflows.workspaces.models import Invitation, Mode, Workspace


def expired_rows() -> dict[str, QuerySet[Any]]:
    now = clock.now()
    return {
        "login attempts": LoginAttempt.expired(),
        "invitations": Invitation.objects.filter(expires_at__lte=now - KEEP_EXPIRED),
        "password resets": PasswordReset.objects.filter(expires_at__lte=now),
        "account mails": MailboxMessage.objects.filter(job=None, received_at__lte=now - LIFETIME),
    }


def erase_invitation(workspace: Workspace, mode: str, address: str) -> None:
    """Delete an address's invitation, with its mail in the local mailbox. Both are live data."""
    if mode == Mode.LIVE and workspace.invitations.filter(email=address).delete()[0]:
        MailboxMessage.objects.filter(job=None, address=address).delete()
