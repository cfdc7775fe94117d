"""The addresses that a workspace must not mail, in one mode."""

from typing import TypeAlias

from django.db import transaction

from waits.models import Suppression
from workflows.db.statements import Param, Statement
from workflows.errors import ForbiddenError, NotFoundError
from workflows.workspaces.change_log import log_change

Reason: TypeAlias = Suppression.Reason

_REASONS = Statement(
    Suppression.objects.filter(
        workspace_id=Param("workspace"), mode=Param("mode"), address=Param("address")
    ).values_list("reason")
)


def suppress(workspace_id: int, mode: str, address: str, reason: Reason) -> None:
    row = Suppression(workspace_id=workspace_id, mode=mode, address=address, reason=reason)
    Suppression.objects.bulk_create([row], ignore_conflicts=True)


def resubscribe(workspace_id: int, mode: str, address: str) -> None:
    """Undoes a person's own unsubscribe. A bounce still holds."""
    rows = Suppression.objects.filter(workspace_id=workspace_id, mode=mode, address=address)
    rows.filter(reason=Reason.UNSUBSCRIBED).delete()


def reasons_against(workspace_id: int, mode: str, address: str) -> set[str]:
    rows = _REASONS.values(workspace=workspace_id, mode=mode, address=address)
    return {reason for (reason,) in rows}


def refuse_if_suppressed(workspace_id: int, mode: str, address: str, transactional: bool) -> None:
    reasons = reasons_against(workspace_id, mode, address)
    if Reason.BOUNCED in reasons:
        cause = "an earlier mail to it bounced for good"
    elif reasons and not transactional:
        cause = "it has unsubscribed, and the mail is not `transactional`"
    else:
        return
    raise ForbiddenError("suppressed", f"Nothing was sent to {address}: {cause}.")


@transaction.atomic
def lift(workspace_id: int, mode: str, address: str, reason: Reason | None = None) -> None:
    rows = Suppression.objects.filter(workspace_id=workspace_id, mode=mode, address=address)
    deleted, _ = (rows.filter(reason=reason) if reason else rows).delete()
    if not deleted:
        why = f" as {reason}" if reason else ""
        message = f"{address} is not suppressed{why} in {mode} mode."
        raise NotFoundError("suppression_not_found", message)
    # The log is kept for good and erasure passes over it, so it doesn't name the person.
    domain = address.rpartition("@")[2]
    log_change(workspace_id, f"Lifted the suppression of an address at {domain} in {mode} mode.")
