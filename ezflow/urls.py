"""Everything that EzFlow serves. A host project can include it under any prefix."""

from django.urls import URLPattern, URLResolver, include, path, re_path

from ezflow.accounts import invitation_pages, membership
from ezflow.approvals_api import ApprovalsView, DecideView
from ezflow.operations import health
from ezflow.operations.api import ErasuresView
from ezflow.operations.metrics import metrics
from ezflow.operations.storage_api import StorageView, StoredValueView
from workflows.api.routes import route
from workflows.urls import unknown_api_path

urlpatterns: list[URLPattern | URLResolver] = [
    # First, since patterns are tried in order, and these take the starts and the events.
    path("", include("waits.api")),
    path("", include("workflows.urls")),
    re_path(r"^healthz/?\Z", health.healthz, name="ezflow-healthz"),
    re_path(r"^readyz/?\Z", health.readyz, name="ezflow-readyz"),
    re_path(r"^metrics/?\Z", metrics, name="ezflow-metrics"),
    path("membership/", membership.memberships, name="ezflow-membership"),
    path("membership/<token>/", membership.confirm, name="ezflow-membership-confirm"),
    path("invitations/<uuid:id>/", invitation_pages.invitation_page, name="ezflow-invitation"),
    path("invitations/<token>/", invitation_pages.open_link, name="ezflow-invitation-link"),
    route("approvals", ApprovalsView, "approvals"),
    route("approvals/{id}/decide", DecideView, "approval-decide"),
    route("erasures", ErasuresView, "erasures"),
    route("storage", StorageView, "storage"),
    route("storage/{id}", StoredValueView, "stored-value"),
    path("", include("ezflow.notifications.api")),
    path("", include("waits.urls")),
    path("", include("approvals.urls")),
    unknown_api_path,
]
