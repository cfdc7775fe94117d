"""Records the last requests to a connection's `webhookUrl`.

Each cause has its own places and its own pace. So a flood of one kind of request costs a bounded
number of writes, and pushes out only its like.
"""

from functools import cache

from django.db.models import Subquery

from workflows.db import clock
from workflows.db.bulk import insert_rows
from workflows.db.statements import Param, Statement
from workflows.models.webhook_requests import WebhookRequest
from workflows.queue.error_handling import log_errors
from workflows.workspaces.budget import is_within_rate
from workflows.workspaces.connection_kinds import ConnectionKind, Incoming

KEPT_PER_CAUSE = 20
RECORDED_PER_MINUTE = 60
_MAX_REASON_LENGTH = 500


def record_request(kind: ConnectionKind, incoming: Incoming, status: int) -> None:
    """Add a request to the log. It never raises, since the request has had its effect."""
    connection, note = incoming.connection, incoming.note
    with log_errors("Recording a webhook's request"):
        name = f"request:{connection.id}:{note.code}"
        if not is_within_rate(connection.workspace, connection.mode, name, RECORDED_PER_MINUTE):
            return
        row = WebhookRequest(
            workspace_id=connection.workspace_id,
            connection=connection,
            mode=connection.mode,
            at=clock.now(),
            outcome=note.outcome,
            status=status,
            code=note.code,
        )
        row.reason = _storable(note.reason, kind.secrets())
        insert_rows([row])
        _all_but_newest(KEPT_PER_CAUSE).delete(connection=connection.id, code=note.code)


@cache
def _all_but_newest(kept: int) -> Statement[WebhookRequest]:
    alike = WebhookRequest.objects.filter(connection_id=Param("connection"), code=Param("code"))
    oldest_kept = alike.order_by("-id").values("id")[kept - 1 : kept]
    return Statement(alike.filter(id__lt=Subquery(oldest_kept)))


def _storable(reason: str, secrets: list[str]) -> str:
    for secret in secrets:
        # A very short one would be found in our own words.
        if len(secret) >= 6:
            reason = reason.replace(secret, "[hidden]")
    if len(reason) > _MAX_REASON_LENGTH:
        # At a space, so that an erasure still finds any address that is left.
        reason = reason[:_MAX_REASON_LENGTH].rpartition(" ")[0] + " …"
    return reason.encode(errors="replace").decode()
