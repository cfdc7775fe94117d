"""The pages for groups and delegations."""

import re
from functools import partial
from typing import Any

from django import forms
from django.http import HttpResponse

from ezflow.console.confirming import confirm
from ezflow.console.settings.pages import get_row, render_tab
from ezflow.console.shell import Visit
from ezflow.console.time_fields import InstantField, name_zone
from waits.models import Delegation, Group
from waits.recipients.delegations import end_delegation, set_delegation
from waits.recipients.groups import delete_group, put_group
from waits.recipients.readable_names import readable_name, readable_names
from workflows.db import clock
from workflows.errors import ConflictError
from workflows.workspaces.models import Mode

_LEAVING = "Whoever leaves it loses their say in the open approvals that asked the group."


class MembersForm(forms.Form):
    members = forms.CharField(
        widget=forms.Textarea(attrs={"rows": 10}), required=False, help_text="One address a line."
    )

    def clean_members(self) -> list[str]:
        return re.findall(r"[^\s,;]+", self.cleaned_data["members"])


class GroupForm(MembersForm):
    name = forms.CharField(max_length=64, help_text="As in {group: finance}.")
    mode = forms.ChoiceField(choices=Mode.choices)

    field_order = ["name", "mode"]


def _time_field(**options: Any) -> forms.DateTimeField:
    return InstantField(widget=forms.TextInput({"type": "datetime-local"}), **options)


class DelegationForm(forms.Form):
    person = forms.CharField(max_length=254, help_text="The address of the person who is away.")
    delegate = forms.CharField(max_length=254, help_text="Who decides for them.")
    starts = _time_field(required=False, help_text="Leave it empty to start now.")
    ends = _time_field()
    mode = forms.ChoiceField(choices=Mode.choices)

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        name_zone(self)


def groups(visit: Visit) -> HttpResponse:
    rows = Group.objects.filter(workspace=visit.workspace).order_by("name", "mode")
    return render_tab(visit, "groups", "groups.html", page=visit.paginate(rows))


def create_group(visit: Visit) -> HttpResponse:
    def create(values: dict[str, Any]) -> str:
        name, mode = values["name"], values["mode"]
        if Group.objects.filter(workspace=visit.workspace, mode=mode, name=name).exists():
            raise ConflictError("group_exists", f"The {mode} group {name} exists. Edit it instead.")
        put_group(visit.workspace, mode, name, values["members"])
        return f"Created the group {name}."

    return confirm(
        visit,
        title="Create a group",
        consequence="An approval that names it asks those who are in it when the wait begins.",
        button="Create group",
        back=visit.url("groups"),
        act=create,
        form=GroupForm,
    )


def edit_group(visit: Visit, number: int) -> HttpResponse:
    group = get_row(Group.objects.filter(workspace=visit.workspace), number)

    def save(values: dict[str, Any]) -> str:
        put_group(visit.workspace, group.mode, group.name, values["members"])
        return f"Saved the group {group}."

    return confirm(
        visit,
        title=f"Edit the {group.mode} group {group}",
        consequence=_LEAVING,
        button="Save group",
        back=visit.url("groups"),
        act=save,
        form=partial(MembersForm, initial={"members": "\n".join(group.members)}),
    )


def remove_group(visit: Visit, number: int) -> HttpResponse:
    group = get_row(Group.objects.filter(workspace=visit.workspace), number)

    def delete(_: object) -> str:
        delete_group(visit.workspace, group.mode, group.name)
        return f"Deleted the group {group}."

    return confirm(
        visit,
        title=f"Delete the {group.mode} group {group}?",
        consequence="Its members lose their say in open approvals, and new ones that name it fail.",
        button="Delete group",
        back=visit.url("groups"),
        act=delete,
        danger=True,
    )


def delegations(visit: Visit) -> HttpResponse:
    rows = Delegation.objects.filter(workspace=visit.workspace, ends__gt=clock.now())
    page = visit.paginate(rows.order_by("delegator", "mode"))
    names = readable_names(name for row in page for name in (row.delegator, str(row.to)))
    named = [(row, names[row.delegator], names[str(row.to)]) for row in page]
    return render_tab(visit, "delegations", "delegations.html", page=page, rows=named)


def delegate(visit: Visit) -> HttpResponse:
    def create(values: dict[str, Any]) -> str:
        who, to = values["person"], values["delegate"]
        set_delegation(
            visit.workspace, values["mode"], who, to, values["starts"], ends=values["ends"]
        )
        return f"Saved the delegation of {who} to {to}."

    return confirm(
        visit,
        title="Add a delegation",
        consequence="It replaces any that the person has, and covers their open approvals too.",
        button="Add delegation",
        back=visit.url("delegations"),
        act=create,
        form=DelegationForm,
    )


def end(visit: Visit, number: int) -> HttpResponse:
    delegation = get_row(Delegation.objects.filter(workspace=visit.workspace), number)
    person, delegate = readable_name(delegation.delegator), readable_name(str(delegation.to))

    def end_it(_: object) -> str:
        end_delegation(visit.workspace, delegation.mode, delegation.delegator)
        return f"Ended the delegation of {person}."

    return confirm(
        visit,
        title=f"End the delegation of {person}?",
        consequence=f"{delegate} can no longer decide for them. Votes already cast stand.",
        button="End delegation",
        back=visit.url("delegations"),
        act=end_it,
        danger=True,
    )
