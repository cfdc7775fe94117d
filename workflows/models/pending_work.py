"""A Job's pending work, apart from its turns. A work queue finds each by its `due_at`."""

from datetime import datetime
from typing import TYPE_CHECKING
from uuid import UUID

from django.db import models
from django.db.models import Q

from workflows.db.encryption import SealedField, decrypted
from workflows.db.rows import QuickModel
from workflows.definition.send_window import Window
from workflows.definition.values import MAX_KEY_LENGTH
from workflows.ids import new_id
from workflows.models.destinations import KEY_LENGTH, SHARED_LANE, Destination
from workflows.models.jobs import Job
from workflows.models.steps import StepRow


class Effect(StepRow):
    """Work outside the database that is still to be done. Deleted once its result is recorded.

    The id is its idempotency key. A step's own call has the step's id.
    """

    if not TYPE_CHECKING:  # Every other kind of effect can rely on its Job.
        # Null for a notification, which must not hold its Job. Its `step_id` names the subscriber.
        job = models.ForeignKey(Job, models.CASCADE, related_name="+", null=True)
    kind = models.CharField(max_length=64)
    sealed_request = SealedField()
    request = decrypted(sealed_request)
    # When to try it; while it is claimed, when the lease lapses.
    due_at = models.DateTimeField()
    claim = models.UUIDField(null=True)
    attempt = models.PositiveIntegerField(default=0)
    max_attempts = models.PositiveIntegerField()
    backoff_seconds = models.FloatField()
    repeatable = models.BooleanField()
    # What surely did not act is tried for a day, whatever `max_attempts` says.
    patient = models.BooleanField(default=False, db_default=False)
    # When it was first put off without having acted.
    deferred_at = models.DateTimeField(null=True)
    # How often it was put off without using an attempt.
    refusals = models.PositiveIntegerField(default=0, db_default=0)
    # The key of its `Destination`, if it has one.
    destination = models.CharField(max_length=KEY_LENGTH, blank=True, db_default="", default="")
    # The queue that it stands in: see `workflows.engine.effects.lanes`. Empty if 0.1.0 stored it.
    lane = models.CharField(max_length=160, blank=True, db_default="", default="")
    # Its request holds a send window, outside which it must not leave.
    has_window = models.BooleanField(default=False, db_default=False)
    # Runs even though its step, or its Job, has ended.
    outlives_step = models.BooleanField(default=False)
    # Its step was withdrawn while it ran: the result still counts, but there is no next attempt.
    withdrawn = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index("due_at", name="ezflow_effect_due"),
            models.Index("lane", "due_at", name="ezflow_effect_lane_due"),
        ]

    def window_opens_at(self, now: datetime) -> datetime | None:
        """Says when its send window opens, if it has one and that is closed now."""
        window = Window.of(self.request) if self.has_window else None
        return window.next_opening(now) if window else None

    def place(self, job: Job, destination: Destination | None) -> None:
        """Sets its destination and its lane."""
        self._place(job.mode, job.priority, job.workflow_id, destination)

    def place_without_job(self, mode: str, destination: Destination | None) -> None:
        """Puts a notification in its subscriber's own lane, which yields to those of Jobs."""
        self._place(mode, Job.Priority.LOW, self.step_id, destination)

    def _place(
        self, mode: str, priority: int, source: UUID, destination: Destination | None
    ) -> None:
        self.destination = destination.key if destination else ""
        start = destination.key if destination and not destination.is_host else SHARED_LANE
        owner = f"{mode}:{self.workspace_id}:{source.hex}"
        self.lane = f"{start}:{priority}:{owner}:{self.kind}"


# A clean-up that has not started, is running, or has failed: what it undoes may still be in force.
CLEAN_UP_OWED = (
    Q(due_at__isnull=False)
    | Q(run__isnull=False, run__finished_at=None)
    | Q(run__status=Job.Status.FAILED)
)


class CleanUp(models.Model):
    """The `onAbort` run that a failed or cancelled Job needs, or has had."""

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
    """A cancel still to be done, from someone who must not lock the Job: a caller or its parent."""

    class Action(models.TextChoices):
        CANCEL = "cancel"
        # Only a parent asks for the others. This one fails the Job, for as long as the parent has.
        SUSPEND = "suspend"
        # Retries the Job if it was suspended.
        RESUME = "resume"
        # Retries the Job if it has failed in any way.
        RETRY = "retry"

    # No foreign key: checking one would lock the Job, and could fail the caller's commit.
    job_id = models.UUIDField(db_index=True)
    action = models.CharField(max_length=8, choices=Action, default="cancel", db_default="cancel")
    actor = models.CharField(max_length=MAX_KEY_LENGTH)
    due_at = models.DateTimeField(db_index=True)


class FollowUp(QuickModel):
    """Work that a change to a Job has caused: see `workflows.engine.follow_ups`."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    # No foreign key: the Job may be deleted first, and the work is still to be done.
    job_id = models.UUIDField()
    kind = models.CharField(max_length=64)
    # Ids, names and codes, but no run data.
    detail = models.JSONField(default=dict)
    due_at = models.DateTimeField()

    class Meta:
        indexes = [models.Index("due_at", name="ezflow_follow_up_due")]
