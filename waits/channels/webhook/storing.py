"""Stores what one request to a `webhook` connection gives: all of it, or nothing."""

import hashlib
from collections.abc import Sequence
from contextlib import nullcontext

from django.db import transaction

from waits.channels.webhook.entries import Entry
from waits.events.inbox import NewEvent, receive
from workflows.engine import start_job
from workflows.errors import ConflictError, MismatchError
from workflows.models import Job
from workflows.workspaces.budget import Spender
from workflows.workspaces.models import Connection


def emit_events(connection: Connection, entries: Sequence[Entry], *, unique_ids: bool) -> int:
    """Store an event for each entry, and count those that are no repeats."""
    source = _source(connection)
    events = [NewEvent(**keys, payload=data, unique_id=unique_ids) for keys, data in entries]
    with transaction.atomic() if len(events) > 1 else nullcontext():
        return receive(
            connection.workspace,
            connection.mode,
            events,
            source=source,
            actor=source,
            spender=Spender.WEBHOOK,
        ).accepted


def start_jobs(connection: Connection, entries: Sequence[Entry]) -> list[tuple[Job | None, bool]]:
    """Start a Job for each entry. Returns each Job, and whether it is new."""
    with transaction.atomic() if len(entries) > 1 else nullcontext():
        # Requests that overlap take their ids in one order, and so can't deadlock on them.
        return [_start(connection, each) for each in sorted(entries, key=lambda e: e.keys["id"])]


def _start(connection: Connection, entry: Entry) -> tuple[Job | None, bool]:
    source, keys = _source(connection), entry.keys
    try:
        return start_job(
            connection.workspace,
            connection.mode,
            keys["workflow"],
            input=entry.data,
            session=keys["session"],
            idempotency_key=hashlib.sha256(f"{source} {keys['id']}".encode()).hexdigest(),
            spender=Spender.WEBHOOK,
            actor=source,
        )
    except MismatchError:
        # A vendor's repeat may differ from the first, in a counter or a time. But it may also
        # ask something else, so it doesn't get the first one's Job and response.
        return None, False
    except ConflictError as error:
        if error.code != "job_erased":
            raise
        return None, False


def _source(connection: Connection) -> str:
    return f"connection {connection.name}"
