"""The actions of `ezflow workspace` that concern invitations."""

from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from ezflow.accounts import invitations
from ezflow.management import base
from workflows.definition.values import format_time
from workflows.workspaces.members import clean_address
from workflows.workspaces.models import Invitation, Role
from workflows.workspaces.tenants import get_workspace

Report = tuple[object, str]


def add_actions(action: Callable[..., ArgumentParser]) -> None:
    inviting = action("invite", invite, "mail an invitation, or mail it again", "slug", "email")
    inviting.add_argument("--role", choices=Role.values, help="default: approver")
    # A transaction would lock SQLite for as long as the mail server takes.
    inviting.set_defaults(atomic=False)
    action("invitations", list_invitations, "list the open invitations", "slug")
    action("revoke-invitation", revoke, "revoke an invitation", "slug", "email")


def invite(slug: str, email: str, role: str | None, **_: Any) -> Report:
    workspace = get_workspace(slug)
    earlier = invitations.unaccepted(workspace).filter(email=clean_address(email)).first()
    sent = invitations.invite(workspace, email, role or (earlier.role if earlier else None))
    return _describe(sent, "open"), f"Invited {sent} to be an {sent.role} of {slug}."


def list_invitations(slug: str, **_: Any) -> Report:
    data = [_describe(*each) for each in invitations.with_statuses(get_workspace(slug))]
    rows = [(each["email"], each["role"], each["status"], each["expiresAt"]) for each in data]
    return data, base.table([("EMAIL", "ROLE", "STATUS", "EXPIRES"), *rows])


def revoke(slug: str, email: str, **_: Any) -> Report:
    invitations.revoke_invitation(get_workspace(slug), email)
    return {"revoked": email}, f"Revoked the invitation of {email} to {slug}."


def _describe(invitation: Invitation, status: str) -> dict[str, str]:
    return {
        "email": invitation.email,
        "role": invitation.role,
        "status": status,
        "expiresAt": format_time(invitation.expires_at),
    }
