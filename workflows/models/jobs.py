"""A Job, its snapshot and its history."""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from uuid import UUID

from django.db import models
from django.db.models import Q, QuerySet

from workflows.db.encryption import SealedField, decrypted
from workflows.db.rows import QuickModel
from workflows.definition.graph import Definition
from workflows.definition.values import MAX_KEY_LENGTH, Json
from workflows.ids import new_id, step_id_of, twin_id
from workflows.models.backlog_index import backlog_index
from workflows.models.catalog import Workflow, WorkflowVersion, definition_of
from workflows.models.fields import IndexField
from workflows.models.history_kinds import JobHistory
from workflows.models.moves import Moves
from workflows.models.origins import JobOrigin
from workflows.trigger_chain import current_depth
from workflows.workspaces.models import Mode, Workspace

# Each has an index that holds no healthy Job, so that counting these costs the others nothing.
STALLED = Q(failed_turns__gt=0, finished_at__isnull=True)
FAILED_CLEAN_UP = Q(status="FAILED", started_by="onAbort")

_NEVER_MOVED = Moves()


class Job(QuickModel):
    class Status(models.TextChoices):
        QUEUED = "QUEUED"
        RUNNING = "RUNNING"
        WAITING = "WAITING"
        COMPLETED = "COMPLETED"
        FAILED = "FAILED"
        CANCELLED = "CANCELLED"

    class Priority(models.IntegerChoices):
        """The lowest number goes first."""

        HIGH = 0, "high"
        NORMAL = 1, "normal"
        LOW = 2, "low"

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, db_index=False, db_constraint=False)
    workflow = models.ForeignKey(Workflow, models.CASCADE, db_index=False, db_constraint=False)
    version = models.ForeignKey(
        WorkflowVersion, models.RESTRICT, db_index=False, db_constraint=False
    )
    epoch = models.PositiveIntegerField()
    mode = models.CharField(max_length=4, choices=Mode)
    # Null where the session is the tracking id, which then costs no index entries.
    named_session = models.CharField(max_length=MAX_KEY_LENGTH, null=True)  # noqa: DJ001
    idempotency_digest = models.CharField(max_length=64, blank=True, editable=False)
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)
    priority = models.SmallIntegerField(choices=Priority, default=1, db_default=1)
    started_by = models.CharField(max_length=MAX_KEY_LENGTH, blank=True)
    # Whether it has a `JobOrigin`, so that other Jobs pay no query to learn that they have none.
    has_origin = models.BooleanField(default=False, db_default=False)
    # The RESPOND step that has run, whose output is the Job's response.
    response_step = models.ForeignKey(
        "Step", models.DO_NOTHING, null=True, related_name="+", db_index=False, db_constraint=False
    )
    # The planned instant, if a schedule started it.
    scheduled_at = models.DateTimeField(null=True)
    # How many event triggers in a row led to it: see `workflows.trigger_chain`.
    trigger_depth = models.PositiveSmallIntegerField(default=current_depth, db_default=0)
    # The Job that ran it as a child. No foreign key: each of the two may be deleted first.
    parent_id = models.UUIDField(null=True)
    # Whether it has started a child, so that other Jobs pay no query to learn that they have none.
    has_children = models.BooleanField(default=False, db_default=False)
    # Its `Moves`. Null unless it has been upgraded.
    past_moves = models.JSONField(null=True)
    created_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)
    # Set while the Job has a turn pending.
    due_at = models.DateTimeField(null=True)
    # Above zero while it is stalled: the failures in a row of its turns, timeouts or matching.
    failed_turns = models.PositiveIntegerField(default=0)

    # Why it failed; on an unfinished Job, why it is stalled.
    error_code = models.CharField(max_length=64, blank=True)
    error_node = models.CharField(max_length=MAX_KEY_LENGTH, blank=True)
    sealed_error_message = SealedField()
    error_message = decrypted(sealed_error_message)

    # Its workflow's epoch, read with the lock.
    current_epoch: int
    # Whether its workflow or everything is paused, read with the lock and by `get_job`.
    is_paused: bool

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["workflow", "mode", "named_session"],
                condition=Q(finished_at__isnull=True, named_session__isnull=False),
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
            # For passing over a backlog without reading it: see `workflows.queue.fairness`.
            backlog_index("workflow", name="ezflow_job_workflow_due"),
            models.Index(
                "due_at", name="ezflow_job_high_due", condition=Q(due_at__isnull=False, priority=0)
            ),
            # With the last three, a list skips Jobs, and the console counts them, within the index.
            models.Index(
                "workspace",
                "created_at",
                "status",
                "mode",
                "workflow",
                name="ezflow_job_listing",
            ),
            models.Index(
                "named_session",
                "workspace",
                name="ezflow_job_session",
                condition=Q(named_session__isnull=False),
            ),
            models.Index(
                "workflow",
                "epoch",
                name="ezflow_job_unfinished",
                condition=Q(finished_at__isnull=True),
            ),
            models.Index(
                "finished_at", name="ezflow_job_finished", condition=Q(finished_at__isnull=False)
            ),
            # Failed Jobs are few and of any age. Only a failure writes to this index.
            models.Index(
                "workspace", "created_at", name="ezflow_job_failed", condition=Q(status="FAILED")
            ),
            models.Index("id", name="ezflow_job_stalled", condition=STALLED),
            models.Index("id", name="ezflow_job_failed_clean_up", condition=FAILED_CLEAN_UP),
        ]

    def __str__(self) -> str:
        return str(self.id)

    @cached_property
    def tracking_id(self) -> UUID:
        return twin_id(self.id)

    @property
    def session(self) -> str:
        return self.named_session or str(self.tracking_id)

    @property
    def start(self) -> Json:
        return self.given.start

    @property
    def output(self) -> Json:
        """Its workflow's `output`, or None until it completes. For many Jobs, get `output_row`."""
        if self.status != Job.Status.COMPLETED or self.definition.header.output is None:
            return None
        row = getattr(self, "output_row", None)
        return row and row.output

    @property
    def response(self) -> Json:
        """`{"status": …, "body": …}` once a RESPOND step has run, and None before."""
        # The step is missing if the Job has been deleted since it was read.
        step = getattr(self, "response_step", None)
        return step and step.output

    @property
    def origin(self) -> JobOrigin:
        """Its subject and requester, which may be empty. For many Jobs, select `origin_row`."""
        return self.origin_row if self.has_origin else JobOrigin()

    def set_origin(self, origin: JobOrigin) -> list[JobOrigin]:
        """Gives an unsaved Job its subject and requester. Returns the rows to insert with it."""
        if not origin:
            return []
        self.has_origin, self.origin_row = True, origin
        return [origin]

    @property
    def first_entry(self) -> "HistoryEntry":
        """The first entry of its history, which is not stored."""
        return HistoryEntry(
            id=0,
            job_id=self.id,
            at=self.created_at,
            kind=JobHistory.JOB_STARTED,
            actor=self.started_by,
        )

    @property
    def definition(self) -> Definition:
        return definition_of(self.version_id)

    @property
    def moves(self) -> Moves:
        return Moves(**self.past_moves) if self.past_moves else _NEVER_MOVED

    def step_id(self, node_id: str, index: tuple[int, ...]) -> UUID:
        """Derives the id of a node's step, which a later change of the node's id leaves alone."""
        return step_id_of(self.id, self.moves.name_of(node_id), index)

    @property
    def is_live(self) -> bool:
        """Unfinished, and not stopped by a disable. Only for a Job that is locked."""
        return self.finished_at is None and self.epoch == self.current_epoch


