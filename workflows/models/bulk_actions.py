"""Cancelling or retrying many Jobs in the background, and what became of each."""

from django.db import models
from django.db.models import Q

from workflows.definition.values import MAX_KEY_LENGTH
from workflows.ids import new_id
from workflows.models.jobs import Job
from workflows.workspaces.models import Workspace


class BulkAction(models.Model):
    class Kind(models.TextChoices):
        CANCEL = "cancel"
        RETRY = "retry"

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+", db_constraint=False)
    kind = models.CharField(max_length=16, choices=Kind)
    actor = models.CharField(max_length=MAX_KEY_LENGTH)
    # The primary key of their account. No foreign key: deleting a host's user must not touch it.
    user = models.CharField(max_length=MAX_KEY_LENGTH)
    # When they were shown the Jobs. They have not seen a failure that came later.
    shown_at = models.DateTimeField()
    created_at = models.DateTimeField()
    # Exactly one of these two is set.
    due_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    # Why it ended before it had reached every Job.
    stop_reason = models.TextField(blank=True)
    total = models.PositiveIntegerField(default=0)
    # How many items have had each outcome. These outlive the items, which go with their Jobs.
    counts = models.JSONField(default=dict)

    class Meta:
        indexes = [
            models.Index("due_at", name="ezflow_bulk_action_due", condition=Q(due_at__isnull=False))
        ]

    @property
    def reached(self) -> int:
        return sum(self.counts.values())

    def count_of(self, outcome: str) -> int:
        if outcome == BulkItem.Outcome.PENDING:
            return self.total - self.reached
        return int(self.counts.get(outcome, 0))


class BulkItem(models.Model):
    """One Job of a bulk action. Its outcome is committed with the change to the Job."""

    class Outcome(models.TextChoices):
        DONE = "done"
        # The Job no longer needed it, or had changed since the operator saw it.
        SKIPPED = "skipped"
        # A retry might have repeated a call that acted, and the operator had not agreed to that.
        IN_DOUBT = "in_doubt", "In doubt"
        REFUSED = "refused"
        PENDING = "pending", "Not reached"

    # No constraints: checking them would lock every chosen Job while the items are inserted.
    action = models.ForeignKey(
        BulkAction, models.CASCADE, related_name="items", db_index=False, db_constraint=False
    )
    job = models.ForeignKey(Job, models.CASCADE, related_name="+", db_constraint=False)
    outcome = models.CharField(max_length=16, choices=Outcome, db_default="pending")
    reason = models.TextField(blank=True, db_default="")
    # The operator saw that this Job is in doubt, and chose to retry it all the same.
    despite_doubt = models.BooleanField(db_default=False)

    class Meta:
        indexes = [models.Index("action", "outcome", "id", name="ezflow_bulk_item_listing")]
