from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from ezflow.management import base
from ezflow.management.definitions import check_file, check_together


class Command(base.Command):
    help = "Check workflow definitions without saving them."
    details = (
        "It prints the file, line, node, field and cause of each error. It needs no database or "
        "settings, and knows the steps and node kinds in EZFLOW_STEP_MODULES."
    )
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("paths", nargs="+", metavar="FILE", help="YAML or JSON; - for stdin")
        base.add_json_option(parser)

    def handle(self, paths: list[str], **options: Any) -> None:
        files = check_together([check_file(path) for path in paths])
        lines = [line for file in files for line in file.messages() or [f"{file.path}: ok"]]
        self.report([file.as_json() for file in files], "\n".join(lines))
        if invalid := sum(bool(file.errors) for file in files):
            raise CommandError(f"Faults in {invalid} of {len(files)} file(s).")
