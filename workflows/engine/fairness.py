"""Oldest first, except that one workspace's backlog must not keep the others waiting."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from workflows.engine.crew import BATCH

# How many backlogs, one behind the other, a single look passes over.
_MAX_BACKLOGS = 8
# Looking past a backlog reads all of it, so that gets about a fifth of a worker's time at most.
_REST_FACTOR = 4


class FairQueue:
    """A chore's `work`. After a full batch, it does one that leaves those workspaces out.

    `work` does the first batch of the rows that it is given, and returns each one's workspace id.
    """

    def __init__(
        self,
        rows: QuerySet[Any],
        work: Callable[[QuerySet[Any]], Sequence[int]],
        workspace: str = "workspace_id",
    ) -> None:
        self._rows, self._work, self._workspace = rows.order_by("due_at"), work, workspace
        self._rests_until = 0.0

    def __call__(self) -> int:
        served = self._work(self._due())
        done, ahead = len(served), set(served)
        if time.monotonic() < self._rests_until:
            return done
        for _ in range(_MAX_BACKLOGS):
            if len(served) < BATCH:
                break
            began = time.monotonic()
            served = self._work(self._due().exclude(**{f"{self._workspace}__in": ahead}))
            self._rests_until = began + (1 + _REST_FACTOR) * (time.monotonic() - began)
            done += len(served)
            ahead.update(served)
        return done

    def _due(self) -> QuerySet[Any]:
        return self._rows.filter(due_at__lte=timezone.now())
