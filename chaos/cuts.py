"""Each mutant: what it cuts out of the source, and the rules that must then be broken."""

from typing import NamedTuple


class Cut(NamedTuple):
    path: str
    old: str
    new: str

    def make(self, root):
        text = (root / self.path).read_text()
        if text.count(self.old) != 1:
            raise LookupError(f"{self.path} no longer has this once: {self.old}")
        return text.replace(self.old, self.new)


class Mutant(NamedTuple):
    removes: str
    cuts: list[Cut]
    # Empty where another guard must hold on its own.
    breaks: list[str]
    # How many Jobs of each story it needs.
    jobs: dict[str, int]


_RE_READ = Cut(
    "waits/ending.py",
    "current = list(waits_by_id(tx, [wait.id]).values())",
    "current, wait.job = [wait], tx.jobs[wait.job_id]",
)
_CONDITION = Cut("waits/ending.py", "_STILL_OPEN.update(", "_BY_ID.update(")
_RIVAL_ANSWERS = {"approval": 30, "requested-callback": 40}

MUTANTS = {
    "fence": Mutant(
        "the check that a worker still holds its claim when it records a result",
        [
            Cut(
                "workflows/engine/effects/results.py",
                "if (effect.id, effect.claim) not in withdrawn:\n                continue\n",
                "withdrawn.setdefault((effect.id, effect.claim), False)\n",
            )
        ],
        ["step_ended_twice"],
        {"order": 80},
    ),
    "conditional-update": Mutant(
        "the condition on the update that ends a wait, and an answer's re-read of the wait",
        [_CONDITION, _RE_READ],
        ["wait_ended_twice"],
        _RIVAL_ANSWERS,
    ),
    "condition-only": Mutant("that condition alone", [_CONDITION], [], _RIVAL_ANSWERS),
    "re-read-only": Mutant("that re-read alone", [_RE_READ], [], _RIVAL_ANSWERS),
    "sweep": Mutant(
        "the sweep's search for due work",
        [Cut("workflows/queue/sweep.py", "sweep_queues()", "pass")],
        ["job_stranded"],
        {"delay": 30},
    ),
    "second-child": Mutant(
        "the limit of one child for a step",
        [
            Cut(
                "waits/children/starting.py",
                "child = self._starts.add(",
                "for _ in range(2): child = self._starts.add(",
            )
        ],
        ["child_not_once"],
        {"parent": 4},
    ),
    "child-output": Mutant(
        "the passing of a child's output to its parent",
        [Cut("waits/children/results.py", '"output": child.output', '"output": None')],
        ["child_result_wrong"],
        {"parent": 10},
    ),
    "child-cancel": Mutant(
        "the passing of a parent's cancel to its child",
        [
            Cut(
                "workflows/engine/lifecycle/children.py",
                "if run.child_id is None or run.dismissed:",
                "if True:",
            )
        ],
        ["child_outlived_parent"],
        {"parent": 40},
    ),
    "schedule": Mutant(
        "the firing of one of the schedules that are due together",
        [Cut("workflows/catalog/schedules.py", "insert_rows(firings)", "insert_rows(firings[1:])")],
        ["schedule_not_once"],
        {},
    ),
    "trigger": Mutant(
        "the firing of one of the events that are dispatched together",
        [Cut("waits/triggers/events.py", "insert_rows(firings)", "insert_rows(firings[1:])")],
        ["trigger_lost"],
        {"triggered": 5},
    ),
    "storage": Mutant(
        "a Job's sight of what was stored earlier in its batch",
        [Cut("workflows/engine/storage.py", "if id in self._locked:", "if False:")],
        ["count_wrong", "claim_not_once"],
        {"counter": 60},
    ),
    "notification-retry": Mutant(
        "the retry of a notification that was refused",
        [Cut("ezflow/notifications/send_effect.py", "if not reply.ok:", "if False:")],
        ["notification_lost"],
        {"python-payment": 10},
    ),
    "notification-id": Mutant(
        "the id that a repeated notification keeps",
        [
            Cut(
                "ezflow/notifications/send_effect.py",
                '"webhook-id": id,',
                '"webhook-id": f"{id}-{delivery.attempts}",',
            )
        ],
        ["notification_false"],
        {"python-payment": 10},
    ),
    "upgrade": Mutant(
        "the change of version in an upgrade",
        [
            Cut(
                "workflows/engine/lifecycle/upgrade/batch.py",
                "version_id=self._target.id",
                "version_id=job.version_id",
            )
        ],
        ["upgrade_broken", "wrong_version_ran"],
        {"upgraded": 30},
    ),
    "leaver": Mutant(
        "the check that a voter is still in the group",
        [Cut("waits/recipients/groups.py", "if person.groups\n", "if False\n")],
        ["leaver_counted"],
        {"group": 15},
    ),
    "crash": Mutant(
        "the doubt about a step whose process died",
        [
            Cut(
                "workflows/engine/effects/python_steps.py",
                'FailureKind.CUT_OFF, "worker_lost"',
                'FailureKind.UNSENT, "step_unavailable"',
            )
        ],
        ["crash_hidden", "paid_twice"],
        {"python-payment": 15},
    ),
    "attempt": Mutant(
        "the count of a Python step's attempts",
        [Cut("workflows/engine/effects/python_steps.py", "attempt=effect.attempt", "attempt=1")],
        ["attempt_repeated"],
        {"python": 15},
    ),
    "throttling": Mutant(
        "the further tries of a call that was throttled",
        [
            Cut(
                "workflows/engine/effects/retries.py",
                "if waited >= PATIENCE and effect.refusals >= OFTEN_REFUSED:",
                "if error.pushback is Pushback.THROTTLED:",
            )
        ],
        ["failed_by_throttling"],
        {"order": 15},
    ),
}
