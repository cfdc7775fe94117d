"""The OpenAPI document, its browsable page, and the answer for paths that it doesn't have."""

from functools import cache
from typing import Any, NoReturn

from django.contrib.auth.decorators import login_not_required
from django.utils.decorators import method_decorator
from django.views.generic import TemplateView
from drf_spectacular.generators import EndpointEnumerator, SchemaGenerator
from drf_spectacular.plumbing import normalize_result_object
from rest_framework.request import Request
from rest_framework.response import Response

from workflows.api.base import ApiView, OpenView
from workflows.api.routes import ROOT, api_url
from workflows.definition.values import Json
from workflows.errors import NotFoundError


class _OwnEndpoints(EndpointEnumerator):
    def get_api_endpoints(self, patterns: Any = None, prefix: str = "") -> Any:
        # Passes by a host project's own views and preprocessing hooks.
        endpoints = self._get_api_endpoints(patterns, prefix)  # type: ignore[no-untyped-call]
        return [endpoint for endpoint in endpoints if issubclass(endpoint[-1].cls, ApiView)]


class _Generator(SchemaGenerator):
    endpoint_inspector_cls = _OwnEndpoints


def generate_document() -> Json:
    generator = _Generator()  # type: ignore[no-untyped-call]
    paths = generator.parse(None, public=True)  # type: ignore[no-untyped-call]
    document = {
        "openapi": "3.1.0",
        "info": {"title": "EzFlow", "version": "1"},
        "paths": {path.rpartition(f"/{ROOT}")[2].rstrip("/"): item for path, item in paths.items()},
        "components": generator.registry.build({}),
    }
    return normalize_result_object(document)


_document = cache(generate_document)


class DocumentView(OpenView):
    def get(self, request: Request) -> Response:
        return Response({**_document(), "servers": [{"url": api_url("").rstrip("/")}]})


@method_decorator(login_not_required, name="dispatch")
class DocsPage(TemplateView):
    template_name = "ezflow/api_docs.html"


class UnknownPathView(OpenView):
    def initial(self, request: Request, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotFoundError("not_found", f"The API has no such path. See {api_url('docs')}.")
