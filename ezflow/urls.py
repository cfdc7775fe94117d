"""Everything that EzFlow serves. A host project can include it under any prefix."""

from django.urls import URLPattern, URLResolver, include, path, re_path

from ezflow import health
from workflows.urls import unknown_api_path

urlpatterns: list[URLPattern | URLResolver] = [
    re_path(r"^healthz/?\Z", health.healthz, name="ezflow-healthz"),
    re_path(r"^readyz/?\Z", health.readyz, name="ezflow-readyz"),
    path("", include("workflows.urls")),
    path("", include("waits.api")),
    path("", include("waits.urls")),
    path("", include("approvals.urls")),
    unknown_api_path,
]
