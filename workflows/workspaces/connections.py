"""Connections: named, encrypted credentials that belong to one workspace and one mode."""

import re
from collections.abc import Collection
from typing import Protocol, TypeVar, cast

from django.db import transaction
from pydantic import ValidationError

from workflows.base_url import public_url
from workflows.db.statements import Param, Statement
from workflows.definition.error_messages import (
    explain,
    invalid_fields,
    listed,
    quoted,
    suggestion,
)
from workflows.definition.fields import CONNECTION_NAME, CONNECTION_NAME_RULE
from workflows.definition.values import MAX_PAYLOAD_BYTES, Json, checked_json
from workflows.errors import InvalidError, NotFoundError, UnreadableError
from workflows.workspaces.change_log import log_change
from workflows.workspaces.connection_kinds import ConnectionKind, connection_kinds
from workflows.workspaces.connection_rates import Rate
from workflows.workspaces.models import Connection, Workspace

K = TypeVar("K", bound=ConnectionKind)

_NAMED = Statement(
    Connection.objects.filter(
        workspace_id=Param("workspace"), mode=Param("mode"), name=Param("name")
    )
)


class Owner(Protocol):
    """Anything that belongs to a workspace and a mode, such as a Job."""

    @property
    def workspace_id(self) -> int: ...
    @property
    def mode(self) -> str: ...


@transaction.atomic
def save_connection(
    workspace: Workspace, mode: str, name: str, kind: str, given: Json, rate: Rate | None = None
) -> tuple[Connection, bool]:
    """Create a connection, or replace all but its webhook URL. Also returns whether it is new."""
    if not re.fullmatch(CONNECTION_NAME, name):
        message = f"{quoted(name)} can't be a connection's name. {CONNECTION_NAME_RULE}"
        raise InvalidError("invalid_connection", message)
    checked_json(given, "settings", MAX_PAYLOAD_BYTES)
    _parse(usable_kind(kind), given)
    fresh = Connection(rate=rate and rate.as_json())
    fresh.raw_settings = given
    connection, created = Connection.objects.get_or_create(
        workspace=workspace,
        mode=mode,
        name=name,
        defaults={
            "kind": kind,
            "rate": fresh.rate,
            "public_id": fresh.public_id,
            "sealed_settings": fresh.sealed_settings,
        },
    )
    if created:
        log_change(workspace.id, f"Created {kind} connection {name} in {mode} mode.")
        return connection, True
    changes = [
        _what_changes(connection, kind, given),
        "" if connection.rate == fresh.rate else "rate",
    ]
    if changed := ", ".join(filter(None, changes)):
        log_change(workspace.id, f"Changed {changed} of connection {name} in {mode} mode.")
    connection.kind, connection.raw_settings, connection.rate = kind, given, fresh.rate
    connection.save()
    return connection, False


def _what_changes(connection: Connection, kind: str, new: dict[str, Json]) -> str:
    """Name the settings that saving would change, without their values."""
    if kind != connection.kind:
        return f"the kind (from {connection.kind} to {kind}) and all settings"
    try:
        old = connection.raw_settings
    except UnreadableError:
        return "all settings"
    return ", ".join(name for name in old | new if old.get(name) != new.get(name))


def get_connection(workspace_id: int, mode: str, name: str) -> Connection:
    is_a_name = re.fullmatch(CONNECTION_NAME, name)
    if is_a_name and (found := _NAMED.first(workspace=workspace_id, mode=mode, name=name)):
        return found
    connections = Connection.objects.filter(workspace_id=workspace_id, mode=mode)
    hint = suggestion(name, list(connections.values_list("name", flat=True)[:200]))
    message = f"There is no connection {quoted(name)} in {mode} mode.{hint}"
    raise NotFoundError("connection_not_found", message)


@transaction.atomic
def delete_connection(workspace_id: int, mode: str, name: str) -> None:
    connection = get_connection(workspace_id, mode, name)
    connection.delete()
    log_change(workspace_id, f"Deleted {connection.kind} connection {name} in {mode} mode.")


def require_connection(
    workspace_id: int, mode: str, name: str, kinds: Collection[str]
) -> Connection:
    connection = get_connection(workspace_id, mode, name)
    if connection.kind not in kinds:
        needed = listed(kinds) if len(kinds) == 1 else f"one of {listed(kinds)}"
        raise InvalidError(
            "wrong_connection_kind",
            f"Connection {quoted(name)} is of kind {quoted(connection.kind)}; "
            f"this step needs {needed}.",
        )
    return connection


def load_connection(owner: Owner, name: str, kind: type[K]) -> tuple[Connection, K]:
    """Load a connection and its settings. `kind` may be the base class of several kinds."""
    kinds = [each for each, known in connection_kinds().items() if issubclass(known, kind)]
    connection = require_connection(owner.workspace_id, owner.mode, name, kinds)
    return connection, cast(K, settings_of(connection))


def settings_of(connection: Connection) -> ConnectionKind:
    return _parse(usable_kind(connection.kind), connection.raw_settings)


def webhook_url(connection: Connection) -> str | None:
    if not has_webhook(connection):
        return None
    return public_url(f"/hooks/{connection.public_id}")


def has_webhook(connection: Connection) -> bool:
    return bool(connection_kinds().get(connection.kind, ConnectionKind).webhook_methods)


def usable_kind(name: str) -> type[ConnectionKind]:
    kinds = connection_kinds()
    if name not in kinds:
        message = f"There is no connection kind {quoted(name)}.{suggestion(name, kinds)}"
        raise InvalidError("invalid_connection", message)
    if reason := kinds[name].unavailable():
        raise InvalidError("connection_unavailable", reason)
    return kinds[name]


def _parse(kind: type[K], given: Json) -> K:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        # No value is quoted: a secret may have been put in any field.
        explained = explain(error, kind, given, _describe_type)
        invalid = invalid_fields("invalid_connection", explained, within=("settings",))
    # Out here, so that it is not chained to an error that holds the settings.
    raise invalid


def _describe_type(value: Json) -> str:
    names = {str: "this text", list: "a list", dict: "a mapping", type(None): "null"}
    return names.get(type(value), "this value")
