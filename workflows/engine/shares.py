"""Sharing a worker's threads, so that calls to a slow partner can't take them all."""

from collections import Counter
from collections.abc import Iterable
from uuid import UUID

from django.db.models import Q

from workflows.models import Effect

# The columns that a group's effects have in common.
_Group = tuple[tuple[str, object], ...]


class Shares:
    def __init__(self, threads: int, running: Iterable[Effect]) -> None:
        self.free = threads
        self.passed_over = False
        self._ours: list[UUID] = []
        self._held: Counter[tuple[int, _Group]] = Counter()
        for effect in running:
            self._hold(effect)

    def refused(self) -> Q:
        """Effects that would get no thread, and those running here, however old their lease."""
        full = [Q(*group) for weight, group in self._held if self._is_full(weight, group)]
        return Q(*full, id__in=self._ours, _connector=Q.OR)

    def admit(self, effects: list[Effect]) -> list[Effect]:
        admitted = []
        for effect in effects:
            if not any(self._is_full(*group) for group in _groups(effect)):
                self._hold(effect)
                admitted.append(effect)
        self.passed_over = len(admitted) < len(effects)
        return admitted

    def _is_full(self, weight: int, group: _Group) -> bool:
        return self._held[weight, group] >= weight * self.free

    def _hold(self, effect: Effect) -> None:
        self.free -= 1
        self._ours.append(effect.id)
        self._held.update(_groups(effect))


def _groups(effect: Effect) -> list[tuple[int, _Group]]:
    """Each with how many threads it may hold for each one that is free.

    So a Job gets half of them, one workflow's HTTP calls two thirds, and each further slow group
    less than the one before.
    """
    return [
        (1, (("job_id", effect.job_id),)),
        (2, (("job__workflow_id", effect.job.workflow_id), ("kind", effect.kind))),
        (15, (("workspace_id", effect.workspace_id),)),
    ]
