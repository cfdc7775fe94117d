"""What `ezflow pause` and `ezflow resume` share."""

from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from ezflow.management import base
from workflows.engine import get_workflow
from workflows.models import Workflow
from workflows.workspaces.tenants import get_workspace


class PausingCommand(base.Command):
    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("slug", nargs="?", metavar="SLUG", help="the workflow")
        parser.add_argument("--all", action="store_true", help="everything, in every workspace")
        parser.add_argument("--workspace", metavar="SLUG", help=base.WORKSPACE_HELP)

    def handle(self, slug: str | None, all: bool, workspace: str | None, **options: Any) -> None:
        if all == (slug is not None):
            raise CommandError("Give either a workflow's slug or --all.")
        if all and workspace:
            raise CommandError("--all covers every workspace, so it takes no --workspace.")
        base.require_schema()
        if slug is None:
            lines = self.act_on_all()
        else:
            lines = self.act_on(get_workflow(get_workspace(workspace or "default"), slug))
        self.stdout.write("\n".join(lines))

    def act_on(self, workflow: Workflow) -> list[str]:
        raise NotImplementedError

    def act_on_all(self) -> list[str]:
        raise NotImplementedError
