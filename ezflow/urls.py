"""Everything that EzFlow serves. A host project can include it under any prefix."""

from django.urls import URLPattern, URLResolver, include, path

from workflows.urls import unknown_api_path

urlpatterns: list[URLPattern | URLResolver] = [
    path("", include("workflows.urls")),
    path("", include("waits.api")),
    unknown_api_path,
]
