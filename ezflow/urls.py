"""Everything that EzFlow serves. A host project can include it under any prefix."""

from django.urls import URLPattern, URLResolver

urlpatterns: list[URLPattern | URLResolver] = []
