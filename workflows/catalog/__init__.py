"""A workspace's workflows: saving versions, and switching them on and off."""

import json
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from django.db import transaction
from django.db.models import F

from workflows.catalog.parents import warnings_about_parents
from workflows.catalog.schedules import restart_triggers, sync_triggers
from workflows.db import clock
from workflows.definition.checks import DefinitionError, Diagnostic, check_definition
from workflows.definition.error_messages import suggestion
from workflows.definition.graph import Definition
from workflows.definition.values import Json, to_json
from workflows.engine import refuse_if_clean_ups_need
from workflows.errors import ConflictError, InvalidError
from workflows.models import Job, Workflow, WorkflowVersion
from workflows.models.catalog import DRAFT_PREFIX, latest_definition, user_workflows
from workflows.queue.wakeups import DISABLED, notify
from workflows.workspaces.change_log import log_change
from workflows.workspaces.models import Workspace
from workflows.workspaces.requirements import warnings_about_setup


class Saved(NamedTuple):
    workflow: Workflow
    version: WorkflowVersion
    # The workflow is new, rather than changed or the same.
    created: bool
    warnings: list[Diagnostic]
    # The latest version before, which is `version` itself if nothing has changed.
    previous: WorkflowVersion | None = None
    # Those of `warnings` that are about connections and people that the workspace lacks.
    setup_warnings: Sequence[Diagnostic] = ()


def save_workflow(
    workspace: Workspace,
    source: bytes | str | dict[str, Json],
    *,
    slug: str | None = None,
    actor: str = "",
    based_on: int | None = None,
    even_if_same: bool = False,
) -> Saved:
    """Saves a definition, as a new version if it changed. It must have `slug`, if given.

    `based_on`, if given, is the number that the latest version must have: 0 for a new workflow.
    `even_if_same` makes a version of a source that differs only in its comments or layout.
    """
    checked = check_definition(source, workspace.slug, partial(latest_definition, workspace.id))
    definition = checked.definition
    if slug is not None and slug != definition.slug:
        message = f"The definition's slug is {definition.slug!r}, but it was sent as {slug[:80]!r}."
        raise InvalidError("slug_mismatch", message)
    document = to_json(definition.document)
    text = source.decode("utf-8-sig") if isinstance(source, bytes) else source
    with transaction.atomic():
        workflow, created = Workflow.objects.select_for_update(no_key=True).get_or_create(
            workspace=workspace, slug=definition.slug
        )
        on_abort = definition.header.on_abort or ""
        if on_abort and (error := why_no_clean_up(workspace, workflow.slug, on_abort)):
            raise DefinitionError([Diagnostic(None, "onAbort", error, None, None)])
        version = previous = workflow.latest
        latest = version.number if version else 0
        if based_on not in (None, latest):
            message = f"Version {latest} of {workflow.slug!r} was saved in the meantime."
            raise ConflictError("version_conflict", message)
        if not version or even_if_same or _canonical(version.document) != _canonical(document):
            version = workflow.latest = WorkflowVersion.objects.create(
                workflow=workflow,
                number=latest + 1,
                document=document,
                source=text if isinstance(text, str) else document,
                on_abort=on_abort,
                created_by=actor,
            )
            workflow.name = definition.name
            workflow.has_inputs = definition.header.inputs is not None
            workflow.has_start_form = definition.header.start_form is not None
            workflow.save(
                update_fields=["latest", "name", "has_inputs", "has_start_form", "updated_at"]
            )
            sync_triggers(workflow, definition)
            log_change(workspace.id, f"Saved {version} of workflow {workflow}.")
    unmet = warnings_about_setup(workspace.id, checked)
    warnings = [*checked.warnings, *unmet, *warnings_about_parents(workspace.id, definition)]
    return Saved(workflow, version, created, warnings, previous, unmet)


