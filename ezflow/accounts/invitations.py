"""Sending, revoking and accepting invitations.

The link proves that its holder reads the invited mailbox. So it exists only in the mail: it is
stored as a hash, and no function here returns it.
"""

from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from ezflow.accounts.mail import MailError, mail_with_link, send_account_mail
from ezflow.accounts.rate_limits import Limit, count_attempt, counter_name
from workflows.base_url import public_url
from workflows.db import clock
from workflows.errors import ConflictError, EzFlowError, ForbiddenError, NotFoundError
from workflows.link_tokens import digest_of, new_token
from workflows.translation import gettext
from workflows.workspaces.access import workspaces_of
from workflows.workspaces.change_log import log_change
from workflows.workspaces.look import Look
from workflows.workspaces.members import add_member, check_role, clean_address, lock_members
from workflows.workspaces.models import Invitation, Role, Workspace

LIFETIME = timedelta(days=7)
# An expired one stays in the owners' list for this long, so that they can send it again.
KEEP_EXPIRED = timedelta(days=30)
MAX_PER_ADDRESS = 5
MAX_PER_WORKSPACE = 100
_LIMIT_WINDOW = timedelta(days=1)


class TooManyInvitationsError(EzFlowError):
    status = 429


def invite(
    workspace: Workspace, email: str, role: str | None = None, *, sender: Any = None
) -> Invitation:
    """Mail an invitation, to be an approver by default. It replaces any earlier one to `email`.

    `sender` is the account of an owner or a superuser. None stands for the operator.
    """
    email, role = clean_address(email), check_role(role or Role.APPROVER)
    _check_invitable(workspace, email, sender)
    attempt = count_attempt(_limits(workspace, email))
    if attempt is None:
        raise TooManyInvitationsError(
            "too_many_invitations",
            f"In 24 hours a workspace may send {MAX_PER_WORKSPACE} invitations, and "
            f"{MAX_PER_ADDRESS} to one address. Try again later.",
        )
    token = new_token()
    # Sent first, and under no lock: if the mail fails, an earlier link goes on working.
    try:
        _mail(workspace, email, token)
    except MailError as error:
        if error.is_temporary:
            attempt.delete()
        raise
    with transaction.atomic():
        lock_members(workspace)
        _check_invitable(workspace, email, sender)
        invitation, _ = Invitation.objects.update_or_create(
            workspace=workspace,
            email=email,
            defaults={
                "role": role,
                "sender": sender,
                "digest": digest_of(token),
                "expires_at": clock.now() + LIFETIME,
                "accepted_at": None,
            },
        )
        log_change(workspace.id, f"Invited {email} to be an {role}.")
    return invitation


def _check_invitable(workspace: Workspace, email: str, sender: Any) -> None:
    if not _may_invite(sender, workspace):
        raise ForbiddenError("owners_only", f"Only an owner of {workspace} may invite people.")
    if workspace.members.filter(email=email).exists():
        raise ConflictError("member_exists", f"{email} is a member already.")


def _may_invite(sender: Any, workspace: Workspace) -> bool:
    return sender is None or workspaces_of(sender, [Role.OWNER]).filter(id=workspace.id).exists()


def _limits(workspace: Workspace, email: str) -> list[Limit]:
    to_address = counter_name("invitee", f"{workspace.id} {email}")
    return [
        Limit(to_address, MAX_PER_ADDRESS, _LIMIT_WINDOW),
        Limit(counter_name("invitations", workspace.id), MAX_PER_WORKSPACE, _LIMIT_WINDOW),
    ]


def _mail(workspace: Workspace, email: str, token: str) -> None:
    """Mail the link. It names the workspace by its slug, which only the operator chooses."""
    mail = mail_with_link(
        email,
        Look.of(workspace).language,
        gettext("You are invited to %(workspace)s", workspace=workspace.slug),
        introduction=gettext(
            "You are invited to become a member of the workspace %(workspace)s, where you can "
            "answer requests for approval.",
            workspace=workspace.slug,
        ),
        button=gettext("Open the invitation"),
        link=public_url(f"/invitations/{token}/"),
        note=gettext(
            "The link works for 7 days. Don't pass it on. If you ignore this mail, nothing happens."
        ),
    )
    send_account_mail(mail)


def unaccepted(workspace: Workspace) -> QuerySet[Invitation]:
    return workspace.invitations.filter(accepted_at=None).select_related("sender").order_by("email")


def with_statuses(workspace: Workspace) -> list[tuple[Invitation, str]]:
    """List the invitations that are not accepted, checking each sender's rights only once."""
    may_invite = cache(_may_invite)
    return [(each, status_of(each, may_invite)) for each in unaccepted(workspace)]


def status_of(
    invitation: Invitation, may_invite: Callable[[Any, Workspace], bool] = _may_invite
) -> str:
    """Return "open", "accepted", "expired", or "void" if its sender may no longer invite."""
    if invitation.accepted_at:
        return "accepted"
    if invitation.expires_at <= clock.now():
        return "expired"
    return "open" if may_invite(invitation.sender, invitation.workspace) else "void"


@transaction.atomic
def revoke_invitation(workspace: Workspace, email: str) -> None:
    email = clean_address(email)
    lock_members(workspace)
    if not unaccepted(workspace).filter(email=email).delete()[0]:
        message = f"{email} has no invitation to {workspace} that is still to be accepted."
        raise NotFoundError("invitation_not_found", message)
    log_change(workspace.id, f"Revoked the invitation of {email}.")


def lock_invitation(invitation: Invitation) -> Invitation | None:
    """Reload an invitation under its workspace's lock. None if it was revoked or replaced."""
    lock_members(invitation.workspace)
    return Invitation.objects.filter(digest=invitation.digest).first()


def accept_invitation(invitation: Invitation, user: Any) -> None:
    """Make `user` a member. The caller has locked the invitation, and found it open."""
    invitation.accepted_at = clock.now()
    invitation.save(update_fields=["accepted_at"])
    log_change(invitation.workspace_id, f"{invitation} accepted their invitation.")
    add_member(invitation.workspace, invitation.email, invitation.role, user=user)
