"""Compiled templates and conditions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from io import StringIO
from itertools import takewhile
from typing import Any, TextIO

from liquid import BoundTemplate
from liquid.builtin.content import ContentNode
from liquid.builtin.output import OutputNode
from liquid.exceptions import LiquidInterrupt

from workflows.definition.templates.escaping import (
    Escape,
    concatenate,
    escaped,
    parts_of,
    whole_url,
)
from workflows.definition.templates.expressions import as_boolean
from workflows.definition.templates.parsing import parse
from workflows.definition.templates.runtime import (
    Scope,
    TemplateError,
    as_json,
    as_text,
    check_size,
)
from workflows.definition.templates.tags import Converted
from workflows.definition.values import Json


@dataclass(frozen=True)
class Template:
    source: str
    # Each global path that it reads, as far as that is spelled out in names.
    references: frozenset[tuple[str, ...]]
    _evaluate: Callable[[Mapping[str, Any]], Json] = field(repr=False, compare=False)

    def render(self, variables: Mapping[str, Any]) -> Json:
        try:
            return self._evaluate(variables)
        except RecursionError:
            raise TemplateError("The template is nested too deeply.") from None
        except UnicodeEncodeError:
            raise TemplateError("A value is not valid Unicode text.") from None
        except LiquidInterrupt as stray:
            raise TemplateError(f"`{stray}` is outside any `for`.") from None


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def compile_template(source: str, escape: Escape = "none") -> Template:
    parsed, references = _analysed(source)
    lone = _lone_output(parsed)
    if lone is None or escape in ("html", "slack"):
        return Template(source, references, lambda values: _text(parsed, values, escape))
    lone.convert = _as_url if escape == "url" else as_json
    return Template(source, references, lambda values: lone.evaluate(Scope(parsed, values)))


def compile_condition(source: str) -> Template:
    is_wrapped = source.lstrip().startswith(("{{", "{%"))
    parsed, references = _analysed(source if is_wrapped else f"{{{{ {source.strip()} }}}}")
    lone = _lone_output(parsed)
    if lone is None:
        raise TemplateError(
            "A condition is one expression, bare or in one pair of braces: "
            "`input.amount > 500` or `{{ input.amount > 500 }}`."
        )
    lone.convert = as_boolean
    return Template(source, references, lambda values: lone.evaluate(Scope(parsed, values)))


def _analysed(source: str) -> tuple[BoundTemplate, frozenset[tuple[str, ...]]]:
    try:
        parsed = parse(source)
        found = parsed.analyze().globals.values()
    except RecursionError:
        raise TemplateError("The template is nested too deeply.") from None
    references = frozenset(
        tuple(map(str, takewhile(lambda key: isinstance(key, str), use.segments)))
        for uses in found
        for use in uses
    )
    if () in references:
        raise TemplateError("A path starts with a name, such as `input`.")
    return parsed, references


def _as_url(value: Any, scope: Scope) -> str:
    return whole_url(as_text(value, scope))


def _lone_output(parsed: BoundTemplate) -> Converted | None:
    match [node for node in parsed.nodes if not (isinstance(node, ContentNode) and node.blank)]:
        case [OutputNode(expression=Converted() as lone)]:
            return lone
    return None


class _Pieces(StringIO):
    """Keeps what is written whole, so that the author's text stays apart from data."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._size = 0

    def write(self, text: str) -> int:
        self._texts.append(text)
        self._size += len(text)
        check_size(self._size)
        return len(text)

    def getvalue(self) -> str:
        return concatenate(self._texts)


class _TextScope(Scope):
    def get_buffer(self, buf: TextIO | None = None) -> StringIO:
        return _Pieces()


def _text(parsed: BoundTemplate, variables: Mapping[str, Any], escape: Escape) -> str:
    scope, output = _TextScope(parsed, variables), _Pieces()
    for node in parsed.nodes:
        node.render(scope, output)
    text = output.getvalue()
    return str(text) if escape == "none" else escaped(parts_of(text), escape)
