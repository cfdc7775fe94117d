from django.urls import re_path

from workflows.api import api_docs, connections, domains, jobs, webhooks, workflows, workspace
from workflows.api.files import FilesView, FileView
from workflows.api.repairs import ResolveView, RetryView
from workflows.api.routes import ROOT, route
from workflows.api.upgrades import UpgradeView
from workflows.api.webhook_requests import WebhookRequestsView

urlpatterns = [
    route("workflows/{slug}/jobs", jobs.StartView, "job-start"),
    route("workflows", workflows.WorkflowsView, "workflows"),
    route("workflows/{slug}", workflows.WorkflowView, "workflow"),
    route("workflows/{slug}/disable", workflows.DisableView, "workflow-disable"),
    route("workflows/{slug}/drain", workflows.DrainView, "workflow-drain"),
    route("workflows/{slug}/enable", workflows.EnableView, "workflow-enable"),
    route("workflows/{slug}/pause", workflows.PauseView, "workflow-pause"),
    route("workflows/{slug}/resume", workflows.ResumeView, "workflow-resume"),
    route("workflows/{slug}/upgrade", UpgradeView, "workflow-upgrade"),
    route("jobs", jobs.JobsView, "jobs"),
    route("jobs/cancel", jobs.CancelSessionView, "session-cancel"),
    route("jobs/{id}", jobs.JobView, "job"),
    route("jobs/{id}/steps", jobs.StepsView, "job-steps"),
    route("jobs/{id}/history", jobs.HistoryView, "job-history"),
    route("jobs/{id}/cancel", jobs.CancelView, "job-cancel"),
    route("jobs/{id}/retry", RetryView, "job-retry"),
    route("jobs/{id}/resolve", ResolveView, "job-resolve"),
    route("files", FilesView, "files"),
    route("files/{id}", FileView, "file"),
    route("connections", connections.ConnectionsView, "connections"),
    route("connections/{name}", connections.ConnectionView, "connection"),
    route("connections/{name}/requests", WebhookRequestsView, "connection-requests"),
    re_path(r"^hooks/(?P<public_id>[\w-]+)/?\Z", webhooks.HookView.as_view(), name="ezflow-hook"),
    route("workspace", workspace.WorkspaceView, "workspace"),
    route("domains", domains.DomainsView, "domains"),
    route("domains/{name}", domains.DomainView, "domain"),
    route("domains/{name}/verify", domains.VerifyDomainView, "domain-verify"),
    route(r"openapi\.json", api_docs.DocumentView, "openapi"),
    route("docs", api_docs.DocsPage, "api-docs"),
]

# Goes after every app's routes.
unknown_api_path = re_path(rf"^{ROOT}(?:/|\Z)", api_docs.UnknownPathView.as_view())
