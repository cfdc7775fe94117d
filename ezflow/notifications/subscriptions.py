"""Saving and deleting a workspace's subscriptions."""

import base64
import re
import secrets
from contextlib import suppress
from typing import Annotated, NamedTuple

from django.db import transaction
from pydantic import AfterValidator, Field

from approvals.nodes.send_slack import SLACK
from ezflow.notifications.deliveries import deliveries_to, drop_deliveries, retry_pending_now
from ezflow.notifications.subscribers import Subscriber
from workflows.api.fields import Fields, Searchable, validated
from workflows.definition.addresses import parse_address
from workflows.definition.error_messages import quoted, suggestion
from workflows.definition.fields import CONNECTION_NAME, CONNECTION_NAME_RULE
from workflows.definition.notifications import TYPES, check_type
from workflows.definition.values import Json
from workflows.engine import get_workflow
from workflows.errors import ConflictError, InvalidError, NotFoundError
from workflows.models import Delivery, Subscription
from workflows.outbound.guard import may_reach, not_public
from workflows.outbound.urls import parse_http_url
from workflows.workspaces.change_log import log_change
from workflows.workspaces.connections import require_connection
from workflows.workspaces.models import Workspace
from workflows.workspaces.recipients import require_mailable_addresses

Channel = Subscription.Channel

# In each mode.
MAX_SUBSCRIPTIONS = 20


def _checked_url(text: str) -> str:
    url, is_reachable = parse_http_url(text), True
    host = str(url.host).strip("[]")
    # A name is checked at each delivery, once it has been looked up.
    with suppress(ValueError):
        is_reachable = may_reach(host)
    if not is_reachable:
        raise ValueError(not_public(host).message)
    return url.url


class SlackTarget(Fields):
    connection: Searchable = Field(description="A `slack` connection.")
    channel: Searchable = Field(description="An id, or a name such as `#ops`.")


class NewSubscription(Fields):
    events: list[Annotated[str, AfterValidator(check_type)]] = Field(
        min_length=1, max_length=100, description=f"Any of {', '.join(TYPES)}."
    )
    workflows: list[Searchable] | None = Field(
        None, max_length=100, description="Slugs. Leave it out, or empty, for all workflows."
    )
    url: Annotated[str, Field(max_length=2000), AfterValidator(_checked_url)] | None = None
    email: Annotated[str, AfterValidator(parse_address)] | None = None
    slack: SlackTarget | None = None


def parse_subscription(events: Json, workflows: Json = None, **target: Json) -> NewSubscription:
    """Check a subscription that did not come as a request's body."""
    given = {"events": events, "workflows": workflows, **target}
    return validated(NewSubscription, given, code="invalid_subscription")


class Saved(NamedTuple):
    subscription: Subscription
    created: bool
    # Only when it was just made.
    secret: str | None


@transaction.atomic
def put_subscription(workspace: Workspace, mode: str, name: str, given: NewSubscription) -> Saved:
    """Create a subscription, or replace all but its secret."""
    _check(workspace, mode, name, given)
    # One change at a time, so that the limit holds and a secret is made once.
    list(Workspace.objects.filter(id=workspace.id).select_for_update(no_key=True).values("id"))
    ours = Subscription.objects.filter(workspace=workspace, mode=mode)
    existing = ours.filter(name=name).first()
    channel = Channel.URL if given.url else Channel.EMAIL if given.email else Channel.SLACK
    if existing is None and ours.count() >= MAX_SUBSCRIPTIONS:
        message = f"A workspace may have {MAX_SUBSCRIPTIONS} subscriptions in each mode."
        raise ConflictError("too_many_subscriptions", message)
    if existing and existing.channel != channel:
        _refuse_if_deliveries_pend(existing)
    row = existing or Subscription(workspace=workspace, mode=mode, name=name)
    row.events = " ".join(type for type in TYPES if type in given.events)
    row.workflows = sorted(set(given.workflows or ()))
    row.channel, row.connection = channel, given.slack.connection if given.slack else ""
    row.target = given.slack.channel if given.slack else given.url or given.email
    secret = None
    if channel != Channel.URL:
        row.secret = None
    elif row.sealed_secret is None:
        row.secret = secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    row.save()
    if existing:
        retry_pending_now(Subscriber.of(row))
    verb = "Saved" if existing else "Created"
    events = ", ".join(row.events.split())
    log_change(workspace.id, f"{verb} {channel} subscription {name} in {mode} mode: {events}.")
    return Saved(row, existing is None, secret)


def _check(workspace: Workspace, mode: str, name: str, given: NewSubscription) -> None:
    if not re.fullmatch(CONNECTION_NAME, name):
        message = f"{quoted(name)} can't be a subscription's name. {CONNECTION_NAME_RULE}"
        raise InvalidError("invalid_subscription", message)
    if [given.url, given.email, given.slack].count(None) != 2:
        raise InvalidError(
            "invalid_subscription", "Give exactly one of `url`, `email` and `slack`."
        )
    if given.email:
        require_mailable_addresses(workspace.id, [given.email])
    try:
        for slug in given.workflows or ():
            get_workflow(workspace, slug, or_built_in=True)
        if given.slack:
            require_connection(workspace.id, mode, given.slack.connection, [SLACK])
    except NotFoundError as error:
        # A 404 would say that the subscription's own path is unknown.
        raise InvalidError(error.code, error.message) from None


def _refuse_if_deliveries_pend(row: Subscription) -> None:
    """Refuse a change of channel, which would turn a backlog into mails, or lose a count."""
    if deliveries_to(Subscriber.of(row), Delivery.Status.PENDING).exists():
        raise ConflictError(
            "deliveries_pending",
            f"Subscription {row.name} still has deliveries to make by {row.channel}. "
            "Wait for them, or delete it and create it anew.",
        )


def get_subscription(workspace: Workspace, mode: str, name: str) -> Subscription:
    ours = Subscription.objects.filter(workspace=workspace, mode=mode)
    if re.fullmatch(CONNECTION_NAME, name) and (found := ours.filter(name=name).first()):
        return found
    hint = suggestion(name, list(ours.values_list("name", flat=True)))
    message = f"There is no subscription {quoted(name)} in {mode} mode.{hint}"
    raise NotFoundError("subscription_not_found", message)


@transaction.atomic
def delete_subscription(workspace: Workspace, mode: str, name: str) -> None:
    """Delete a subscription with its deliveries, those still to be made included."""
    row = get_subscription(workspace, mode, name)
    subscriber = Subscriber.of(row)
    row.delete()
    drop_deliveries(subscriber)
    log_change(workspace.id, f"Deleted subscription {name} in {mode} mode.")
