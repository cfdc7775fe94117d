from argparse import ArgumentParser
from typing import Any

from ezflow.management import base
from ezflow.management.json_options import json_option
from workflows.api.representations import show_job
from workflows.engine import start_job
from workflows.models import Job
from workflows.models.pauses import why_paused
from workflows.workspaces.tenants import get_workspace


class Command(base.Command):
    help = "Start a Job. A running server or worker carries it out."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("slug", metavar="SLUG", help="the workflow")
        for option in ("--input", "--context"):
            parser.add_argument(option, metavar="JSON", help="JSON text, or @FILE, or @- for stdin")
        parser.add_argument("--subject", metavar="TEXT", help="what the Job is about")
        parser.add_argument("--requester", metavar="EMAIL", help="who asks, and so can't decide")
        parser.add_argument(
            "--session", metavar="KEY", help="a name by which to signal or cancel the Job"
        )
        parser.add_argument(
            "--idempotency-key", metavar="KEY", help="a repeat with this key gets the first Job"
        )
        parser.add_argument(
            "--priority",
            choices=Job.Priority.labels,
            help="which Jobs go first in a backlog (default: normal)",
        )
        base.add_scope_options(parser)

    def handle(self, slug: str, workspace: str, mode: str, **options: Any) -> None:
        base.require_schema()
        job, created = start_job(
            get_workspace(workspace),
            mode,
            slug,
            input=json_option(options, "input"),
            context=json_option(options, "context"),
            subject=options["subject"],
            requester=options["requester"],
            session=options["session"],
            idempotency_key=options["idempotency_key"],
            priority=options["priority"],
            actor=base.ACTOR,
        )
        self.report(show_job(job), f"{'Started' if created else 'Already started'} Job {job.id}")
        if job.finished_at is None and (pause := why_paused(job.workflow)):
            self.stderr.write(pause.message, str)
