from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from ezflow.management import base
from ezflow.operations.api import show_erasure
from ezflow.operations.erasure import Erased, Erasure
from workflows.workspaces.tenants import get_workspace


def _describe(erased: Erased, yes: bool) -> str:
    counts = f"Jobs: {len(erased.jobs):,}, events: {erased.events:,}"
    if erased.values:
        counts += f", stored values: {erased.values:,}"
    if erased.groups:
        counts += f", places in groups: {erased.groups:,}"
    if erased.delegations:
        counts += f", delegations: {erased.delegations:,}"
    if erased.decisions:
        counts += f", and the request and that person in decision records: {erased.decisions:,}"
    lines = [
        f"Erased {counts}." if yes else f"--yes would erase {counts}.",
        *(f"  {id}" for id in erased.jobs),
        *(
            f"Kept, since it is still going or is owed a clean-up: Job {id}"
            for id in erased.unfinished_jobs
        ),
        *(f"Kept, since it can't be decrypted: Job {id}" for id in erased.unreadable_jobs),
    ]
    if erased.events_kept:
        lines.append(f"Events kept for unfinished Jobs, or unreadable: {erased.events_kept:,}")
    if erased.values_kept:
        lines.append(f"Stored values kept, since they can't be decrypted: {erased.values_kept:,}")
    return "\n".join(lines)


class Command(base.Command):
    help = "Erase an address from finished Jobs, decision records, events and stored values."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "address", metavar="ADDRESS", help="an email address, or a phone number with +"
        )
        parser.add_argument(
            "--yes", action="store_true", help="erase; without this, only list what would be erased"
        )
        base.add_scope_options(parser)

    def handle(self, address: str, workspace: str, mode: str, yes: bool, **options: Any) -> None:
        base.require_schema()
        erasure = Erasure(get_workspace(workspace), mode, address, dry_run=not yes)
        cursor = ""
        while next_cursor := erasure.run(cursor):
            cursor = next_cursor
            self.stderr.write(f"Jobs found so far: {len(erasure.erased.jobs):,}", str)
        erased = erasure.erased
        self.report(show_erasure(erased, None), _describe(erased, yes))
        kept_jobs = erased.unfinished_jobs or erased.unreadable_jobs
        if yes and (kept_jobs or erased.events_kept or erased.values_kept):
            raise CommandError(
                "Some of it is kept. Run this again once those Jobs and their clean-ups have ended."
            )
