"""Compiled templates and conditions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from workflows.definition.templates.escaping import Escape, escaped, parts_of, whole_url
from workflows.definition.templates.expressions import Compilation, ExpressionParser
from workflows.definition.templates.runtime import (
    Expression,
    Scope,
    TemplateError,
    as_boolean,
    as_json,
    as_text,
)
from workflows.definition.templates.scanner import OPENER, Piece, scan
from workflows.definition.templates.statements import Output
from workflows.definition.templates.tags import TagParser, located
from workflows.definition.values import Json

MAX_SOURCE = 256 * 1024


@dataclass(frozen=True)
class Template:
    source: str
    # Each global path that it reads, as far as that is spelled out in names.
    references: frozenset[tuple[str, ...]]
    _evaluate: Expression = field(repr=False, compare=False)

    def render(self, variables: Mapping[str, Any]) -> Json:
        try:
            return self._evaluate(Scope(variables))
        except RecursionError:
            raise TemplateError("The template is nested too deeply.") from None
        except UnicodeEncodeError:
            raise TemplateError("A value is not valid Unicode text.") from None


def is_template(text: str) -> bool:
    return OPENER.search(text) is not None


def compile_template(source: str, escape: Escape = "none") -> Template:
    _check_length(source)
    compilation = Compilation(traces=escape != "none")
    pieces = list(scan(source))
    lone = _lone_output(pieces)
    if lone and escape in ("none", "url"):
        evaluate = _typed(lone, compilation, escape)
    else:
        evaluate = _text(pieces, compilation, escape)
    return Template(source, frozenset(compilation.references), evaluate)


def compile_condition(source: str) -> Template:
    _check_length(source)
    is_wrapped = OPENER.match(source.lstrip())
    piece = _lone_output(list(scan(source))) if is_wrapped else Piece("output", source, source)
    if piece is None:
        raise TemplateError(
            "A condition is one expression, bare or in one pair of braces: "
            "`input.amount > 500` or `{{ input.amount > 500 }}`."
        )
    compilation = Compilation()
    value = _expression(piece, compilation)
    evaluate = located(piece, lambda scope: as_boolean(value(scope), "A condition"))
    return Template(source, frozenset(compilation.references), evaluate)


def _check_length(source: str) -> None:
    if len(source) > MAX_SOURCE:
        raise TemplateError(
            f"The template is {len(source):,} characters; the limit is {MAX_SOURCE:,}."
        )


def _lone_output(pieces: list[Piece]) -> Piece | None:
    visible = [piece for piece in pieces if piece.kind != "text" or piece.content.strip()]
    return visible[0] if len(visible) == 1 and visible[0].kind == "output" else None


def _expression(piece: Piece, compilation: Compilation) -> Expression:
    return located(piece, ExpressionParser.whole)(ExpressionParser(piece.content, compilation))


def _typed(piece: Piece, compilation: Compilation, escape: Escape) -> Expression:
    value = _expression(piece, compilation)
    if escape == "url":
        return located(piece, lambda scope: whole_url(as_text(value(scope), scope)))
    return located(piece, lambda scope: as_json(value(scope), scope))


def _text(pieces: list[Piece], compilation: Compilation, escape: Escape) -> Expression:
    body = TagParser(pieces, compilation).template()

    def render(scope: Scope) -> str:
        output = Output()
        body(scope, output)
        text = output.text()
        return str(text) if escape == "none" else escaped(parts_of(text), escape)

    return render
