"""An approval's attachments: how pages list them, and who may download them."""

from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.core import signing
from django.http import HttpRequest, HttpResponseBase
from django.urls import reverse
from django.views.decorators.http import require_safe

from approvals.kinds import voting_kind
from waits.models import CommWaitPool
from waits.web.pages import render_page
from workflows.db import clock
from workflows.definition.files import MEGABYTE, FileValue
from workflows.errors import EzFlowError, NotFoundError
from workflows.files.downloads import download
from workflows.files.file import File
from workflows.files.store import FileStore
from workflows.translation import gettext
from workflows.workspaces.look import look_of_visitor

_TICKET_LIFE = timedelta(hours=12)
_SALT = "ezflow.attachment"
_NOT_FOUND = gettext("This download is no longer available. Reload the page that led here.")


def attachments_of(wait: CommWaitPool) -> list[FileValue]:
    attachments: list[FileValue] = voting_kind(wait).shown(wait).get("attachments", [])
    return attachments


def attachment(wait: CommWaitPool, id: str) -> File:
    if id not in (value["file"] for value in attachments_of(wait)):
        raise NotFoundError("file_not_found", _NOT_FOUND)
    return FileStore(wait.workspace_id, wait.mode).get(id)


def listed(values: list[FileValue], url_of: Callable[[str], str]) -> list[dict[str, Any]]:
    """Describe attachments for a page. `url_of` gives the download of a file's id."""
    return [
        {"file": v["file"], "name": v["name"], "size": _size(v["size"]), "url": url_of(v["file"])}
        for v in values
    ]


def _size(size: int) -> str:
    if size < MEGABYTE:
        return gettext("%(size)s kB", size=-(-size // 1024))
    return gettext("%(size)s MB", size=round(Decimal(size) / MEGABYTE, 1))


def ticket_url(request: HttpRequest, wait: CommWaitPool, id: str) -> str:
    """Make a download for the one user to whom a host's page has chosen to show the approval."""
    ends = (clock.now() + _TICKET_LIFE).timestamp()
    ticket = signing.Signer(salt=_SALT).sign_object([str(wait.id), id, str(request.user.pk), ends])
    return reverse("ezflow-attachment", args=[ticket])


@require_safe
def download_by_ticket(request: HttpRequest, ticket: str) -> HttpResponseBase:
    try:
        return download(request, _file_of(ticket, request))
    except EzFlowError as error:
        context: dict[str, object] = {
            "problem": {"detail": error.message},
            "look": look_of_visitor(request),
        }
        context["is_final"] = isinstance(error, NotFoundError)
        return render_page("ezflow/links/trouble.html", context, error.status)


def _file_of(ticket: str, request: HttpRequest) -> File:
    try:
        wait_id, id, user, ends = signing.Signer(salt=_SALT).unsign_object(ticket)
    except signing.BadSignature:
        raise NotFoundError("file_not_found", _NOT_FOUND) from None
    wait = CommWaitPool.objects.filter(id=UUID(wait_id)).first()
    if wait is None or user != str(request.user.pk) or ends < clock.now().timestamp():
        raise NotFoundError("file_not_found", _NOT_FOUND)
    return attachment(wait, id)