def in_sessions(jobs: QuerySet[Job], sessions: Collection[str]) -> QuerySet[Job]:
    """Selects those of `jobs` whose `session` is one of these."""
    unnamed = []
    for session in sessions:
        with suppress(ValueError):
            if str(tracking_id := UUID(session)) == session:
                unnamed.append(twin_id(tracking_id))
    ids = jobs.filter(named_session__in=sessions).values("id")
    if unnamed:
        ids = ids.union(jobs.filter(id__in=unnamed, named_session=None).values("id"))
    # Given an OR, or an order, in the same query, SQLite would read all the workspace's Jobs.
    return Job.objects.filter(id__in=ids)


class JobStart(QuickModel):
    """A Job's input. Kept out of its row, which PostgreSQL copies at each change of status."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="given")
    # `{"input": …, "context": …}`
    sealed_start = SealedField(bound_to="job_id")
    start = decrypted(sealed_start)
    # The same before `inputs` changed it. Kept for a start with an idempotency key, so that a
    # repeat is recognised whatever the defaults are by then.
    sealed_sent = SealedField(bound_to="job_id")
    sent = decrypted(sealed_sent)

    @property
    def as_sent(self) -> Json:
        return self.sent or self.start


class JobOutput(QuickModel):
    """The result of a completed Job whose workflow has an `output`."""

    job = models.OneToOneField(Job, models.CASCADE, primary_key=True, related_name="output_row")
    sealed_output = SealedField(bound_to="job_id")
    output = decrypted(sealed_output)

    @classmethod
    def from_text(cls, job_id: UUID, text: str) -> "JobOutput":
        sealed = JobOutput._meta.get_field("sealed_output").write(text, job_id)
        return cls(job_id=job_id, sealed_output=sealed)


class ResumeWorkflowSnapshot(QuickModel):
    """Where a Job stands between turns. Its id is the Job's tracking id."""

    id = models.UUIDField(primary_key=True, editable=False)
    job = models.OneToOneField(Job, models.CASCADE, related_name="snapshot")
    sealed_state = SealedField(bound_to="job_id")
    saved_at = models.DateTimeField()


# Any app's failures are indexed by kind and time. A query must include this condition to use that.
# It is not `kind__endswith`, whose bound pattern SQLite would not match with the index's.
_ENDS_IN_FAILED = "substr(%(expressions)s, length(%(expressions)s) - 6) = '_failed'"
FAILURE_ENTRY = Q(models.Func("kind", template=_ENDS_IN_FAILED, output_field=models.BooleanField()))


class HistoryEntry(QuickModel):
    job = models.ForeignKey(Job, models.CASCADE, related_name="history", db_index=False)
    at = models.DateTimeField()
    kind = models.CharField(max_length=64)
    actor = models.CharField(max_length=MAX_KEY_LENGTH, blank=True)
    node_id = models.CharField(max_length=MAX_KEY_LENGTH, blank=True)
    index = IndexField()
    sealed_detail = SealedField(bound_to="job_id")
    detail = decrypted(sealed_detail)

    class Meta:
        verbose_name_plural = "history entries"
        indexes = [
            models.Index("job", "id", name="ezflow_history_listing"),
            models.Index("kind", "at", name="ezflow_history_failures", condition=FAILURE_ENTRY),
        ]


class UsedIdempotencyKey(models.Model):
    """The key of a Job that was erased, kept so that a replay of its start runs nothing again."""

    job_id = models.UUIDField(primary_key=True)
    workflow = models.ForeignKey(
        Workflow, models.CASCADE, related_name="+", db_index=False, db_constraint=False
    )
    mode = models.CharField(max_length=4, choices=Mode)
    digest = models.CharField(max_length=64)
    erased_at = models.DateTimeField(db_index=True)

    class Meta:
        indexes = [models.Index("digest", name="ezflow_used_key_digest")]
