from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError

from ezflow.management import base
from workflows import models
from workflows.api.representations import (
    JobDetail,
    ListedJob,
    Reason,
    Step,
    show_job_detail,
    show_listed_job,
)
from workflows.definition.values import Json, to_json
from workflows.engine import filter_by_origin, get_job, get_workflow
from workflows.models.keys import checked_key
from workflows.redaction.credentials import hide_credentials
from workflows.workspaces.models import Workspace
from workflows.workspaces.tenants import get_workspace

MAX_LIMIT = 10_000
RESULT_WIDTH = 70


def _newest(workspace: Workspace, mode: str, options: dict[str, Any]) -> list[ListedJob]:
    if not 0 < options["limit"] <= MAX_LIMIT:
        raise CommandError(f"--limit must be from 1 to {MAX_LIMIT:,}.")
    rows = models.Job.objects.filter(workspace=workspace, mode=mode)
    if options["status"]:
        rows = rows.filter(status=options["status"])
    if options["workflow"] is not None:
        rows = rows.filter(workflow=get_workflow(workspace, options["workflow"], or_built_in=True))
    if options["parent"] is not None:
        rows = rows.filter(run_by__parent=get_job(workspace, mode, options["parent"]))
    if options["session"] is not None:
        rows = models.in_sessions(rows, [checked_key(options["session"], "--session")])
    rows = filter_by_origin(
        rows, workspace.id, subject=options["subject"], requester=options["requester"]
    )
    rows = rows.select_related("workflow", "origin_row").order_by("-created_at", "-id")
    return [show_listed_job(job) for job in rows[: options["limit"]]]


def _listing(jobs: list[ListedJob]) -> str:
    rows = [
        (j["id"], j["workflow"], j["status"], j["createdAt"], j["error"] and j["error"]["code"])
        for j in jobs
    ]
    return base.table([("ID", "WORKFLOW", "STATUS", "STARTED", "ERROR"), *rows])


def _detail(job: JobDetail) -> str:
    facts = {
        "Job": job["id"],
        "Workflow": f"{job['workflow']}, version {job['version']} ({job['mode']})",
        "Status": job["status"],
        "Session": job["session"],
        "Subject": job["subject"],
        "Requester": job["requester"],
        "Parent": job["parentJobId"],
        "Scheduled for": job["scheduledAt"],
        "Started": job["createdAt"],
        "Finished": job["finishedAt"],
        "Input": _brief(job["input"] or None),
        "Output": _brief(job["output"]),
        "Response": _brief(job["response"]),
        "Error": _reason(job["error"]),
        "Unreadable": _reason(job.get("unreadable")),
    }
    tables = [base.table(fact for fact in facts.items() if fact[1])]
    if steps := [(_name(step), step["status"], _result(step)) for step in job["steps"]]:
        tables.append(base.table([("STEP", "STATUS", "RESULT"), *steps]))
    open_waits = [wait for wait in job["waits"] if not wait["alreadyExecuted"]]
    if waits := [(_name(wait), wait["expiresAt"], wait["id"]) for wait in open_waits]:
        tables.append(base.table([("WAITING AT", "UNTIL", "WAIT"), *waits]))
    return "\n\n".join(tables)


def _reason(reason: Reason | None) -> str:
    return f"{reason['code']}: {reason['message']}" if reason else ""


def _name(step: Json) -> str:
    return "".join([step["nodeId"], *(f"[{position}]" for position in step["index"])])


def _result(step: Step) -> str:
    return _reason(step["error"]) or _brief(step["output"])


def _brief(value: Json) -> str:
    text = "" if value is None else to_json(hide_credentials(value))
    return text if len(text) <= RESULT_WIDTH else f"{text[: RESULT_WIDTH - 3]}..."


class Command(base.Command):
    help = "List the newest Jobs, or show one with its steps and waits."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("job_id", nargs="?", metavar="ID", help="show this Job")
        parser.add_argument("--status", type=str.upper, choices=models.Job.Status.values)
        parser.add_argument("--workflow", metavar="SLUG")
        parser.add_argument("--session", metavar="KEY")
        parser.add_argument("--parent", metavar="ID", help="list only this Job's children")
        parser.add_argument("--subject", metavar="TEXT")
        parser.add_argument("--requester", metavar="EMAIL")
        parser.add_argument(
            "--limit", type=int, default=50, metavar="N", help="the most Jobs to list (default: 50)"
        )
        base.add_scope_options(parser)

    def handle(self, job_id: str | None, workspace: str, mode: str, **options: Any) -> None:
        base.require_schema()
        owner = get_workspace(workspace)
        if job_id is None:
            jobs = _newest(owner, mode, options)
            self.report(jobs, _listing(jobs) if jobs else f"No {mode} Jobs found.")
        else:
            job = show_job_detail(get_job(owner, mode, job_id))
            self.report(job, _detail(job))
