from argparse import ArgumentParser
from typing import Any

from ezflow.management import base
from ezflow.management.json_options import json_option
from ezflow.management.repairs import add_step_arguments
from workflows.api.representations import show_job
from workflows.engine import get_job, resolve_step
from workflows.workspaces.tenants import get_workspace


class Command(base.Command):
    help = "Record that a failed call did take effect, so that its Job goes on without it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--output", metavar="JSON", help="the step's output, or @FILE, or @- for stdin"
        )
        add_step_arguments(parser, "the step; needed if several have failed")

    def handle(self, job_id: str, workspace: str, mode: str, **options: Any) -> None:
        output = json_option(options, "output")
        base.require_schema()
        job = get_job(get_workspace(workspace), mode, job_id)
        resolve_step(job, output, node=options["node"], index=options["index"], actor=base.ACTOR)
        shown = show_job(job)
        error = shown["error"] if job.finished_at else None
        then = f"is still FAILED: {base.printable(error['message'])}" if error else "goes on."
        self.report(shown, f"Resolved the step. Job {job.id} {then}")
