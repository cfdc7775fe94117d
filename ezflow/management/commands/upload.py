import json
from argparse import ArgumentParser
from typing import Any

from ezflow.management import base
from workflows.files.file import File
from workflows.files.store import FileStore
from workflows.workspaces.tenants import get_workspace


class Command(base.Command):
    help = "Store a file, and print the value to put in a Job's input."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("path", metavar="PATH")
        parser.add_argument("--name", help="the name to store it under (default: its own)")
        base.add_scope_options(parser)

    def handle(self, path: str, workspace: str, mode: str, **options: Any) -> None:
        base.require_schema()
        store = FileStore(get_workspace(workspace).id, mode)
        value = store.save(File(path, options["name"]), actor=base.ACTOR)
        self.report(value, json.dumps(value))
