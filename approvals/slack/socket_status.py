"""Which connections use Socket Mode, and the status of their WebSockets."""

import hashlib
from collections import defaultdict
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from django.db.models.signals import post_save
from django.dispatch import receiver

from approvals.models import SlackSocket
from approvals.nodes.send_slack import SLACK
from approvals.slack.client import SlackApp
from workflows.db import clock
from workflows.definition.outcomes import Failed
from workflows.definition.values import to_json
from workflows.models.pauses import ALL_PAUSED, why_all_paused
from workflows.queue.wakeups import notify
from workflows.workspaces.connection_kinds import SocketStatus
from workflows.workspaces.models import Connection

SLACK_SOCKETS = "ezflow.slack_sockets"

# Two processes hold one each, so that either may die. Slack allows an app ten, and a socket
# overlaps with its replacement for a moment.
SOCKETS_PER_CONNECTION = 2
_TIME_TO_CONNECT = timedelta(seconds=15)


class SocketState(StrEnum):
    """From best to worst. A connection has the status of its best socket."""

    CONNECTED = "connected"
    CONNECTING = "connecting"
    DOWN = "down"
    REFUSED = "refused"


def digest(*parts: str) -> str:
    return hashlib.sha256(to_json(list(parts)).encode()).hexdigest()


@receiver(post_save, sender=Connection)
def _keep_places(instance: Connection, raw: bool, **_: Any) -> None:
    """Creates a saved connection's `SlackSocket` rows, and keeps those that still work."""
    if raw:
        return
    places = SlackSocket.objects.filter(connection=instance)
    app = SlackApp.model_validate(instance.raw_settings) if instance.kind == SLACK else None
    if not (app and app.app_token):
        places.delete()
        return
    credentials, now = digest(app.api_url, app.app_token.get_secret_value()), clock.now()
    places.exclude(credentials=credentials, error="").delete()
    for _number in range(SOCKETS_PER_CONNECTION - places.count()):
        SlackSocket.objects.create(
            connection=instance,
            credentials=credentials,
            due_at=now,
            state=SocketState.CONNECTING,
            changed_at=now,
        )
    notify(SLACK_SOCKETS)


def why_no_sockets() -> Failed | None:
    """Says why no socket may open, as when a copied database would take the original's clicks.

    An operator's pause is no reason, since answers are still stored during one.
    """
    cause = why_all_paused()
    return None if cause == ALL_PAUSED else cause


def socket_statuses(**filters: Any) -> dict[Connection, SocketStatus]:
    """Returns the status of each connection that uses Socket Mode, and matches `filters`."""
    rows = SlackSocket.objects.filter(**{f"connection__{key}": v for key, v in filters.items()})
    places = defaultdict(list)
    for row in rows.select_related("connection").defer("connection__sealed_settings"):
        places[row.connection].append(row)
    if not places:
        return {}
    now, cause = clock.now(), why_no_sockets()
    if cause:
        return dict.fromkeys(places, SocketStatus(SocketState.DOWN, cause.message, now))
    return {connection: _status(rows, now) for connection, rows in places.items()}


def _status(places: list[SlackSocket], now: datetime) -> SocketStatus:
    held = [place for place in places if place.holder and place.due_at > now]
    if held:
        best = min(held, key=lambda place: list(SocketState).index(SocketState(place.state)))
        if best.state == SocketState.CONNECTING and now - best.changed_at > _TIME_TO_CONNECT:
            return SocketStatus(SocketState.DOWN, "Slack has not answered.", best.changed_at)
        return SocketStatus(best.state, best.error, best.changed_at)
    since = max(place.due_at for place in places)
    # A process that died leaves its name on the row. One that stopped, or none yet, does not.
    if now - since <= _TIME_TO_CONNECT and not any(place.holder for place in places):
        return SocketStatus(SocketState.CONNECTING, "", since)
    return SocketStatus(SocketState.DOWN, "No effects process holds its socket.", since)
