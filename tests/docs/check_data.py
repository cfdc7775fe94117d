"""Checks of the pages' YAML and JSON, and of their calls to the HTTP API."""

import json
import re
from functools import cache
from unittest import mock
from urllib.parse import parse_qs, urlsplit

from django.test import Client
from jsonschema import Draft202012Validator
from pydantic import ValidationError

from tests.docs.pages import ROOT
from workflows.definition import steps
from workflows.definition.checks import check_definition
from workflows.definition.json_schema import json_schema
from workflows.definition.loader import load_document
from workflows.workspaces.connection_kinds import connection_kinds

# What stands in for a value of the reader's own.
_PLACEHOLDER = re.compile(r"…|\$")
_ANY_NODES = [{"id": "any", "type": "SET", "values": {}}]


@cache
def _definition_schema():
    return Draft202012Validator(json_schema())


@cache
def _openapi():
    return Client().get("/api/v1/openapi.json").json()


def check_workflow(data):
    """Check a definition, a list of nodes, or some of a definition's fields."""
    part = {"nodes": data} if isinstance(data, list) else data
    definition = {"slug": "fragment", "nodes": _ANY_NODES} | part
    # The pages call Python steps that are the reader's own.
    with mock.patch.dict(steps.registered, clear=True):
        check_definition(definition)
    _definition_schema().validate(definition)


def check_yaml(code):
    if modeline := re.fullmatch(r"# yaml-language-server: \$schema=\S*?([^/]+)\n", code):
        assert (ROOT / "docs" / modeline[1]).exists()
    else:
        check_workflow(load_document(code).data)


def check_json(code):
    """Most JSON blocks are answers or parts of a body, of which only the syntax is checked."""
    data = json.loads(f"{{{code}}}" if code.startswith('"') else code)
    if isinstance(data, dict) and "nodes" in data:
        check_workflow(data)
    if isinstance(data, dict) and {"kind", "settings"} <= data.keys():
        _check_connection(data)


def _check_connection(body):
    kind, settings = connection_kinds()[body["kind"]], body.get("settings", {})
    try:
        kind.model_validate(settings)
    except ValidationError as error:
        for each in error.errors():
            is_placeholder = isinstance(each["input"], str) and _PLACEHOLDER.search(each["input"])
            if each["type"] == "extra_forbidden" or not is_placeholder:
                raise


def check_call(call):
    """Check a curl call against the OpenAPI document. Links and webhook URLs aren't in it."""
    found = re.match(r"(?:\$API|\S*/api/v1)(/.*)", call.url)
    is_json = call.headers.get("Content-Type") == "application/json"
    body = json.loads(call.body) if is_json and not call.body.startswith(("@", "$")) else None
    if not found or found[1] == "/openapi.json":
        return
    url = urlsplit(found[1])
    path, operation = _operation(call.method, url.path)
    assert call.headers.get("Authorization", "").startswith("Bearer "), "It sends no key."
    known = {each["name"] for each in operation.get("parameters", [])}
    given = {*parse_qs(url.query), *call.headers} - {"Authorization", "Content-Type", "Accept"}
    assert given <= known, f"{call.method} {path} doesn't take {given - known}."
    content = operation.get("requestBody", {}).get("content", {})
    if call.body is None:
        assert not operation.get("requestBody", {}).get("required"), "It needs a body."
    elif "application/octet-stream" not in content:
        assert call.headers.get("Content-Type") in content, f"It takes only {list(content)}."
    if body is not None:
        schema = content["application/json"]["schema"] | {"components": _openapi()["components"]}
        Draft202012Validator(schema).validate(body)
        if path == "/connections/{name}":
            _check_connection(body)
        if path == "/workflows/{slug}":
            check_workflow(body)


def _operation(method, path):
    for template, operations in _openapi()["paths"].items():
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path) and (
            operation := operations.get(method.lower())
        ):
            return template, operation
    raise AssertionError(f"The API has no {method} {path}.")
