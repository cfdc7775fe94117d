"""Keeps Slack's answers about people for a while, since Slack limits how often it may be asked.

They are kept in this process's memory only. They say whom to ask, and never who may decide: see
`standing`, which asks Slack again before an answer counts.
"""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from cachetools import LRUCache

from workflows.db import clock
from workflows.definition.values import Json

KEPT_FOR = timedelta(minutes=10)
_MAX_ENTRIES = 10_000
# How long to wait for another thread that is asking the same, before asking as well.
_SHARING_SECONDS = 5


@dataclass
class _Entry:
    lock: threading.Lock = field(default_factory=threading.Lock)
    value: Json = None
    expires_at: datetime | None = None


_entries: LRUCache[Hashable, _Entry] = LRUCache(_MAX_ENTRIES)
_lock = threading.Lock()


def cached(
    key: Hashable, fetch: Callable[[], Json], is_usable: Callable[[Json], bool] = lambda _: True
) -> tuple[Json, bool]:
    """Returns a recent, usable result of `fetch` or else a new one, and whether it was reused."""
    with _lock:
        entry = _entries.setdefault(key, _Entry())
    has_lock = entry.lock.acquire(timeout=_SHARING_SECONDS)
    try:
        now = clock.now()
        if entry.expires_at and now < entry.expires_at and is_usable(entry.value):
            return entry.value, True
        value = fetch()
        entry.value, entry.expires_at = value, now + KEPT_FOR
        return value, False
    finally:
        if has_lock:
            entry.lock.release()


def forget(*keys: Hashable) -> None:
    with _lock:
        for key in keys:
            _entries.pop(key, None)
