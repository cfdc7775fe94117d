"""Workflows, their Jobs, and the rows that the engine keeps for a Job.

Foreign keys have no index of their own where a listed index starts with the same column: every
index on a Job is written again each time its status changes.
"""

import json
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from uuid import UUID

from django.db import models
from django.db.models import Q

from workflows.definition.graph import Definition, build_definition
from workflows.ids import new_id
from workflows.sealing import SealedField, opened
from workflows.workspaces.models import Mode, Workspace

MAX_KEY_LENGTH = 255

# Each has an index that holds no healthy Job, so that counting these costs the others nothing.
STALLED = Q(failed_turns__gt=0, finished_at__isnull=True)
FAILED_CLEAN_UP = Q(status="FAILED", started_by="onAbort")


class Workflow(models.Model):
    class State(models.TextChoices):
        ENABLED = "enabled"
        DRAINING = "draining"
        DISABLED = "disabled"

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, db_index=False)
    slug = models.CharField(max_length=MAX_KEY_LENGTH)
    name = models.TextField()
    state = models.CharField(max_length=10, choices=State, default=State.ENABLED)
    latest = models.ForeignKey("WorkflowVersion", models.SET_NULL, null=True, related_name="+")
    # Raised by disabling. A Job of an earlier epoch is dead from that instant.
    epoch = models.PositiveIntegerField(default=0)
    # Set while such Jobs remain to be marked failed.
    due_at = models.DateTimeField(null=True, editable=False)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint("workspace", "slug", name="ezflow_workflow_slug")]
        indexes = [
            models.Index("due_at", name="ezflow_workflow_due", condition=Q(due_at__isnull=False))
        ]

    def __str__(self) -> str:
        return self.slug


class WorkflowVersion(models.Model):
    """Never changed once written."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    workflow = models.ForeignKey(Workflow, models.CASCADE, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    # JSON as text, since PostgreSQL's jsonb would reorder the author's keys.
    document = models.TextField()
    # The file as its author typed it, comments included.
    source = models.TextField()
    # The slug of its clean-up workflow.
    on_abort = models.CharField(max_length=MAX_KEY_LENGTH, blank=True)
    created_by = models.CharField(max_length=MAX_KEY_LENGTH, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint("workflow", "number", name="ezflow_version_number")]

    def __str__(self) -> str:
        return f"version {self.number}"

    @property
    def definition(self) -> Definition:
        return _definition(self.id)


@lru_cache(maxsize=256)
def _definition(version_id: UUID) -> Definition:
    return build_definition(json.loads(WorkflowVersion.objects.get(id=version_id).document))


class Job(models.Model):
    class Status(models.TextChoices):
        QUEUED = "QUEUED"
        RUNNING = "RUNNING"
        WAITING = "WAITING"
        COMPLETED = "COMPLETED"
        FAILED = "FAILED"
        CANCELLED = "CANCELLED"

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tracking_id = models.UUIDField(unique=True, default=new_id, editable=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, db_index=False)
    workflow = models.ForeignKey(Workflow, models.CASCADE, db_index=False)
    version = models.ForeignKey(WorkflowVersion, models.RESTRICT, db_index=False)
    epoch = models.PositiveIntegerField()
    mode = models.CharField(max_length=4, choices=Mode)
    session = models.CharField(max_length=MAX_KEY_LENGTH)
    idempotency_digest = models.CharField(max_length=64, blank=True, editable=False)
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    started_by = models.CharField(max_length=MAX_KEY_LENGTH, blank=True)
    created_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)
    # Set while the Job is owed a turn.
    due_at = models.DateTimeField(null=True)
    failed_turns = models.PositiveIntegerField(default=0)

    # `{"input": …, "context": …}`, as given at the start.
    sealed_start = SealedField()
    start = opened(sealed_start)

    # Why it failed; on an unfinished Job, why its turns do.
    error_code = models.CharField(max_length=64, blank=True)
    error_node = models.CharField(max_length=MAX_KEY_LENGTH, blank=True)
    sealed_error_message = SealedField()
    error_message = opened(sealed_error_message)

    # Its workflow's epoch, read with the lock.
    current_epoch: int

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["workflow", "mode", "session"],
                condition=Q(finished_at__isnull=True),
                name="ezflow_job_one_a_session",
            ),
            models.UniqueConstraint(
                fields=["workflow", "mode", "idempotency_digest"],
                condition=~Q(idempotency_digest=""),
                name="ezflow_job_one_a_key",
            ),
            models.CheckConstraint(
                condition=Q(status__in=["QUEUED", "RUNNING", "WAITING"], finished_at__isnull=True)
                | Q(status__in=["COMPLETED", "FAILED", "CANCELLED"], finished_at__isnull=False),
                name="ezflow_job_finished_at",
            ),
        ]
        indexes = [
            models.Index("due_at", name="ezflow_job_due", condition=Q(due_at__isnull=False)),
            # With the last three, a list skips Jobs, and the console counts them, within the index.
            models.Index(
                "workspace",
                "created_at",
                "id",
                "status",
                "mode",
                "workflow",
                name="ezflow_job_listing",
            ),
            models.Index("session", name="ezflow_job_session"),
            models.Index(
                "finished_at", name="ezflow_job_finished", condition=Q(finished_at__isnull=False)
            ),
            models.Index("id", name="ezflow_job_stalled", condition=STALLED),
            models.Index("id", name="ezflow_job_failed_clean_up", condition=FAILED_CLEAN_UP),
        ]

    def __str__(self) -> str:
        return str(self.id)

    @property
    def definition(self) -> Definition:
        return _definition(self.version_id)

    @property
    def is_live(self) -> bool:
        """Unfinished, and not stopped by a disable. Only for a Job read through a `Ledger`."""
        return self.finished_at is None and self.epoch == self.current_epoch


class ResumeWorkflowSnapshot(models.Model):
    """Where a Job stands between turns. Its id is the Job's tracking id."""

    id = models.UUIDField(primary_key=True, editable=False)
    job = models.OneToOneField(Job, models.CASCADE, related_name="snapshot")
    sealed_state = SealedField(bound_to="job_id")
    saved_at = models.DateTimeField()


