from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from ezflow.management import base
from workflows.files.file import File
from workflows.files.store import FileStore
from workflows.workspaces.tenants import get_workspace


class Command(base.Command):
    help = "Save a stored file to disk, without overwriting any."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("id", metavar="FILE", help="the file's id, which starts with ezfile_")
        parser.add_argument("--output", metavar="PATH", help="default: the file's name")
        base.add_scope_options(parser)

    def handle(self, id: str, workspace: str, mode: str, **options: Any) -> None:
        base.require_schema()
        stored = FileStore(get_workspace(workspace).id, mode).get(id)
        # Read whole before the target is made, so that an error leaves no part of a file.
        copy, path = File(stored), Path(options["output"] or stored.name)
        with path.open("xb") as target:
            target.writelines(copy.chunks())
        self.report(stored.value, f"Saved {path}")
