"""The actions of `ezflow workspace` on groups and delegations."""

from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from datetime import datetime
from typing import Any

from ezflow.management import base
from waits.models import Group
from waits.recipients import delegations, groups
from waits.recipients.api import describe_delegation, describe_group, parse_moment
from workflows.workspaces.tenants import get_workspace

Report = tuple[object, str]


def list_groups(slug: str, mode: str, **_: Any) -> Report:
    rows = Group.objects.filter(workspace=get_workspace(slug), mode=mode).order_by("name")
    table = base.table([("GROUP", "MEMBERS"), *((g.name, ", ".join(g.members)) for g in rows)])
    return list(map(describe_group, rows)), table


def set_group(slug: str, mode: str, name: str, members: list[str], **_: Any) -> Report:
    workspace = get_workspace(slug)
    groups.put_group(workspace, mode, name, members)
    group = groups.get_group(workspace, mode, name)
    return describe_group(group), f"The {mode} group {name} has: {', '.join(group.members)}"


def delete_group(slug: str, mode: str, name: str, **_: Any) -> Report:
    groups.delete_group(get_workspace(slug), mode, name)
    return {"deleted": name}, f"Deleted the {mode} group {name}."


def list_delegations(slug: str, mode: str, **_: Any) -> Report:
    rows = delegations.delegations_of(get_workspace(slug), mode).order_by("delegator")
    data = list(map(describe_delegation, rows))
    cells = [(each["from"], each["to"], each["starts"], each["ends"]) for each in data]
    return data, base.table([("FROM", "TO", "STARTS", "ENDS"), *cells])


def delegate(
    slug: str, mode: str, email: str, to: str, starts: datetime | None, ends: datetime, **_: Any
) -> Report:
    made = delegations.set_delegation(get_workspace(slug), mode, email, to, starts, ends=ends)
    data = describe_delegation(made)
    return data, f"{data['to']} decides for {email} from {data['starts']} to {data['ends']}."


def end_delegation(slug: str, mode: str, email: str, **_: Any) -> Report:
    delegations.end_delegation(get_workspace(slug), mode, email)
    return {"ended": email}, f"Ended the delegation of {email}."


def _moment(text: str) -> datetime:
    try:
        return parse_moment(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def add_actions(action: Callable[..., ArgumentParser]) -> None:
    setting = action("set-group", set_group, "create or replace a group", "slug", "name")
    setting.add_argument("members", nargs="+", metavar="EMAIL")
    delegating = action("delegate", delegate, "let TO decide for EMAIL", "slug", "email", "to")
    delegating.add_argument("--starts", type=_moment, metavar="TIME", help="default: now")
    delegating.add_argument("--ends", type=_moment, metavar="TIME", required=True)
    for parser in (
        setting,
        delegating,
        action("groups", list_groups, "list the groups", "slug"),
        action("delete-group", delete_group, "delete a group", "slug", "name"),
        action("delegations", list_delegations, "list who decides for whom", "slug"),
        action("end-delegation", end_delegation, "end a person's delegation", "slug", "email"),
    ):
        base.add_mode_option(parser)