if TYPE_CHECKING:
    _IndexBase = models.Field[tuple[int, ...], tuple[int, ...]]
else:
    _IndexBase = models.CharField


class IndexField(_IndexBase):
    """A step's place in its loops, outermost first: a tuple here, `3.0` in the database."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"max_length": MAX_KEY_LENGTH, "default": tuple, **options})

    def from_db_value(self, value: str, *_: object) -> tuple[int, ...]:
        return self.to_python(value)

    def to_python(self, value: Any) -> tuple[int, ...]:
        return tuple(map(int, value.split(".") if value and isinstance(value, str) else value))

    def get_prep_value(self, value: Any) -> str:
        return ".".join(map(str, value))

    def value_to_string(self, obj: models.Model) -> str:
        return self.get_prep_value(self.value_from_object(obj))


class Step(models.Model):
    class Status(models.TextChoices):
        RUNNING = "running"
        WAITING = "waiting"
        COMPLETED = "completed"
        FAILED = "failed"
        SKIPPED = "skipped"
        CANCELLED = "cancelled"

    # Derived from the Job, the node and the index, so a node can't have two steps in one place.
    id = models.UUIDField(primary_key=True, editable=False)
    job = models.ForeignKey(Job, models.CASCADE, related_name="steps", db_index=False)
    position = models.PositiveIntegerField()
    node_id = models.CharField(max_length=MAX_KEY_LENGTH)
    index = IndexField()
    status = models.CharField(max_length=10, choices=Status)
    # The labels of the edges that it follows.
    labels = models.JSONField(default=list)
    # Settled, and not yet taken into the snapshot by a turn.
    pending = models.BooleanField(default=False)
    started_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)

    # The node's fields as rendered.
    sealed_input = SealedField()
    input = opened(sealed_input)
    sealed_output = SealedField()
    output = opened(sealed_output)
    # `{"code": …, "message": …}`
    sealed_error = SealedField()
    error = opened(sealed_error)

    class Meta:
        indexes = [
            models.Index("job", "position", name="ezflow_step_listing"),
            models.Index("job", name="ezflow_step_pending", condition=Q(pending=True)),
        ]

    def __str__(self) -> str:
        return self.node_id

    def seal_output(self, text: str | None) -> None:
        """Set `output` from JSON text that is at hand."""
        self.sealed_output = None if text is None else _STEP_OUTPUT.write(text, self.id)


_STEP_OUTPUT = Step._meta.get_field("sealed_output")


class StepRow(models.Model):
    """A row that belongs to a step, and outlives it when the step is run again."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    job = models.ForeignKey(Job, models.CASCADE, related_name="+")
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+", db_index=False)
    step_id = models.UUIDField()
    node_id = models.CharField(max_length=MAX_KEY_LENGTH)
    index = IndexField()

    class Meta:
        abstract = True