def built_in_workflow(
    workspace: Workspace, slug: str, number: int, document: dict[str, Json]
) -> Workflow:
    """Returns a built-in workflow, after saving it as version `number` if that is new here.

    A higher version is left alone, since two releases run side by side during an upgrade.
    """
    workflows = Workflow.objects.filter(workspace=workspace, slug=slug)
    if workflow := workflows.filter(latest__number__gte=number).first():
        return workflow
    with transaction.atomic():
        locked = workflows.select_for_update(no_key=True)
        workflow, _ = locked.get_or_create(workspace=workspace, slug=slug)
        if not workflow.versions.filter(number__gte=number).exists():
            text = to_json(document)
            workflow.latest = workflow.versions.create(number=number, document=text, source=text)
            workflow.name = document["name"]
            workflow.save()
    return workflow


@transaction.atomic
def draft_workflow(workspace: Workspace, definition: Definition, actor: str) -> Workflow:
    """Stores an unsaved definition, and returns a workflow to start a test Job of it with.

    That is a built-in workflow beside the real one, which stays as it is. Its `latest` is set
    only in memory, so it has no triggers and no start page, and two authors don't mix their texts.
    """
    workflow, _ = Workflow.objects.select_for_update(no_key=True).get_or_create(
        workspace=workspace, slug=f"{DRAFT_PREFIX}{definition.slug}"
    )
    workflow.name = f"{definition.name} (draft)"
    workflow.save(update_fields=["name", "updated_at"])
    document, version = to_json(definition.document), workflow.versions.order_by("number").last()
    # An old version may be being pruned, so only a recent one is used again.
    is_recent = version is not None and version.created_at > clock.now() - timedelta(hours=1)
    if version is None or version.document != document or not is_recent:
        version = workflow.versions.create(
            number=version.number + 1 if version else 1,
            document=document,
            source=document,
            on_abort=definition.header.on_abort or "",
            created_by=actor,
        )
    workflow.latest, workflow.has_inputs = version, definition.header.inputs is not None
    return workflow


def why_no_clean_up(workspace: Workspace, owner: str, slug: str) -> str | None:
    """Says why the workflow `owner` can't have `onAbort: slug`, or None if it can."""
    others = user_workflows(workspace).exclude(slug=owner)
    clean_ups = dict(others.values_list("slug", "latest__on_abort"))
    rule = "A clean-up workflow has no onAbort of its own"
    if slug == owner:
        return f"{rule}, so it can't be this workflow."
    if slug not in clean_ups:
        return f'There is no workflow "{slug}". Save it first.{suggestion(slug, clean_ups)}'
    if clean_ups[slug]:
        return f'{rule}, and "{slug}" has one.'
    served = (other for other, clean_up in clean_ups.items() if clean_up == owner)
    return next((f'{rule}, and this one cleans up after "{other}".' for other in served), None)


def _canonical(document: str) -> str:
    # Compared as text, since to Python `1` equals `true`.
    return json.dumps(json.loads(document), sort_keys=True)


def disable_workflow(workflow: Workflow) -> None:
    """Refuses new Jobs, and stops the unfinished ones at this instant."""
    now = clock.now()
    _set_state(workflow, Workflow.State.DISABLED, "Disabled", epoch=F("epoch") + 1, due_at=now)
    notify(DISABLED)


def drain_workflow(workflow: Workflow) -> None:
    """Refuses new Jobs, and lets the unfinished ones go on."""
    _set_state(workflow, Workflow.State.DRAINING, "Drained")


def enable_workflow(workflow: Workflow) -> None:
    _set_state(workflow, Workflow.State.ENABLED, "Enabled")


@transaction.atomic
def _set_state(workflow: Workflow, state: Workflow.State, verb: str, **more: object) -> None:
    row = Workflow.objects.filter(id=workflow.id)
    current = row.select_for_update(no_key=True).get()
    refuse_if_clean_ups_need(current, state)
    if state != current.state:
        if state == Workflow.State.ENABLED:
            restart_triggers(current)
        count = Job.objects.filter(workflow=workflow, finished_at=None, epoch=current.epoch).count()
        jobs = f"{count:,} unfinished Job{'' if count == 1 else 's'}"
        log_change(workflow.workspace_id, f"{verb} workflow {workflow}, which had {jobs}.")
    row.update(state=state, updated_at=clock.now(), **more)
    workflow.refresh_from_db()
