"""Workflows, and the versions of their definitions."""

import json
from functools import lru_cache
from uuid import UUID

from django.db import models
from django.db.models import Q, QuerySet

from workflows.db.rows import QuickModel
from workflows.definition.graph import Definition, build_definition
from workflows.definition.missing_node import missing_kind
from workflows.definition.registry import node_kinds
from workflows.definition.values import MAX_KEY_LENGTH
from workflows.ids import new_id
from workflows.translation import gettext
from workflows.workspaces.models import Workspace

# It begins the slugs of the workflows that come with EzFlow. No definition's slug can begin so.
BUILT_IN_PREFIX = "_"
# It begins the slug of the built-in workflow that holds a workflow's unsaved texts for test runs.
DRAFT_PREFIX = f"{BUILT_IN_PREFIX}draft-"
ASK_NAME = gettext("Direct request")


def name_for_recipients(name: str) -> str:
    """Return a workflow's name, as a phrase to translate if it is one that EzFlow gave."""
    return ASK_NAME if name == ASK_NAME else name


class Workflow(QuickModel):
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
    # Of its latest version, so that neither a start nor the inbox need read a definition to know.
    has_inputs = models.BooleanField(default=False, db_default=False)
    has_start_form = models.BooleanField(default=False, db_default=False)
    # Raised by disabling. A Job of an earlier epoch is dead from that instant.
    epoch = models.PositiveIntegerField(default=0)
    # Set while such Jobs remain to be marked failed.
    due_at = models.DateTimeField(null=True, editable=False)
    # Set while it is paused, which is apart from its `state`.
    paused_at = models.DateTimeField(null=True, editable=False)
    resumed_at = models.DateTimeField(null=True, editable=False)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint("workspace", "slug", name="ezflow_workflow_slug")]
        indexes = [
            models.Index("due_at", name="ezflow_workflow_due", condition=Q(due_at__isnull=False)),
            models.Index("id", name="ezflow_workflow_paused", condition=Q(paused_at__isnull=False)),
        ]

    def __str__(self) -> str:
        return self.slug

    @property
    def name_for_recipients(self) -> str:
        return name_for_recipients(self.name)

    @property
    def is_built_in(self) -> bool:
        return self.slug.startswith(BUILT_IN_PREFIX)

    @property
    def is_draft(self) -> bool:
        return self.slug.startswith(DRAFT_PREFIX)


def user_workflows(workspace: Workspace) -> QuerySet[Workflow]:
    """Select the workflows that the workspace has saved, without the built-in ones."""
    return Workflow.objects.filter(workspace=workspace).exclude(slug__startswith=BUILT_IN_PREFIX)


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
        return definition_of(self.id)


def latest_definition(workspace_id: int, slug: str) -> Definition | None:
    workflows = Workflow.objects.filter(workspace_id=workspace_id, slug=slug)
    version_id = workflows.values_list("latest_id", flat=True).first()
    return definition_of(version_id) if version_id else None


@lru_cache(maxsize=256)
def definition_of(version_id: UUID) -> Definition:
    return build_definition(json.loads(WorkflowVersion.objects.get(id=version_id).document))


def require_node_kinds(version_id: UUID) -> None:
    """Raise a `MissingCodeError` unless this process has every node kind of the version."""
    if missing := definition_of(version_id).missing_kinds:
        if absent := [name for name in missing if name not in node_kinds()]:
            raise missing_kind(absent[0])
        # They were registered after it was parsed.
        definition_of.cache_clear()
