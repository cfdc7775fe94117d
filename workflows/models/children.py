"""The tie between a step and the child Job that it started."""

from django.db import models
from django.db.models import Q

from workflows.db.rows import QuickModel
from workflows.definition.children import Telling
from workflows.definition.values import MAX_KEY_LENGTH
from workflows.models.fields import IndexField
from workflows.models.jobs import Job


class ChildRun(QuickModel):
    """A `RUN_WORKFLOW` step's child. It belongs to the parent, and changes only under its lock."""

    # The step's id, so that a step has one child however often it is retried.
    id = models.UUIDField(primary_key=True, editable=False)
    parent = models.ForeignKey(Job, models.CASCADE, related_name="child_runs")
    node_id = models.CharField(max_length=MAX_KEY_LENGTH)
    index = IndexField()
    # Null while its start is refused. The id stays when the child is deleted, so none starts again.
    child = models.OneToOneField(
        Job, models.DO_NOTHING, null=True, db_constraint=False, related_name="run_by"
    )
    # The step waits for the child.
    awaited = models.BooleanField()
    # `onParentEnd: cancel`
    tied = models.BooleanField()
    # The slugs of the workflows above the child, the parent's last.
    lineage = models.JSONField()
    # The ids of the Jobs whose end cancels the child: its parent if it is tied, and so on upwards.
    tied_to = models.JSONField()

    # The parent has asked for the child to be cancelled, so the child can't be retried.
    dismissed = models.BooleanField(default=False)
    timed_out = models.BooleanField(default=False)
    # The child was to ask something, and the step ended without a clear yes.
    ended_on_no = models.BooleanField(default=False)
    # For each such "no", its `Telling`.
    telling = models.JSONField(default=list)

    class Meta:
        indexes = [models.Index("parent", name="ezflow_child_on_no", condition=Q(ended_on_no=True))]


def noes_of_children(job: Job) -> frozenset[tuple[str, Telling]]:
    """Lists the nodes whose children have ended on a "no", each with the outputs that show it."""
    if not job.has_children:
        return frozenset()
    runs = ChildRun.objects.filter(parent=job, ended_on_no=True)
    return frozenset(
        (node_id, Telling(tuple(names), examples))
        for node_id, telling in runs.values_list("node_id", "telling").distinct()
        for names, examples in telling
    )
