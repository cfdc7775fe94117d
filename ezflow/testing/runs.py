"""A Job as a test sees it."""

from collections.abc import Iterator
from uuid import UUID

from django.db.models import QuerySet

from ezflow import results
from waits.models import CommWaitPool
from workflows.db import clock
from workflows.definition.values import Json, format_time
from workflows.models import Effect, Job, Step

_MAX_LINES = 20


class Run:
    """A Job in a test. Each access reads it from the database again."""

    def __init__(self, job: Job | results.Job) -> None:
        self.id: UUID = job.id
        self._job = job if isinstance(job, Job) else Job.objects.get(id=job.id)

    @property
    def job(self) -> Job:
        """The Job's model instance, which is not a stable interface."""
        self._job.refresh_from_db()
        return self._job

    @property
    def status(self) -> str:
        """The Job's status, such as `WAITING` or `COMPLETED`."""
        return self.job.status

    @property
    def error(self) -> dict[str, Json]:
        """The `code`, `message` and `nodeId` of the Job's failure."""
        job = self.job
        return {"code": job.error_code, "message": job.error_message, "nodeId": job.error_node}

    @property
    def steps(self) -> dict[str | tuple[str | int, ...], str]:
        """The status of each step, by node id, or in a loop by `(node id, *index)`."""
        steps = self._job.steps.order_by("position")
        return {(s.node_id, *s.index) if s.index else s.node_id: s.status for s in steps}

    @property
    def waiting_at(self) -> list[str]:
        """The node id of each open wait."""
        return sorted(self._waits().values_list("node_id", flat=True))

    def child(self, node_id: str, *index: int) -> "Run":
        """Return the Job that a `RUN_WORKFLOW` step started."""
        __tracebackhide__ = True
        place = {"run_by__parent_id": self.id, "run_by__node_id": node_id, "run_by__index": index}
        if job := Job.objects.filter(**place).first():
            return Run(job)
        raise AssertionError(f"{_label(node_id, index)} has no child.\n{self.describe()}")

    def step(self, node_id: str, *index: int) -> Step:
        """Return a step's model instance, which is not a stable interface."""
        __tracebackhide__ = True
        if step := self._job.steps.filter(node_id=node_id, index=index).first():
            return step
        raise AssertionError(f"There is no step {_label(node_id, index)}.\n{self.describe()}")

    @property
    def input(self) -> Json:
        """The Job's input, with the defaults of its workflow's `inputs`."""
        return self._job.start["input"]

    @property
    def response(self) -> Json:
        """`{"status": …, "body": …}` once a RESPOND step has run, and None before."""
        return self.job.response

    def output(self, node_id: str | None = None, *index: int) -> Json:
        """Return a step's output, or without `node_id` the Job's own."""
        __tracebackhide__ = True
        return self.job.output if node_id is None else self.step(node_id, *index).output

    def history(self, kind: str | None = None) -> list[dict[str, Json]]:
        """List the entries of the Job's history, or only those of one kind."""
        entries = [self._job.first_entry, *self._job.history.order_by("id")]
        return [
            {"kind": e.kind, "actor": e.actor, "nodeId": e.node_id, **(e.detail or {})}
            for e in entries
            if kind in (None, e.kind)
        ]

    def describe(self) -> str:
        """Say where the Job stands, and what it waits for."""
        job = self.job
        lines = [*self._describe_open(), *self._describe_ended()]
        if len(lines) > _MAX_LINES:
            lines[_MAX_LINES:] = [f"and {len(lines) - _MAX_LINES} more"]
        why = f": {job.error_code}: {job.error_message}" if job.error_code else ""
        return "\n  ".join([f"{job.workflow.slug} is {job.status}{why}", *lines])

    def __repr__(self) -> str:
        job = self.job
        at = job.error_node or ", ".join(dict.fromkeys(self.waiting_at))
        return f"<{job.workflow.slug} {job.status}{f' at {at}' if at else ''}>"

    def _waits(self) -> QuerySet[CommWaitPool]:
        return CommWaitPool.objects.filter(job_id=self.id, already_executed=False)

    def _describe_open(self) -> Iterator[str]:
        for wait in self._waits().order_by("expires_at"):
            what = " ".join(filter(None, (wait.kind, wait.event, wait.correlation_id)))
            until = format_time(wait.expires_at)
            yield f"{_label(wait.node_id, wait.index)} waits ({what}) until {until}"
        for effect in Effect.objects.filter(job_id=self.id, has_window=True):
            if opens_at := effect.window_opens_at(clock.now()):
                label = _label(effect.node_id, effect.index)
                yield f"{label} waits for its send window until {format_time(opens_at)}"
        for effect in Effect.objects.filter(job_id=self.id, attempt__gt=0):
            entries = self._job.history.filter(node_id=effect.node_id, index=effect.index)
            last = entries.order_by("id").last()
            cause = (last and last.detail) or {}
            yield (
                f"{_label(effect.node_id, effect.index)} is tried again at "
                f"{format_time(effect.due_at)}: {cause.get('message', '')}"
            )

    def _describe_ended(self) -> Iterator[str]:
        steps = self._job.steps.exclude(finished_at=None).order_by("-position")
        for step in sorted(steps, key=lambda step: step.status != Step.Status.FAILED):
            error = step.error
            labels = ", ".join(filter(None, step.labels))
            how = f"{error['code']}: {error['message']}" if error else labels
            yield f"{_label(step.node_id, step.index)} {step.status}{f' ({how})' if how else ''}"


def _label(node_id: str, index: tuple[int, ...]) -> str:
    return node_id + "".join(f"[{position}]" for position in index)
