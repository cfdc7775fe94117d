"""The actions of `ezflow workspace` on subscriptions."""

from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from ezflow.management import base
from ezflow.notifications import subscriptions
from ezflow.notifications.api import describe_subscription
from workflows.models import Subscription
from workflows.workspaces.tenants import get_workspace

Report = tuple[object, str]


def list_subscriptions(slug: str, mode: str, **_: Any) -> Report:
    rows = Subscription.objects.filter(workspace=get_workspace(slug), mode=mode).order_by("name")
    cells = [(row.name, row.events, " ".join(row.workflows) or "all", row.target) for row in rows]
    table = base.table([("NAME", "EVENTS", "WORKFLOWS", "TO"), *cells])
    return list(map(describe_subscription, rows)), table


def subscribe(
    slug: str,
    mode: str,
    name: str,
    events: list[str],
    workflow: list[str],
    url: str | None,
    email: str | None,
    slack: list[str] | None,
    **_: Any,
) -> Report:
    channel = {"connection": slack[0], "channel": slack[1]} if slack else None
    given = subscriptions.parse_subscription(events, workflow, url=url, email=email, slack=channel)
    saved = subscriptions.put_subscription(get_workspace(slug), mode, name, given)
    text = f"Saved the {mode} subscription {name}."
    if saved.secret:
        text += f" Its signing secret is shown only this once:\n{saved.secret}"
    return describe_subscription(saved.subscription, saved.secret), text


def unsubscribe(slug: str, mode: str, name: str, **_: Any) -> Report:
    subscriptions.delete_subscription(get_workspace(slug), mode, name)
    return {"deleted": name}, f"Deleted the {mode} subscription {name}."


def add_actions(action: Callable[..., ArgumentParser]) -> None:
    saving = action("subscribe", subscribe, "create or replace a subscription", "slug", "name")
    saving.add_argument("events", nargs="+", metavar="EVENT", help="such as job.failed")
    saving.add_argument(
        "--workflow",
        action="append",
        default=[],
        help="notify only about this workflow (default: all)",
    )
    target = saving.add_mutually_exclusive_group(required=True)
    target.add_argument("--url", help="send signed webhooks to this URL")
    target.add_argument("--email", help="send mail to this address")
    target.add_argument(
        "--slack", nargs=2, metavar=("CONNECTION", "CHANNEL"), help="post in this Slack channel"
    )
    for parser in (
        saving,
        action(
            "subscriptions", list_subscriptions, "list the subscriptions to notifications", "slug"
        ),
        action("unsubscribe", unsubscribe, "delete a subscription", "slug", "name"),
    ):
        base.add_mode_option(parser)
