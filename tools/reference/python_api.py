"""python-api.md, from the source of the public names.

It reads source rather than objects, since `inspect` prints annotations differently in each Python.
"""

import ast
import inspect
import re
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from itertools import zip_longest
from types import ModuleType
from typing import Any, Literal, get_args, get_origin

import ezflow
from ezflow import results
from ezflow.admin import ApprovalsMixin
from ezflow.testing.actions import Actions
from ezflow.testing.chats import SlackMessage, WhatsAppMessage
from ezflow.testing.flows import Flows
from ezflow.testing.http_stubs import Request
from ezflow.testing.mail import Mail
from ezflow.testing.runs import Run
from ezflow.testing.setup import Setup
from tools.reference.markdown import Parts, code_list, one_line, table

# Reached only through the attributes of other results.
_INNER_RESULTS = (
    results.Detail,
    results.JobError,
    results.JobResponse,
    results.Option,
    results.Vote,
)
_FIXTURE = {"Setting up": Setup, "Acting": Actions, "Reading": Flows}
_FIXTURE_RESULTS = (Run, Mail, SlackMessage, WhatsAppMessage, Request)
# Only EzFlow itself calls these.
_INTERNAL = (
    "ApprovalsMixin.render_change_form",
    "File.stored",
    "Results.__init__",
    "EzFlowError.__init__",
)


def parts() -> Parts:
    public = [getattr(ezflow, name) for name in ezflow.__all__]
    classes = [*filter(inspect.isclass, public), *_INNER_RESULTS]
    classes.sort(key=lambda each: each.__name__)
    errors = [each for each in classes if issubclass(each, Exception)]
    constants = [row for row in _members(_parse(ezflow)) if row[0] in ezflow.__all__]
    return {
        "functions": map(_function, filter(inspect.isfunction, public)),
        "objects": [_class(each) for each in classes if each not in errors],
        "errors": map(_class, errors),
        "constants": [table(("Name", "Meaning"), [(f"`ezflow.{n}`", d) for n, _, d in constants])],
        "admin": [_class(ApprovalsMixin, "ezflow.admin.ApprovalsMixin")],
        "fixture": [
            *(_class(each, title, constructed=False) for title, each in _FIXTURE.items()),
            *(_class(each, constructed=False) for each in _FIXTURE_RESULTS),
        ],
    }


@cache
def _parse(module: ModuleType) -> ast.Module:
    return ast.parse(inspect.getsource(module))


def _definition(value: Any) -> Any:
    """Find a function's or a class's source. Of overloads, the last is the real one."""
    body = _parse(inspect.getmodule(value)).body
    return [node for node in body if getattr(node, "name", "") == value.__name__][-1]


def _docstring(node: ast.FunctionDef | ast.ClassDef) -> str:
    if text := ast.get_docstring(node):
        return text
    raise SystemExit(f"Give the public name {node.name} a docstring.")


def _source(node: ast.AST) -> str:
    return ast.unparse(node).replace("'", '"')


def _function(function: Any) -> str:
    node = _definition(function)
    text, _, described = _docstring(node).partition("\n\nArgs:\n")
    # An argument's further lines are indented more.
    meanings = re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", described, re.MULTILINE)
    if unknown := dict(meanings).keys() - inspect.signature(function).parameters.keys():
        raise SystemExit(f"The docstring of {node.name} describes no argument of it: {unknown}.")
    blocks = [
        f"### ezflow.{node.name}",
        f"```python\n{_signature(node)}\n```",
        one_line(text),
        table(("Argument", "Meaning"), [(f"`{name}`", meaning) for name, meaning in meanings]),
    ]
    return "\n\n".join(filter(None, blocks))


def _signature(node: ast.FunctionDef) -> str:
    # Commas inside an annotation's brackets separate no parameters.
    parameters = re.split(r", (?![^\[]*\])", _source(node.args))
    listed = "".join(
        "    " + re.sub(r"(?<=\S)=", " = ", each, count=1) + ",\n" for each in parameters
    )
    return f"def {node.name}(\n{listed}) -> {_source(node.returns)}: ..."


def _class(cls: type, title: str = "", constructed: bool = True) -> str:
    node, name = _definition(cls), cls.__name__
    rows = [
        (f"`{form}`", meaning or _choices(cls, form))
        for member, form, meaning in _members(node)
        if f"{name}.{member}" not in _INTERNAL and (constructed or member != "__init__")
    ]
    blocks = [
        "### " + (title or (f"ezflow.{name}" if name in ezflow.__all__ else name)),
        one_line(_docstring(node)),
        table(("Member", "Meaning"), rows),
    ]
    return "\n\n".join(filter(None, blocks))


def _choices(cls: type, attribute: str) -> str:
    """List the values of an attribute whose type is a named `Literal`, such as `JobStatus`."""
    named = getattr(inspect.getmodule(cls), attribute.partition(": ")[2], None)
    return f"One of {code_list(get_args(named))}." if get_origin(named) is Literal else ""


def _members(owner: Any) -> Iterator[tuple[str, str, str]]:
    """List each public attribute and method: its name, how it is written, and its docstring."""
    for node, following in zip_longest(owner.body, owner.body[1:]):
        match node:
            case ast.FunctionDef(name="__init__"):
                yield "__init__", f"{owner.name}({_parameters(node)})", "The constructor."
            case ast.FunctionDef(name=name) if name[0] != "_":
                is_property = "property" in map(ast.unparse, node.decorator_list)
                yield (
                    name,
                    name if is_property else f"{name}({_parameters(node)})",
                    _docstring(node),
                )
            case ast.AnnAssign(target=ast.Name(id=name)) if name[0] != "_":
                yield name, f"{name}: {_source(node.annotation)}", _text_of(following)
            case ast.Assign(targets=[ast.Name(id=name)]) if _text_of(following):
                yield name, _source(node), _text_of(following)


def _text_of(node: ast.stmt | None) -> str:
    """Return the text of an attribute's docstring, or "" for any other statement."""
    match node:
        case ast.Expr(value=ast.Constant(value=str(text))):
            return text
    return ""


def _parameters(method: ast.FunctionDef) -> str:
    """Write a method's parameters without `self` and without annotations."""
    parameters = deepcopy(method.args)
    del parameters.args[0]
    for each in ast.walk(parameters):
        if isinstance(each, ast.arg):
            each.annotation = None
    return _source(parameters)
