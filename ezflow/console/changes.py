"""Who changed a workspace's workflows and settings in the console, kept in the admin's log."""

from typing import Any

from django.contrib.admin.models import CHANGE, LogEntry
from django.contrib.contenttypes.models import ContentType
from django.db.models import QuerySet

from ezflow.console.shell import Visit


def record(visit: Visit, sentence: str) -> str:
    """Gives `sentence` back, as the message to show. It must hold no secret."""
    assert visit.request.user.pk is not None
    LogEntry.objects.create(
        **_about(visit),
        user_id=visit.request.user.pk,
        object_repr=f"{visit.workspace}: {sentence}"[:200],
        action_flag=CHANGE,
        change_message=sentence,
    )
    return sentence


def recorded(visit: Visit) -> QuerySet[LogEntry]:
    return LogEntry.objects.filter(**_about(visit)).select_related("user").order_by("-id")


def _about(visit: Visit) -> dict[str, Any]:
    kind = ContentType.objects.get_for_model(visit.workspace)
    return {"content_type": kind, "object_id": str(visit.workspace.id)}
