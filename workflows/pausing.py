"""Pauses and resumes a workflow, or everything.

A pause is one column, which every turn and claim reads. `workflows.engine.lifecycle.holds` keeps
paused work out of the queues, and `workflows.models.pauses` says why a restored copy is paused.
"""

import logging
from typing import Any

from django.core import mail
from django.db import DEFAULT_DB_ALIAS, connection, transaction

from workflows.catalog.schedules import skip_paused_instants
from workflows.db import clock
from workflows.db.locks import wait_for_row_lockers
from workflows.definition.values import format_time
from workflows.engine import request_release
from workflows.engine.effects import wait_for_unchecked_calls
from workflows.models import Effect, Installation, Job, Workflow, WorkflowTrigger
from workflows.models.pauses import (
    ANY_DATABASE,
    INCOMPLETE,
    RESTORED,
    this_identity,
    why_all_paused,
)
from workflows.workspaces.change_log import log_change
from workflows.workspaces.models import Workspace

logger = logging.getLogger(__name__)

# A turn takes far less. Only a host's own transaction keeps a Job locked for this long.
_MAX_SECONDS_FOR_TURNS = 5


@transaction.atomic
def pause_workflow(workflow: Workflow) -> None:
    """Lets no step or call of its Jobs begin. Starts, answers and events are still stored."""
    now = clock.now()
    if Workflow.objects.filter(id=workflow.id, paused_at=None).update(paused_at=now):
        log_change(workflow.workspace_id, f"Paused workflow {workflow}.")
    workflow.refresh_from_db()
    transaction.on_commit(_wait_until_in_force)


@transaction.atomic
def resume_workflow(workflow: Workflow) -> None:
    """Ends a workflow's own pause. One of everything stays in force."""
    paused = Workflow.objects.filter(id=workflow.id, paused_at__isnull=False)
    if paused.update(paused_at=None, resumed_at=clock.now()):
        skip_paused_instants(workflow.triggers.all())
        log_change(workflow.workspace_id, f"Resumed workflow {workflow}.")
        request_release()
    workflow.refresh_from_db()


@transaction.atomic
def pause_all() -> None:
    """Pauses every workflow of every workspace, and all other mail and notifications."""
    if not Installation.objects.exists():
        # Otherwise the next `migrate` would end the pause.
        adopt_database()
    if Installation.objects.filter(paused_at=None).update(paused_at=clock.now()):
        _log_everywhere("Paused everything.")
    transaction.on_commit(_wait_until_in_force)


@transaction.atomic
def resume_all() -> bool:
    """Ends the pause of everything, and returns whether there was one.

    Workflows that were paused on their own stay so.
    """
    list(Installation.objects.select_for_update())
    if not why_all_paused():
        return False
    adopt_database()
    Installation.objects.update(paused_at=None, resumed_at=clock.now())
    skip_paused_instants(WorkflowTrigger.objects.all())
    _log_everywhere("Resumed everything.")
    request_release()
    return True


@transaction.atomic
def adopt_database() -> None:
    """Makes this database the one in which its data may act. An operator's pause is kept."""
    identity = ANY_DATABASE if _is_under_test() else this_identity()
    times = Installation.objects.values("paused_at", "resumed_at").first()
    Installation.objects.exclude(identity=identity).delete()
    Installation.objects.get_or_create(identity=identity, defaults=times)


def adopt_new_database(using: str = DEFAULT_DB_ALIAS, **_: Any) -> None:
    """Adopts a database that no installation has had yet, on Django's `post_migrate` signal."""
    if using != DEFAULT_DB_ALIAS:
        return
    is_migrated = Installation._meta.db_table in connection.introspection.table_names()
    if is_migrated and not Installation.objects.exists():
        with transaction.atomic():
            adopt_database()
            # Workers that were already running have held what fell due until now.
            if Job.objects.exists():
                request_release()


def adopt_test_database() -> None:
    """Adopts a test database that was flushed, cloned, or filled from another one's fixture."""
    if _is_under_test() and why_all_paused() in (RESTORED, INCOMPLETE):
        with transaction.atomic():
            adopt_database()
            request_release()


def describe_pauses() -> list[str]:
    """Says in sentences what is paused, for an operator."""
    everything = why_all_paused()
    paused = Workflow.objects.filter(paused_at__isnull=False).order_by("workspace__slug", "slug")
    return [
        *([everything.message] if everything else []),
        *(
            f"Workflow {slug} of workspace {workspace} has been paused since {format_time(since)}."
            for workspace, slug, since in paused.values_list("workspace__slug", "slug", "paused_at")
            if since
        ),
    ]


def _is_under_test() -> bool:
    # Django's test runner and pytest-django make an outbox before they make a database.
    return hasattr(mail, "outbox")


def _log_everywhere(description: str) -> None:
    for workspace_id in Workspace.objects.values_list("id", flat=True):
        log_change(workspace_id, description)
    logger.info(description)


def _wait_until_in_force() -> None:
    """Waits out the turns and claims that read their workflow just before it was paused."""
    wait_for_row_lockers([Job._meta.db_table, Effect._meta.db_table], _MAX_SECONDS_FOR_TURNS)
    wait_for_unchecked_calls()
