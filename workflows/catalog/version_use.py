"""Which versions are still in use: by Jobs that are unfinished, or failed and open to a retry."""

from collections import Counter
from typing import NamedTuple
from uuid import UUID

from django.db.models import Count, F, Q, QuerySet

from workflows.definition.requirements import NeedsConnection
from workflows.models import Job, Subscription, Workflow, WorkflowVersion
from workflows.models.catalog import definition_of
from workflows.workspaces.models import Connection


def resumable_jobs() -> QuerySet[Job]:
    """Selects the Jobs that may yet run a step."""
    jobs = Job.objects.filter(Q(finished_at=None) | Q(status=Job.Status.FAILED))
    # Neither one that a disable has stopped, nor one whose clean-up has started, can be retried.
    jobs = jobs.filter(epoch=F("workflow__epoch"))
    return jobs.exclude(status=Job.Status.FAILED, clean_up__isnull=False, clean_up__due_at=None)


def count_jobs_by_version(workflow: Workflow) -> Counter[UUID]:
    """Counts a workflow's resumable Jobs, of both modes, by the id of their version."""
    jobs = resumable_jobs().filter(workspace_id=workflow.workspace_id, workflow=workflow)
    return Counter(dict(jobs.values_list("version_id").annotate(count=Count("*"))))


class ConnectionUse(NamedTuple):
    """A version whose nodes name a connection."""

    workflow: str
    version: int
    nodes: list[str]
    # Its Jobs in the connection's mode that may yet run a step.
    jobs: int
    # False if only templates name connections of this kind, so that they may mean another.
    is_certain: bool


def versions_using(connection: Connection) -> list[ConnectionUse]:
    """Lists the latest versions that use a connection, and older ones that Jobs are still on."""
    rows = WorkflowVersion.objects.filter(
        workflow__workspace_id=connection.workspace_id, document__contains='"connection"'
    ).order_by("workflow__slug", "-number")
    jobs = resumable_jobs().filter(
        workspace_id=connection.workspace_id,
        mode=connection.mode,
        workflow_id__in=set(rows.values_list("workflow_id", flat=True)),
    )
    counts = dict(jobs.values_list("version_id").annotate(count=Count("*")))
    in_use = rows.filter(Q(id=F("workflow__latest_id")) | Q(id__in=list(counts)))
    uses = []
    for id, slug, number in in_use.values_list("id", "workflow__slug", "number"):
        definition = definition_of(id)
        names = [
            (node_id, needed.name)
            for node_id in definition.ids
            for _, needed in definition.node(node_id).requirements()
            if isinstance(needed, NeedsConnection) and connection.kind in needed.kinds
        ]
        certain = [node_id for node_id, name in names if name == connection.name]
        if nodes := certain or [node_id for node_id, name in names if name is None]:
            uses.append(ConnectionUse(slug, number, nodes, counts.get(id, 0), bool(certain)))
    return uses


def subscriptions_using(connection: Connection) -> list[str]:
    """Lists the names of the subscriptions that post over a connection."""
    rows = Subscription.objects.filter(
        workspace_id=connection.workspace_id, mode=connection.mode, connection=connection.name
    )
    return list(rows.order_by("name").values_list("name", flat=True))
