from functools import partial
from typing import Any

from django import forms
from django.db import transaction
from django.http import HttpResponse
from django.urls import reverse

from ezflow.accounts.invitations import with_statuses
from ezflow.accounts.membership import how_to_get_an_account, how_to_log_in_first
from ezflow.console.confirming import confirm
from ezflow.console.settings.pages import get_row, render_tab, require_superuser
from ezflow.console.shell import Visit
from workflows.errors import ConflictError
from workflows.workspaces.access import workspaces_of
from workflows.workspaces.host_project import is_host_project
from workflows.workspaces.members import (
    add_member,
    can_sign_in,
    clean_address,
    keeping_an_owner,
    remove_member,
    set_role,
)
from workflows.workspaces.models import Role

ROLES = (
    "An approver answers their own approvals. An operator also sees every Job and acts on it. "
    "An owner also changes workflows and settings."
)


class RoleForm(forms.Form):
    role = forms.ChoiceField(choices=Role.choices, initial=Role.APPROVER)


class MemberForm(RoleForm):
    # Not type="email": Chrome would send straße.de as strasse.de, which is someone else's domain.
    email = forms.CharField(widget=forms.TextInput({"autofocus": True, "inputmode": "email"}))
    field_order = ["email", "role"]


def members(visit: Visit) -> HttpResponse:
    rows = visit.workspace.members.select_related("user").order_by("email")
    page = visit.paginate(rows)
    return render_tab(
        visit,
        "settings",
        "members.html",
        page=page,
        roles=ROLES,
        members=[(member, member.user and can_sign_in(member.user)) for member in page],
        invitations=with_statuses(visit.workspace),
    )


def add(visit: Visit) -> HttpResponse:
    # A member can be mailed from the installation's own sender, with no proof of the address.
    require_superuser(visit, "add members")

    @transaction.atomic
    def admit(values: dict[str, Any]) -> str:
        email = clean_address(values["email"])
        if visit.workspace.members.filter(email=email).exists():
            raise ConflictError("member_exists", f"{email} is a member already.")
        member = add_member(visit.workspace, email, values["role"])
        sentence = f"Added {member} as an {member.role}."
        if member.user is None:
            sentence += f" {how_to_get_an_account(member)}"
        elif not (is_host_project() or can_sign_in(member.user)):
            sentence += f" {how_to_log_in_first()}"
        return sentence

    return confirm(
        visit,
        title="Add a member",
        consequence="They are a member at once, with no invitation and no mail. "
        f"The workspace's workflows will be able to mail this address. {ROLES}",
        button="Add member",
        back=visit.url("settings"),
        act=admit,
        form=MemberForm,
    )


def change_role(visit: Visit, number: int) -> HttpResponse:
    member = get_row(visit.workspace.members.all(), number)

    def change(values: dict[str, Any]) -> str:
        with keeping_an_owner(visit.workspace):
            set_role(member, values["role"])
        return f"{member} is now an {member.role}."

    response = confirm(
        visit,
        title=f"Change the role of {member}",
        consequence=ROLES,
        button="Change role",
        back=visit.url("settings"),
        act=change,
        form=partial(RoleForm, initial={"role": member.role}),
    )
    return _redirect_if_access_lost(visit, response)


def remove(visit: Visit, number: int) -> HttpResponse:
    member = get_row(visit.workspace.members.all(), number)

    def dismiss(_: object) -> str:
        with keeping_an_owner(visit.workspace):
            remove_member(visit.workspace, member.email)
        return f"Removed {member}, who was an {member.role}."

    response = confirm(
        visit,
        title=f"Remove {member}?",
        consequence="They lose the workspace's pages and their say in its approvals at once, and "
        "the invitations that they have sent stop working. "
        "Reassign the approvals that wait for them, and revoke the API keys that they know.",
        button="Remove member",
        back=visit.url("settings"),
        act=dismiss,
        danger=True,
    )
    return _redirect_if_access_lost(visit, response)


def _redirect_if_access_lost(visit: Visit, response: HttpResponse) -> HttpResponse:
    """Redirect to the front page if the visitor has just given up their own access."""
    still_theirs = workspaces_of(visit.request.user).filter(id=visit.workspace.id)
    if response.has_header("Location") and not still_theirs.exists():
        response["Location"] = reverse("admin:index", current_app=visit.site.name)
    return response