class Effect(StepRow):
    """Work outside the database that is still owed. Deleted once its result is recorded.

    The id is its idempotency key. A step's own call has the step's id.
    """

    kind = models.CharField(max_length=64)
    sealed_request = SealedField()
    request = opened(sealed_request)
    # When to try it; while it is claimed, when the lease lapses.
    due_at = models.DateTimeField()
    claim = models.UUIDField(null=True)
    attempt = models.PositiveIntegerField(default=0)
    max_attempts = models.PositiveIntegerField()
    backoff_seconds = models.FloatField()
    repeatable = models.BooleanField()
    # Runs even though its step, or its Job, has ended.
    cleanup = models.BooleanField(default=False)
    # Its step was withdrawn while it ran: the result still counts, but there is no next attempt.
    withdrawn = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index("due_at", name="ezflow_effect_due")]


class CleanUp(models.Model):
    """The `onAbort` run that a failed or cancelled Job is owed, or has had."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    job = models.OneToOneField(Job, models.CASCADE, related_name="clean_up")
    slug = models.CharField(max_length=MAX_KEY_LENGTH)
    # Null once it has started.
    due_at = models.DateTimeField(null=True)
    run = models.OneToOneField(Job, models.SET_NULL, null=True, related_name="cleans_up")
    # Why it can't start yet: an error code.
    refusal = models.CharField(max_length=64, blank=True)

    class Meta:
        indexes = [
            models.Index("due_at", name="ezflow_cleanup_due", condition=Q(due_at__isnull=False))
        ]


class CancelRequest(models.Model):
    """A cancel that was asked for inside a caller's transaction, and is still to be done."""

    # No foreign key: checking one would lock the Job, and could fail the caller's commit.
    job_id = models.UUIDField(db_index=True)
    actor = models.CharField(max_length=MAX_KEY_LENGTH)
    due_at = models.DateTimeField(db_index=True)


class HistoryEntry(models.Model):
    job = models.ForeignKey(Job, models.CASCADE, related_name="history", db_index=False)
    at = models.DateTimeField()
    kind = models.CharField(max_length=64)
    actor = models.CharField(max_length=MAX_KEY_LENGTH, blank=True)
    node_id = models.CharField(max_length=MAX_KEY_LENGTH, blank=True)
    index = IndexField()
    sealed_detail = SealedField(bound_to="job_id")
    detail = opened(sealed_detail)

    class Meta:
        verbose_name_plural = "history entries"
        indexes = [models.Index("job", "id", name="ezflow_history_listing")]


class Heartbeat(models.Model):
    name = models.CharField(primary_key=True, max_length=32)
    at = models.DateTimeField()
    # Of the key that its process encrypts with.
    key_id = models.CharField(max_length=8, blank=True)


class Tally(models.Model):
    name = models.CharField(max_length=32)
    label = models.CharField(max_length=64, blank=True)
    total = models.PositiveBigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint("name", "label", name="ezflow_tally_once")]
