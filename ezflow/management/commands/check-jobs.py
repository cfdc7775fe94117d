from argparse import SUPPRESS, ArgumentParser
from contextlib import suppress
from typing import Any

from django.core.management import CommandError
from django.db import DatabaseError, connection, transaction
from django.template.defaultfilters import pluralize

from ezflow.management import base
from ezflow.operations.missing_parts import Finding, find_missing_parts
from workflows.models import Job
from workflows.pausing import describe_pauses


def _line(finding: Finding) -> str:
    jobs = f"{finding['jobs']:,} Job{pluralize(finding['jobs'])}"
    whom = f"{jobs}, and new ones" if finding["latest"] else jobs
    where = f"{finding['workspace']}/{finding['workflow']} version {finding['version']}"
    return base.printable(f"{where} ({whom}): {finding['message']}")


def _pauses() -> list[str]:
    # A database that is still to be migrated has no table of pauses.
    with suppress(DatabaseError), transaction.atomic():
        return describe_pauses()
    return []


class Command(base.Command):
    help = "List the steps, node kinds and connections that Jobs need and that are missing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_json_option(parser)
        # For `ezflow check`, which builds run too.
        parser.add_argument("--database-optional", action="store_true", help=SUPPRESS)

    def handle(self, database_optional: bool, **options: Any) -> None:
        try:
            with base.plain_errors():
                has_tables = Job._meta.db_table in connection.introspection.table_names()
        except CommandError as error:
            if not database_optional:
                raise
            self.stderr.write(f"Jobs were not checked. {error}")
            return
        if not has_tables:
            self.report([], "The database has not been set up, so there are no Jobs to check.")
            return
        findings = find_missing_parts()
        lines = [_line(finding) for finding in findings] or [
            "No Job needs anything that is missing."
        ]
        self.report(findings, "\n".join([*map(base.printable, _pauses()), *lines]))
        if findings:
            raise CommandError(f"Found {len(findings):,} problem{pluralize(len(findings))}.")
