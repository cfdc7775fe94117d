import json
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from workflows.api.representations import show_history_entry, show_job, show_step
from workflows.definition.values import Json
from workflows.models import (
    Effect,
    HistoryEntry,
    Job,
    ResumeWorkflowSnapshot,
    Step,
    Workflow,
    WorkflowVersion,
)
from workflows.workspaces.access import ScopedAdmin


def _as_block(value: Json) -> str:
    return format_html("<pre>{}</pre>", json.dumps(value, indent=2, ensure_ascii=False))


class JobRowAdmin(ScopedAdmin):
    """Rows that belong to a Job. The Job's page links to them."""

    workspace_path = "job__workspace"
    lookups = ("job",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).select_related("job").defer("job__sealed_start")


@admin.register(Workflow)
class WorkflowAdmin(ScopedAdmin):
    list_display = ("slug", "name", "workspace", "state", "latest", "updated_at")
    list_filter = ("state",)
    list_select_related = ("workspace", "latest")
    ordering = ("slug",)


@admin.register(WorkflowVersion)
class WorkflowVersionAdmin(ScopedAdmin):
    workspace_path = "workflow__workspace"
    list_display = ("workflow", "number", "created_by", "created_at")
    details = ("definition",)

    def definition(self, version: WorkflowVersion) -> str:
        return format_html("<pre>{}</pre>", version.source)


@admin.register(Job)
class JobAdmin(ScopedAdmin):
    list_display = ("id", "workflow", "workspace", "mode", "status", "session", "created_at")
    list_filter = ("status", "mode")
    list_select_related = ("workflow", "workspace")
    search_fields = ("session__exact",)
    search_help_text = "A session, in full."
    ordering = ("-created_at",)
    details = ("version", "started_by", "summary", "see_also")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Job]:
        return super().get_queryset(request).defer("sealed_start")

    def summary(self, job: Job) -> str:
        return _as_block(show_job(job))

    def see_also(self, job: Job) -> str:
        pages = [p.opts for p in self.admin_site._registry.values() if isinstance(p, JobRowAdmin)]
        links = (
            (
                reverse(f"admin:{o.app_label}_{o.model_name}_changelist"),
                job.id,
                o.verbose_name_plural,
            )
            for o in pages
        )
        return format_html_join(" · ", '<a href="{}?job={}">{}</a>', links)


@admin.register(Step)
class StepAdmin(JobRowAdmin):
    list_display = ("node_id", "index", "job", "status", "started_at", "finished_at")
    list_filter = ("status",)
    ordering = ("-job_id", "position")
    details = ("result",)

    def result(self, step: Step) -> str:
        return _as_block(show_step(step))


@admin.register(HistoryEntry)
class HistoryEntryAdmin(JobRowAdmin):
    list_display = ("kind", "job", "at", "actor", "node_id")
    details = ("entry",)

    def entry(self, entry: HistoryEntry) -> str:
        return _as_block(show_history_entry(entry))


@admin.register(Effect)
class EffectAdmin(JobRowAdmin):
    list_display = ("kind", "job", "node_id", "attempt", "max_attempts", "due_at")


@admin.register(ResumeWorkflowSnapshot)
class SnapshotAdmin(JobRowAdmin):
    list_display = ("id", "job", "saved_at")
