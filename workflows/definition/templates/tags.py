"""Compiles a template's pieces into statements. These are all the tags there are."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from workflows.definition.templates.comparisons import COMPARISONS
from workflows.definition.templates.expressions import Compilation, ExpressionParser
from workflows.definition.templates.filters import whole_number
from workflows.definition.templates.runtime import (
    Expression,
    Scope,
    TemplateError,
    as_text,
    excerpt,
    suggestion,
)
from workflows.definition.templates.scanner import Piece
from workflows.definition.templates.statements import (
    Block,
    Capture,
    Choice,
    Loop,
    Statement,
    loop_items,
)

_MAX_NESTING = 20
_INNER_TAGS = (
    *("elsif", "else", "when"),
    *("endif", "endunless", "endcase", "endfor", "endcapture", "endraw", "endcomment"),
)
T = TypeVar("T")


def located(piece: Piece, function: Callable[[Any], T]) -> Callable[[Any], T]:
    """`function`, with the piece quoted in its faults."""

    def call(argument: Any) -> T:
        try:
            return function(argument)
        except TemplateError as error:
            raise TemplateError(f"In {excerpt(piece.source)}: {error.message}") from None

    return call


def _name_of(tag: Piece) -> str:
    return re.split(r"[\s(]", tag.content, maxsplit=1)[0]


class TagParser:
    def __init__(self, pieces: Iterable[Piece], compilation: Compilation) -> None:
        self._pieces = iter(pieces)
        self._compilation = compilation
        self._depth = 0
        self._loops = 0
        self._tags: dict[str, Callable[[Piece], Statement]] = {
            "if": self._if,
            "unless": self._if,
            "case": self._case,
            "for": self._for,
            "break": self._jump,
            "continue": self._jump,
            "assign": self._assign,
            "capture": self._capture,
        }

    def template(self) -> Block:
        return Block([self._statement(piece) for piece in self._pieces])

    def _block(self, opener: Piece, *inner: str) -> tuple[Block, Piece]:
        """Up to the opener's end tag or one of the `inner` tags, which is returned too."""
        self._depth += 1
        if self._depth > _MAX_NESTING:
            raise TemplateError(f"Tags are nested more than {_MAX_NESTING} levels deep.")
        end = f"end{_name_of(opener)}"
        statements: list[Statement] = []
        for piece in self._pieces:
            if piece.kind == "tag" and _name_of(piece) in (end, *inner):
                self._depth -= 1
                if _name_of(piece) in (end, "else"):
                    self._read(piece, ExpressionParser.end)
                return Block(statements), piece
            statements.append(self._statement(piece))
        raise TemplateError(f"{excerpt(opener.source)} is not closed with `{{% {end} %}}`.")

    def _otherwise(self, opener: Piece, last: Piece) -> Block:
        return self._block(opener)[0] if _name_of(last) == "else" else Block()

    def _read(self, piece: Piece, parse: Callable[[ExpressionParser], T]) -> T:
        source = piece.content.removeprefix(_name_of(piece) if piece.kind == "tag" else "")
        return located(piece, parse)(ExpressionParser(source, self._compilation))

    def _statement(self, piece: Piece) -> Statement:
        self._compilation.words += 2
        if piece.kind == "text":
            text = self._compilation.authored(piece.content)
            return lambda scope, output: output.write(text, scope)
        if piece.kind == "output":
            value = self._read(piece, ExpressionParser.whole)
            show = located(piece, lambda scope: as_text(value(scope), scope))
            return lambda scope, output: output.write(show(scope), scope)
        name = _name_of(piece)
        if name in _INNER_TAGS:
            raise TemplateError(f"{excerpt(piece.source)} doesn't belong to the tag that is open.")
        if name not in self._tags:
            nearest = suggestion(name, [*self._tags, *_INNER_TAGS, "raw", "comment"])
            raise TemplateError(f"There is no tag {excerpt(name)}.{nearest}")
        return self._tags[name](piece)

    def _if(self, opener: Piece) -> Statement:
        branches: list[tuple[Expression, Block]] = []
        tag = opener
        while not branches or _name_of(tag) == "elsif":
            test = self._test(tag)
            block, tag = self._block(opener, "elsif", "else")
            branches.append((test, block))
        return Choice(branches, self._otherwise(opener, tag))

    def _test(self, tag: Piece) -> Expression:
        value = located(tag, self._read(tag, ExpressionParser.whole))
        negated = _name_of(tag) == "unless"
        return lambda scope: ((result := value(scope)) is None or result is False) == negated

    def _case(self, opener: Piece) -> Statement:
        words_before = self._compilation.words
        subject = self._read(opener, ExpressionParser.whole)
        cost = self._compilation.words - words_before
        branches: list[tuple[Expression, Block]] = []
        _, tag = self._block(opener, "when", "else")
        while _name_of(tag) == "when":
            test = _is_any_of(subject, cost, self._read(tag, _alternatives))
            block, following = self._block(opener, "when", "else")
            branches.append((located(tag, test), block))
            tag = following
        return Choice(branches, self._otherwise(opener, tag))

    def _for(self, opener: Piece) -> Statement:
        name, items = self._read(opener, _loop_header)
        compilation = self._compilation
        own_names = {name, "forloop"} - compilation.bound
        words_before = compilation.words
        compilation.bound |= own_names
        self._loops += 1
        body, tag = self._block(opener, "else")
        self._loops -= 1
        compilation.bound -= own_names
        cost = compilation.words - words_before
        return Loop(name, located(opener, items), body, cost, self._otherwise(opener, tag))

    def _jump(self, tag: Piece) -> Statement:
        self._read(tag, ExpressionParser.end)
        if not self._loops:
            raise TemplateError(f"{excerpt(tag.source)} is outside any `for`.")
        return lambda scope, output: tag.content

    def _assign(self, tag: Piece) -> Statement:
        name, expression = self._read(tag, _assignment)
        value = located(tag, expression)
        self._compilation.bound.add(name)
        return lambda scope, output: scope.assign(name, value(scope))

    def _capture(self, opener: Piece) -> Statement:
        name = self._read(opener, _lone_name)
        body, _ = self._block(opener)
        self._compilation.bound.add(name)
        return Capture(name, body)


def _lone_name(parser: ExpressionParser) -> str:
    name = parser.name()
    parser.end()
    return name


def _assignment(parser: ExpressionParser) -> tuple[str, Expression]:
    name = parser.name()
    parser.expect("=")
    return name, parser.whole()


def _alternatives(parser: ExpressionParser) -> list[Expression]:
    values = [parser.value()]
    while parser.accept(",", "or"):
        values.append(parser.value())
    parser.end()
    return values


def _is_any_of(subject: Expression, cost: int, values: list[Expression]) -> Expression:
    def test(scope: Scope) -> bool:
        scope.spend(cost)
        actual = subject(scope)
        return any(COMPARISONS["=="](actual, value(scope), scope) for value in values)

    return test


def _loop_header(parser: ExpressionParser) -> tuple[str, Expression]:
    name = parser.name()
    parser.expect("in")
    source = parser.filtered()
    bounds: dict[str, Expression] = {}
    step = 1
    while option := parser.accept("limit", "offset", "reversed", ","):
        if option == "reversed":
            step = -1
        elif option != ",":
            parser.expect(":")
            bounds[option] = parser.value()
    parser.end()

    def items(scope: Scope) -> Sequence[Any]:
        found = loop_items(source(scope), scope)
        scope.spend(len(found) // 64)
        given = {key: max(whole_number(bound(scope), scope), 0) for key, bound in bounds.items()}
        return found[given.get("offset") :][: given.get("limit")][::step]

    return name, items
