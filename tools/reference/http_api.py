"""http-api.md, from the OpenAPI document."""

from collections.abc import Iterator
from itertools import groupby

from tools.reference.error_codes import codes_by_status
from tools.reference.markdown import Parts, code_list, sentence, table
from workflows.api.api_docs import generate_document
from workflows.definition.values import Json
from workflows.workspaces.scopes import Scope

# Every list takes these.
_PAGING = ("cursor", "limit")


def parts() -> Parts:
    scopes = [(f"`{scope}`", sentence(scope.label.partition(": ")[2])) for scope in Scope]
    codes = [(str(status), code_list(sorted(each))) for status, each in codes_by_status().items()]
    return {
        "scopes": [table(("Scope", "Allows"), scopes)],
        "calls": _calls(),
        "codes": [table(("Status", "Codes"), sorted(codes))],
    }


def _calls() -> Iterator[str]:
    paths = generate_document()["paths"]
    for resource, group in groupby(sorted(paths), key=_resource):
        yield f"## {resource.capitalize()}"
        rows = [_row(method, path, call) for path in group for method, call in paths[path].items()]
        yield table(("Call", "Scope", "Does"), rows)


def _resource(path: str) -> str:
    return path.split("/")[1].partition(".")[0]


def _row(method: str, path: str, call: Json) -> tuple[str, str, str]:
    details, _, scopes = call["description"].rpartition("Scope: ")
    text = f"{sentence(call['summary'])} {details}"
    for place in ("query", "header"):
        names = [each["name"] for each in call.get("parameters", ()) if each["in"] == place]
        if shown := code_list(name for name in names if name not in _PAGING):
            text += f" {place.capitalize()}: {shown}."
    return f"`{method.upper()} {path}`", scopes.removesuffix("."), text
