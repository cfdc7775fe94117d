from argparse import ArgumentParser
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from ezflow.management import base
from waits.triggers.records import Schedule, schedules_of, show_schedule
from workflows.engine import get_workflow
from workflows.workspaces.tenants import get_workspace

_TIMES_IN_TABLE = 3


def _row(schedule: Schedule) -> tuple[str, ...]:
    zone = ZoneInfo(schedule["timezone"])
    times = [datetime.fromisoformat(each).astimezone(zone) for each in schedule["next"]]
    coming = ", ".join(f"{time:%a %Y-%m-%d %H:%M}" for time in times[:_TIMES_IN_TABLE])
    names = (schedule["workflow"], schedule["id"], schedule["cron"], schedule["timezone"])
    return (*names, coming or "none, until the workflow is enabled or resumed")


class Command(base.Command):
    help = "List the schedules, with their next times."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--workflow", metavar="SLUG")
        parser.add_argument(
            "--workspace", default="default", metavar="SLUG", help=base.WORKSPACE_HELP
        )
        base.add_json_option(parser)

    def handle(self, workspace: str, workflow: str | None, **options: Any) -> None:
        base.require_schema()
        owner = get_workspace(workspace)
        rows = schedules_of(owner).order_by("workflow__slug", "name")
        if workflow is not None:
            rows = rows.filter(workflow=get_workflow(owner, workflow))
        schedules = list(map(show_schedule, rows))
        heading = ("WORKFLOW", "ID", "CRON", "ZONE", "NEXT, IN THAT ZONE")
        text = base.table([heading, *map(_row, schedules)]) if schedules else "No schedules found."
        self.report(schedules, text)
