"""A workflow's versions, and what differs between two of them."""

import json
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

from django.http import HttpResponse

from ezflow.console.jobs.queries import RESUMABLE, JobQuery, Number
from ezflow.console.shell import Visit
from workflows.catalog.version_use import count_jobs_by_version
from workflows.engine import get_workflow
from workflows.errors import NotFoundError
from workflows.models import Workflow, WorkflowVersion
from workflows.redaction.credentials import hide_credentials_in_definition

# Comparing takes time that grows with the square of this.
MAX_COMPARED_LINES = 5_000


class Line(NamedTuple):
    change: str
    old: int | None
    new: int | None
    text: str


def versions(visit: Visit, slug: str) -> HttpResponse:
    workflow = get_workflow(visit.workspace, slug)
    asked = visit.request.GET
    shown = get_version(workflow, asked.get("version"))
    against = asked.get("against") or str(shown.number - 1)
    older = None if against == "0" else get_version(workflow, against)
    rows = workflow.versions.defer("document", "source").order_by("-number")
    page, counts = visit.paginate(rows, 20), count_jobs_by_version(workflow)
    in_use, latest = (
        JobQuery(visit.workspace, workflow=workflow, status=RESUMABLE),
        get_version(workflow),
    )
    context = {
        "title": f"Versions of {workflow.name}",
        "workflow": workflow,
        "page": page,
        "versions": [
            (each, Number(counts[each.id], replace(in_use, version=each.number).url(visit)))
            for each in page
        ],
        "on_older": Number(
            counts.total() - counts[latest.id],
            replace(in_use, version_below=latest.number).url(visit),
        ),
        "on_shown": counts[shown.id],
        "shown": shown,
        "older": older,
        "source": text_for(visit, shown),
        "hunks": older and differences(text_for(visit, older), text_for(visit, shown)),
    }
    return visit.render("workflows/versions.html", context)


def get_version(workflow: Workflow, number: str | None = None) -> WorkflowVersion:
    """Return the version with this number, or the latest if none is given."""
    if not number:
        assert workflow.latest
        return workflow.latest
    if number.isdecimal() and len(number) < 10:
        for version in workflow.versions.filter(number=int(number)):
            return version
    raise NotFoundError("version_not_found", f"{workflow} has no version {number[:20]!r}.")


def text_of(version: WorkflowVersion) -> str:
    """Return the source as its author typed it, or indented if it came as one line of JSON."""
    text = with_plain_newlines(version.source).removeprefix("\ufeff")
    if text.startswith('{"') and "\n" not in text.strip():
        return json.dumps(json.loads(version.document), indent=2, ensure_ascii=False)
    return text


def text_for(visit: Visit, version: WorkflowVersion) -> str:
    """Return the text to show. Only an owner, who may edit it, sees a credential written in it."""
    if not visit.is_owner:
        document = json.loads(version.document)
        if (shown := hide_credentials_in_definition(document)) != document:
            return json.dumps(shown, indent=2, ensure_ascii=False)
    return text_of(version)


def with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def differences(older: str, newer: str) -> list[list[Line]] | None:
    """Return each run of changed lines with its context, or None if the texts are too long."""
    old, new = (text.removesuffix("\n").split("\n") for text in (older, newer))
    if max(len(old), len(new)) > MAX_COMPARED_LINES:
        return None

    def lines(tag: str, old_from: int, old_to: int, new_from: int, new_to: int) -> Iterator[Line]:
        olds, news = range(old_from, old_to), range(new_from, new_to)
        if tag == "equal":
            yield from (Line("same", a + 1, b + 1, new[b]) for a, b in zip(olds, news, strict=True))
        else:
            yield from (Line("removed", a + 1, None, old[a]) for a in olds)
            yield from (Line("added", None, b + 1, new[b]) for b in news)

    groups = SequenceMatcher(None, old, new).get_grouped_opcodes()
    return [[line for run in group for line in lines(*run)] for group in groups]
