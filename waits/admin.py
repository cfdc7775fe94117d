from django.contrib import admin

from waits.models import CommWaitPool
from workflows.admin import JobRowAdmin


@admin.register(CommWaitPool)
class WaitAdmin(JobRowAdmin):
    workspace_path = "workspace"
    list_display = ("node_id", "kind", "job", "mode", "expires_at", "already_executed", "outcome")
    list_filter = ("already_executed", "mode")
    ordering = ("-created_at",)
    details = ("workflow", "communication_type", "event", "created_at", "ended_at")
