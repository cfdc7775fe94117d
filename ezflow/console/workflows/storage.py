"""The values that STORAGE steps keep. Operators read them, and owners delete them."""

from typing import NamedTuple
from uuid import UUID

from django.http import HttpResponse
from django.utils.http import urlencode
from django.utils.text import Truncator

from ezflow.console.confirming import confirm
from ezflow.console.jobs.data import UNREADABLE, block, readable
from ezflow.console.shell import Visit
from ezflow.operations import stored_values
from workflows.definition.credentials import HIDDEN, is_credential_name
from workflows.definition.values import Json, is_searchable, to_text
from workflows.engine import get_workflow
from workflows.models import Job, StoredValue
from workflows.models.catalog import user_workflows
from workflows.redaction.credentials import hide_credentials
from workflows.workspaces.models import Mode

_PREVIEW_LENGTH = 80


class Row(NamedTuple):
    stored: StoredValue
    key: str
    preview: str


def listing(visit: Visit) -> HttpResponse:
    asked = visit.request.GET
    mode = Mode.TEST if asked.get("mode") == Mode.TEST else Mode.LIVE
    slug, key = asked.get("workflow", ""), asked.get("key", "")
    workflow = get_workflow(visit.workspace, slug) if slug else None
    values = stored_values.find_values(visit.workspace, mode, workflow, key or None)
    page = visit.paginate(
        values.none() if key and not is_searchable(key) else values.order_by("id")
    )
    rows = [Row(each, _key(each), _preview(each)) for each in page]
    context = {
        "title": "Stored values",
        "workflow": workflow,
        "tab": "storage",
        "choices": user_workflows(visit.workspace).order_by("slug"),
        "chosen": {"mode": mode, "workflow": slug, "key": key},
        "page": page,
        "rows": sorted(rows, key=lambda row: row.key),
    }
    return visit.render("workflows/storage.html", context)


def show(visit: Visit, value_id: UUID) -> HttpResponse:
    stored = _own_value(visit, value_id)
    context = {
        "title": _key(stored),
        "stored": stored,
        "data": block("Value", lambda: _value(stored), hide_credentials),
        "job": Job.objects.filter(id=stored.updated_by).first() if stored.updated_by else None,
        "back": _list_url(visit, stored),
    }
    return visit.render("workflows/stored_value.html", context)


def delete(visit: Visit, value_id: UUID) -> HttpResponse:
    stored = _own_value(visit, value_id)

    def act(_: object) -> str:
        stored_values.delete_value(stored)
        return "Deleted the stored value."

    return confirm(
        visit,
        title="Delete this stored value?",
        consequence="Later steps will find nothing under its key. A counter starts again from "
        "zero, so it will give numbers that it has given before. This can't be undone.",
        facts={
            "Key": _key(stored),
            "Belongs to": stored.workflow.name if stored.workflow else "All workflows",
            "Mode": stored.mode,
        },
        button="Delete value",
        back=_list_url(visit, stored),
        act=act,
        danger=True,
    )


def _own_value(visit: Visit, value_id: UUID) -> StoredValue:
    return stored_values.get_value(stored_values.current_values(visit.workspace), value_id)


def _key(stored: StoredValue) -> str:
    return str(readable(lambda: stored_values.shown_entry(stored)[0], UNREADABLE))


def _value(stored: StoredValue) -> Json:
    key, value = stored_values.shown_entry(stored)
    return HIDDEN if isinstance(value, str) and is_credential_name(key) else value


def _preview(stored: StoredValue) -> str:
    text = to_text(readable(lambda: _value(stored), UNREADABLE))
    return Truncator(text).chars(_PREVIEW_LENGTH)


def _list_url(visit: Visit, stored: StoredValue) -> str:
    query = {"workflow": stored.workflow.slug if stored.workflow else "", "mode": stored.mode}
    return f"{visit.url('storage')}?{urlencode(query)}"
