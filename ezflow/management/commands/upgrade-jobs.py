from argparse import ArgumentParser, ArgumentTypeError
from dataclasses import replace
from typing import Any
from uuid import UUID

from django.core.management import CommandError

from ezflow.management import base
from workflows.api.upgrades import Upgraded, show_group, show_upgrade
from workflows.engine import Group, Upgrade, get_workflow, movable_jobs, upgrade_jobs
from workflows.models import Workflow
from workflows.workspaces.tenants import get_workspace

# More are only counted, so that memory stays flat.
MAX_REFUSED_LISTED = 1000
_REFUSED_IN_TEXT = 10


def _rename(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not (old and new):
        raise ArgumentTypeError(f"write OLD=NEW, not {text!r}")
    return old, new


def _jobs(count: int) -> str:
    return f"{count:,} Job{'' if count == 1 else 's'}"


def _describe(group: Group) -> list[str]:
    at = f" at {', '.join(group.at)}" if group.at else ""
    place = f"{_jobs(group.count)} on version {group.version}, {group.status}{at}"
    notes = [group.reason] if group.reason else map(str, group.changed_calls)
    return [f"{place}: {'refused' if group.reason else 'ok'}", *(f"  {note}" for note in notes)]


def _text(result: Upgraded, groups: list[Group], refused: int) -> str:
    lines = [line for group in groups for line in _describe(group)]
    for each in result["refused"][:_REFUSED_IN_TEXT]:
        lines.append(f"Refused {each['jobId']}: {each['reason']}")
    moved, retried = _jobs(result["moved"]), f"{result['retried']:,}"
    if result["dryRun"]:
        lines.append(
            f"Would move {moved} to version {result['to']}, retry {retried} and refuse "
            f"{refused:,}. Nothing has changed: add --yes to do it."
        )
    else:
        lines.append(
            f"Moved {moved} to version {result['to']}, retried {retried} and refused {refused:,}."
        )
    return "\n".join(map(base.printable, lines))


class Command(base.Command):
    help = "Move a workflow's waiting and failed Jobs to another version."

    def add_arguments(self, parser: ArgumentParser) -> None:
        def add_list(flag: str, metavar: str, help: str, **more: Any) -> None:
            parser.add_argument(flag, action="append", metavar=metavar, help=help, **more)

        parser.add_argument("slug", metavar="WORKFLOW")
        parser.add_argument(
            "--from",
            dest="source",
            type=int,
            metavar="N",
            help="the version to move Jobs from (default: all earlier ones)",
        )
        parser.add_argument(
            "--to",
            dest="target",
            type=int,
            metavar="N",
            help="the version to move them to (default: the latest)",
        )
        add_list("--job", "ID", "move only this Job", type=UUID)
        add_list("--rename", "OLD=NEW", "a node whose id has changed", type=_rename)
        add_list("--skip", "NODE", "a node to skip in the Jobs that are already past it")
        add_list("--reopen", "NODE", "withdraw the open waits at this node, and ask again")
        parser.add_argument(
            "--retry", action="store_true", help="retry the Jobs whose failed node has changed"
        )
        parser.add_argument(
            "--yes", action="store_true", help="move the Jobs; without this, it is a dry run"
        )
        base.add_scope_options(parser)

    def handle(self, slug: str, workspace: str, mode: str, **options: Any) -> None:
        base.require_schema()
        workflow = get_workflow(get_workspace(workspace), slug)
        upgrade = Upgrade(
            source=options["source"],
            target=options["target"],
            jobs=options["job"],
            mode=mode,
            rename=dict(options["rename"] or ()),
            skip=options["skip"] or (),
            reopen=options["reopen"] or (),
            retry=options["retry"],
            dry_run=not options["yes"],
        )
        result, groups, refused = self._run(workflow, upgrade)
        self.report(result, _text(result, groups, refused))
        if refused and not upgrade.dry_run:
            raise CommandError(f"{_jobs(refused)} did not move.")

    def _run(self, workflow: Workflow, upgrade: Upgrade) -> tuple[Upgraded, list[Group], int]:
        """Goes through all the pages. Returns their sum, and how many Jobs were refused."""
        total = movable_jobs(workflow, upgrade).count()
        pages = upgrade_jobs(workflow, upgrade, actor=base.ACTOR)
        result, refused = show_upgrade(pages, dry_run=upgrade.dry_run), len(pages.refused)
        # A version that is saved meanwhile must not become the target.
        upgrade = replace(upgrade, target=pages.target)
        while pages.cursor:
            self.stderr.write(f"{result['moved'] + refused:,} of {total:,}", style_func=str)
            page = upgrade_jobs(workflow, upgrade, cursor=pages.cursor, actor=base.ACTOR)
            pages.add(page)
            shown = show_upgrade(page, dry_run=upgrade.dry_run)
            result["moved"] += shown["moved"]
            result["retried"] += shown["retried"]
            result["refused"] = [*result["refused"], *shown["refused"]][:MAX_REFUSED_LISTED]
            refused += len(page.refused)
        result["groups"], result["cursor"] = list(map(show_group, pages.groups)), None
        return result, pages.groups, refused
