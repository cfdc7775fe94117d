import re

from django.db import transaction

from workflows.db.statements import Param, Statement
from workflows.errors import ConflictError, InvalidError, NotFoundError
from workflows.workspaces.change_log import log_change
from workflows.workspaces.host_project import command_line
from workflows.workspaces.models import DEFAULT_BUDGET, MAX_BUDGET, Workspace

_SLUG = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")
_BY_SLUG = Statement(Workspace.objects.filter(slug=Param("slug")))


def get_workspace(slug: str) -> Workspace:
    workspace = _BY_SLUG.first(slug=slug) if _SLUG.fullmatch(slug) else None
    if workspace is None:
        create = command_line("workspace create")
        raise NotFoundError(
            "workspace_not_found", f"There is no workspace {slug!r}. Create it with {create}."
        )
    return workspace


@transaction.atomic
def create_workspace(slug: str, *, name: str = "", budget: int = DEFAULT_BUDGET) -> Workspace:
    if not _SLUG.fullmatch(slug):
        raise InvalidError(
            "invalid_slug",
            f"{slug!r} can't name a workspace: use up to 63 lower-case letters, digits, - and _, "
            "beginning with a letter or digit.",
        )
    _check_budget(budget)
    workspace, created = Workspace.objects.get_or_create(
        slug=slug, defaults={"name": name or slug, "budget": budget}
    )
    if not created:
        raise ConflictError("workspace_exists", f"Workspace {slug!r} already exists.")
    log_change(workspace.id, f"Created the workspace, with a budget of {budget:,} a minute.")
    return workspace


@transaction.atomic
def set_budget(workspace: Workspace, budget: int) -> None:
    _check_budget(budget)
    before = Workspace.objects.select_for_update(no_key=True).get(id=workspace.id).budget
    workspace.budget = budget
    if budget != before:
        workspace.save(update_fields=["budget"])
        log_change(workspace.id, f"Changed the budget from {before:,} to {budget:,} a minute.")


def _check_budget(budget: int) -> None:
    if not 1 <= budget <= MAX_BUDGET:
        raise InvalidError(
            "invalid_budget", f"The budget must be from 1 to {MAX_BUDGET:,} a minute, not {budget}."
        )
