"""Reads and writes the destinations' `Pace` rows, which all processes share."""

from collections.abc import Collection, Iterable
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from workflows.db import clock
from workflows.db.bulk import insert_rows, update_rows
from workflows.db.statements import InIds, Statement
from workflows.engine.effects.kinds import Pushback
from workflows.engine.effects.pacing import FORGET_AFTER, note_refused
from workflows.models import Pace
from workflows.models.destinations import MAIL_SERVER, Destination
from workflows.workspaces.connection_rates import Rate
from workflows.workspaces.models import Connection

_SECONDS_PER = {"s": 1, "m": 60, "h": 3600, "d": 24 * 3600}
_COLUMNS = [field.attname for field in Pace._meta.concrete_fields]
_PACES = Pace.objects.filter(InIds("key", "keys")).order_by("key")
_ALL = Statement(_PACES.select_for_update())
_FREE = Statement(_PACES.select_for_update(skip_locked=True))


def lock_paces(keys: Collection[str], *, skip_locked: bool = False) -> dict[str, Pace]:
    """Locks the paces of those destinations that have one. Lock no Job afterwards."""
    found = (_FREE if skip_locked else _ALL).objects(keys=keys) if keys else []
    paces = {pace.key: pace for pace in found}
    if mail := paces.get(MAIL_SERVER.key):
        mail.limit, mail.per_seconds = _mail_rate()
    return paces


def _mail_rate() -> tuple[int, int] | tuple[None, None]:
    limit, _, unit = settings.EZFLOW_MAIL_RATE.partition("/")
    return (int(limit), _SECONDS_PER[unit]) if limit else (None, None)


def end_gap_of_old_mail_rate() -> bool:
    """Lets the next mail go if `EZFLOW_MAIL_RATE` has changed since the last. Says if it has."""
    limit, seconds = _mail_rate()
    changed = Pace.objects.filter(key=MAIL_SERVER.key).exclude(limit=limit, per_seconds=seconds)
    return bool(changed.update(limit=limit, per_seconds=seconds, next_call_at=clock.now()))


def save_paces(paces: Iterable[Pace]) -> None:
    if rows := [{name: getattr(pace, name) for name in _COLUMNS} for pace in paces]:
        update_rows(Pace, rows)


def ensure_paces(keys: Collection[str]) -> None:
    """Gives each of these destinations a pace, unless it has one."""
    now = clock.now()
    insert_rows([Pace(key=key, next_call_at=now) for key in sorted(keys)], or_skip=True)


@transaction.atomic
def report_throttling(destination: Destination) -> None:
    """Slows a destination that has throttled calls after accepting them. Lock no Job afterwards."""
    ensure_paces([destination.key])
    paces = lock_paces([destination.key]).values()
    for pace in paces:
        # Reports that come during one pause count once.
        if not pace.paused_at:
            note_refused(pace, pace.round, clock.now(), Pushback.THROTTLED, 0)
    save_paces(paces)


def delete_idle_paces() -> None:
    """Deletes what was learnt of the destinations that have not been called for a while."""
    # A refused effect may rest for half an hour between probes.
    idle = Pace.objects.filter(limit=None, next_call_at__lt=clock.now() - 6 * FORGET_AFTER)
    with transaction.atomic():
        keys = list(idle.select_for_update(skip_locked=True).values_list("key", flat=True)[:100])
        if keys:
            Pace.objects.filter(key__in=keys).delete()


@receiver(post_save, sender=Connection)
def _copy_rate(instance: Connection, **_: Any) -> None:
    """Copies a connection's `rate` to its pace, so that a claim needs to read no connection."""
    key = Destination.connection(instance, instance.name).key
    rate = Rate.model_validate(instance.rate) if instance.rate else None
    limit, seconds = (rate.limit, rate.per.nominal.total_seconds()) if rate else (None, None)
    if rate:
        ensure_paces([key])
    # Neither an old rate's gap, nor a pause that the old address asked for, holds the next call.
    changed = Pace.objects.filter(key=key).exclude(limit=limit, per_seconds=seconds, paused_at=None)
    changed.update(limit=limit, per_seconds=seconds, next_call_at=clock.now())


@receiver(post_delete, sender=Connection)
def _delete_pace(instance: Connection, **_: Any) -> None:
    Pace.objects.filter(key=Destination.connection(instance, instance.name).key).delete()
