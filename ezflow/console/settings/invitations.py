from typing import Any
from uuid import UUID

from django.http import HttpResponse

from ezflow.accounts import invitations
from ezflow.console.confirming import confirm
from ezflow.console.settings.members import ROLES, MemberForm
from ezflow.console.shell import OWNERS, READ_AND_POST, Page, Visit
from workflows.errors import NotFoundError
from workflows.workspaces.models import Invitation

_HOW_LONG = f"It works for {invitations.LIFETIME.days} days"


def invite(visit: Visit) -> HttpResponse:
    def send(values: dict[str, Any]) -> str:
        return _send(visit, values["email"], values["role"])

    return confirm(
        visit,
        title="Invite a member",
        consequence=f"They are mailed a link, and become a member when they accept. {_HOW_LONG}, "
        f"as long as you are an owner. {ROLES}",
        button="Send invitation",
        back=visit.url("settings"),
        act=send,
        form=MemberForm,
    )


def resend(visit: Visit, id: UUID) -> HttpResponse:
    invitation = _get(visit, id)
    return confirm(
        visit,
        title=f"Invite {invitation} again?",
        consequence=f"They are mailed a new link, to be an {invitation.role}. {_HOW_LONG}, and "
        "the earlier link stops working.",
        button="Send again",
        back=visit.url("settings"),
        act=lambda _: _send(visit, invitation.email, invitation.role),
    )


def revoke(visit: Visit, id: UUID) -> HttpResponse:
    invitation = _get(visit, id)

    def end(_: object) -> str:
        invitations.revoke_invitation(visit.workspace, invitation.email)
        return f"Revoked the invitation of {invitation}."

    return confirm(
        visit,
        title=f"Revoke the invitation of {invitation}?",
        consequence="Its link stops working at once. They are not told.",
        button="Revoke invitation",
        back=visit.url("settings"),
        act=end,
        danger=True,
    )


def _send(visit: Visit, email: str, role: str) -> str:
    sent = invitations.invite(visit.workspace, email, role, sender=visit.request.user)
    return f"Invited {sent}. They become an {sent.role} when they accept."


def _get(visit: Visit, id: UUID) -> Invitation:
    invitation = invitations.unaccepted(visit.workspace).filter(id=id).first()
    if invitation is None:
        message = "There is no such invitation. It may have been accepted or revoked."
        raise NotFoundError("invitation_not_found", message)
    return invitation


_CHANGE = (READ_AND_POST, OWNERS)

PAGES = [
    Page("settings/invitations/new/", invite, "invitation-new", *_CHANGE),
    Page("settings/invitations/<uuid:id>/resend/", resend, "invitation-resend", *_CHANGE),
    Page("settings/invitations/<uuid:id>/revoke/", revoke, "invitation-revoke", *_CHANGE),
]
