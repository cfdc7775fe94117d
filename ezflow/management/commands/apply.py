from argparse import ArgumentParser
from functools import partial
from typing import Any

from django.core.management import CommandError
from django.db import transaction

from ezflow.management import base, changes
from ezflow.management.definitions import (
    DefinitionFile,
    check_file,
    check_together,
    in_saving_order,
)
from workflows.api.representations import SavedWorkflow, show_saved
from workflows.catalog import save_workflow
from workflows.catalog.parents import warnings_about_parents
from workflows.models.catalog import latest_definition
from workflows.workspaces.models import Mode, Workspace
from workflows.workspaces.tenants import get_workspace


def _require_valid(files: list[DefinitionFile]) -> None:
    if errors := [line for file in files if file.errors for line in file.messages()]:
        raise CommandError("\n".join(["Nothing was saved.", *errors]))
    first_with_slug: dict[str | None, DefinitionFile] = {}
    for file in files:
        first = first_with_slug.setdefault(file.slug, file)
        if first.source != file.source:
            raise CommandError(
                f"Nothing was saved: {first.path} and {file.path} both have the slug {file.slug!r}."
            )


def _save(
    owner: Workspace, files: list[DefinitionFile], *, dry_run: bool
) -> tuple[list[SavedWorkflow], list[str]]:
    """Save the files, and return the report as JSON and as lines."""
    results = [save_workflow(owner, file.source, actor=base.ACTOR) for file in files]
    saves: list[SavedWorkflow] = []
    lines = []
    for file, result in zip(files, results, strict=True):
        file.warnings += result.setup_warnings
        # Only now, since a parent that is among the files is saved after its child.
        file.warnings += warnings_about_parents(owner.id, result.version.definition)
        file.warnings += changes.warnings_about_replacing(result)
        saved = result._replace(warnings=file.warnings)
        lines += file.messages()
        if dry_run:
            saves.append(preview := changes.preview(saved))
            lines += changes.describe(preview)
        else:
            saves.append(show_saved(saved))
            lines.append(f"{saved.workflow.slug} is at {saved.version}.")
    return saves, lines


class Command(base.Command):
    help = "Save workflow definitions. If one has an error, none is saved."
    details = (
        "An unchanged definition keeps its version, and clean-up workflows are saved first. "
        "`--test` is refused, since live and test mode share their workflows."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("paths", nargs="+", metavar="FILE", help="YAML or JSON; - for stdin")
        parser.add_argument("--dry-run", action="store_true", help="only show what would change")
        base.add_scope_options(parser)

    def handle(
        self, paths: list[str], workspace: str, mode: str, dry_run: bool, **options: Any
    ) -> None:
        if mode == Mode.TEST:
            raise CommandError(
                "Both modes share a workflow, so saving it would change live Jobs too. "
                "Leave out --test, or try the change under another slug or --workspace."
            )
        files = in_saving_order(check_file(path, workspace) for path in paths)
        _require_valid(files)
        base.require_schema()
        owner = get_workspace(workspace)
        files = check_together(files, workspace, partial(latest_definition, owner.id))
        _require_valid(files)
        # A dry run saves too, and rolls back, so that it meets every check that saving makes.
        with transaction.atomic():
            saves, lines = _save(owner, files, dry_run=dry_run)
            if dry_run:
                transaction.set_rollback(True)
                lines.append("This was a dry run, so nothing was saved.")
        self.report(saves, "\n".join(lines))
