"""Describes the API's views in OpenAPI. No other module imports drf-spectacular."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any, TypeVar

from drf_spectacular.drainage import warn
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.plumbing import ComponentRegistry, ResolvedComponent, normalize_result_object
from drf_spectacular.utils import OpenApiExample, OpenApiParameter, OpenApiResponse
from pydantic import TypeAdapter
from pydantic.json_schema import CoreModeRef, CoreRef, DefsRef, GenerateJsonSchema

from workflows.api.fields import Fields
from workflows.api.problems import MEDIA_TYPE, Problem
from workflows.definition.values import Json
from workflows.workspaces.scopes import Scope

SECURITY_SCHEME = "apiKey"
_REFERENCE = "#/components/schemas/{model}"

Handler = TypeVar("Handler", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operation:
    """Decorates a view's method. Bodies and answers are any types that pydantic can describe."""

    id: str
    summary: str
    answers: Mapping[int, Any]
    body: Any = None
    # A body that works as it is. "Try it out" starts from it.
    sample: Mapping[str, Any] | None = None
    media_types: Sequence[str] = ("application/json",)
    answer_type: str = "application/json"
    query: type[Fields] = Fields
    headers: Mapping[str, str] = field(default_factory=dict)
    # A key needs one of these. `admin` includes `ask` and `run`.
    scopes: Sequence[Scope] = (Scope.ADMIN,)

    def __call__(self, handler: Handler) -> Handler:
        vars(handler)["operation"] = self
        return handler


class _QualifiedNames(GenerateJsonSchema):
    """Names `Job.Status` JobStatus, so that it isn't taken for `Step.Status`."""

    def get_defs_ref(self, core_mode_ref: CoreModeRef) -> DefsRef:
        reference, mode = core_mode_ref
        joined = re.sub(r"(\.[A-Z]\w*)\.(?=[A-Z])", r"\1", reference)
        return super().get_defs_ref((CoreRef(joined), mode))


class ApiSchema(AutoSchema):
    @property
    def _operation(self) -> Operation:
        operation: Operation = getattr(self.view, self.method.lower()).operation
        return operation

    def get_operation_id(self) -> str:
        return self._operation.id

    def get_summary(self) -> str:
        return self._operation.summary

    def get_description(self) -> str:  # type: ignore[override]
        words = (getattr(self.view, self.method.lower()).__doc__ or "").split()
        scopes = " or ".join(f"`{scope}`" for scope in self._operation.scopes)
        return " ".join([*words, f"Scope: {scopes}."])

    def get_tags(self) -> list[str]:
        return [self.path.split("/")[1]]

    def get_auth(self) -> list[dict[str, Any]]:
        scheme = {"type": "http", "scheme": "bearer", "description": "ez_live_… or ez_test_…"}
        self._register(ResolvedComponent.SECURITY_SCHEMA, SECURITY_SCHEME, scheme)
        return [{SECURITY_SCHEME: []}]

    def get_override_parameters(self) -> list[Any]:
        query = self._operation.query.model_json_schema(
            ref_template=_REFERENCE, schema_generator=_QualifiedNames
        )
        self._register_shared(query)
        return [
            *map(self._path_parameter, re.findall(r"{(\w+)}", self.path)),
            *(_query_parameter(name, schema) for name, schema in query["properties"].items()),
            *(
                OpenApiParameter(name, str, "header", description=description)
                for name, description in self._operation.headers.items()
            ),
        ]

    def _path_parameter(self, name: str) -> OpenApiParameter:
        # A field of the sample that is also in the path must be the same there.
        sample = self._operation.sample or {}
        examples = [OpenApiExample("Sample", sample[name])] if name in sample else []
        return OpenApiParameter(name, str, "path", examples=examples)

    def get_request_serializer(self) -> Any:
        if self._operation.body is None:
            return None
        return dict.fromkeys(self._operation.media_types, self._schema(self._operation.body))

    def get_examples(self) -> list[OpenApiExample]:
        if self._operation.sample is None:
            return []
        return [
            OpenApiExample("Sample", self._operation.sample, request_only=True, media_type=each)
            for each in self._operation.media_types
        ]

    def get_response_serializers(self) -> Any:
        answers = {
            (status, self._operation.answer_type): OpenApiResponse(
                shape and self._schema(shape), HTTPStatus(status).phrase
            )
            for status, shape in self._operation.answers.items()
        }
        problem = OpenApiResponse(self._schema(Problem), "A refusal")
        return {**answers, ("default", MEDIA_TYPE): problem}

    def _schema(self, shape: Any) -> dict[str, Any]:
        schemas, shared = TypeAdapter.json_schemas(
            [("shape", "validation", TypeAdapter(shape))],
            ref_template=_REFERENCE,
            schema_generator=_QualifiedNames,
        )
        self._register_shared(shared)
        return schemas["shape", "validation"]

    def _register_shared(self, root: dict[str, Any]) -> None:
        for name, schema in root.get("$defs", {}).items():
            self._register(ResolvedComponent.SCHEMA, name, schema)

    def _register(self, kind: str, name: str, schema: dict[str, Any]) -> None:
        component = ResolvedComponent(name, kind, schema, name)
        self.registry.register_on_missing(component)
        if self.registry[component].schema != schema:
            warn(f"Two different types are named {name}.")


def describe(views: Mapping[str, Any]) -> Json:
    """Build the document for views, given by their path templates.

    drf-spectacular's own generator would add a host project's views, hooks and path settings.
    """
    registry = ComponentRegistry()
    paths: dict[str, Json] = defaultdict(dict)
    for template, view_class in views.items():
        path = "/" + re.sub(r"\(\?P<(\w+)>.*?\)", r"{\1}", template).replace("\\", "")
        view = view_class(schema=ApiSchema(), request=None)
        for method in view.allowed_methods:
            paths[path][method.lower()] = view.schema.get_operation(path, "", "", method, registry)
    document = {
        "openapi": "3.1.0",
        "info": {"title": "EzFlow", "version": "1"},
        "paths": paths,
        "components": registry.build({}),
    }
    return normalize_result_object(document)


def _query_parameter(name: str, schema: dict[str, Any]) -> OpenApiParameter:
    # A query string has no null: an optional parameter is one that is left out.
    given = schema.get("anyOf", [schema])[0]
    examples = [OpenApiExample("Sample", each) for each in schema.get("examples", ())]
    description = schema.get("description", "")
    return OpenApiParameter(name, given, "query", description=description, examples=examples)
