"""Compiles what stands inside `{{ }}` and tags into functions of a scope.

python-liquid's grammar has no filters in conditions and no comparisons in outputs, and reads
`not a and b` as `not (a and b)`. Here, from tightest to loosest: filters, comparisons, `not`,
then `and` or `or`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from workflows.definition.templates.arithmetic import from_decimal, to_decimal
from workflows.definition.templates.comparisons import COMPARISONS, is_blank, is_empty
from workflows.definition.templates.escaping import marked
from workflows.definition.templates.filters import FILTERS
from workflows.definition.templates.paths import Default, Path
from workflows.definition.templates.runtime import (
    Expression,
    TemplateError,
    as_boolean,
    excerpt,
    suggestion,
)

_MAX_NESTING = 20
_MAX_FILTERS = 50

_TOKEN = re.compile(
    r"""(?P<text>"[^"]*"|'[^']*')
      | (?P<number>(?<!\.)-?[0-9]++(?:\.[0-9]++)?+(?![\w-]))
      | (?P<name>\w[\w-]*)
      | (?P<symbol>\.\.|[=!<>]=|<>|&&|\|\||\S)""",
    re.VERBOSE,
)
_CONSTANTS = {"true": True, "false": False, "nil": None, "null": None}
_EMPTINESS = {"empty": is_empty, "blank": is_blank}
_RESERVED = {"and", "or", "not", "contains", *_CONSTANTS, *_EMPTINESS}
_ADVICE = {
    "..": "Ranges are not allowed: loop over a list.",
    "=": "Compare with `==`.",
    "&&": "Write `and`.",
    "||": "Write `or`, or `| default: …`.",
    "!": "Write `not`.",
    "in": "Write `list contains value`.",
    "+": "Write `| plus: …`.",
    "-": "Write `| minus: …`.",
    "*": "Write `| times: …`.",
    "/": "Write `| divided_by: …`.",
    "{": "Names need no braces here.",
    **dict.fromkeys("\"'", "The quote is never closed."),
    **dict.fromkeys("“”‘’", "Use straight quotes."),  # noqa: RUF001
}


@dataclass
class Compilation:
    """What the expressions of one template share while it is compiled."""

    # Whether the author's text must be told from data, for escaping.
    traces: bool = False
    bound: set[str] = field(default_factory=set)
    references: set[tuple[str, ...]] = field(default_factory=set)
    words: int = 0

    def authored(self, text: str) -> str:
        return marked(text, "author") if self.traces else text


class ExpressionParser:
    def __init__(self, source: str, compilation: Compilation) -> None:
        self._source = source
        self._compilation = compilation
        self._tokens = list(_TOKEN.finditer(source))
        self._index = 0
        self._depth = 0
        compilation.words += len(self._tokens)

    def _peek(self) -> str:
        return self._tokens[self._index].group() if self._index < len(self._tokens) else ""

    def _kind(self) -> str | None:
        return self._tokens[self._index].lastgroup if self._peek() else None

    def _take(self) -> str:
        self._index += 1
        return self._tokens[self._index - 1].group()

    def accept(self, *words: str) -> str:
        return self._take() if self._peek() in words else ""

    def expect(self, word: str) -> None:
        if not self.accept(word):
            raise self._unexpected(f"`{word}`")

    def end(self) -> None:
        if self._peek():
            raise self._unexpected("the end")

    def name(self) -> str:
        if self._kind() != "name" or self._peek() in _RESERVED:
            raise self._unexpected("a name")
        return self._take()

    def _unexpected(self, wanted: str) -> TemplateError:
        word = self._peek()
        found = excerpt(word) if word else "nothing"
        return TemplateError(
            f"Expected {wanted}, but found {found}. {_ADVICE.get(word, '')}".strip()
        )

    def whole(self) -> Expression:
        expression = self._logic()
        self.end()
        return expression

    def _logic(self) -> Expression:
        operands = [self._negation()]
        word = self._peek()
        while word in ("and", "or") and self.accept(word):
            operands.append(self._negation())
        if self._peek() in ("and", "or"):
            raise TemplateError("A mix of `and` and `or` needs parentheses: `(a and b) or c`.")
        if len(operands) == 1:
            return operands[0]
        combine = all if word == "and" else any
        return lambda scope: combine(as_boolean(each(scope), f"`{word}`") for each in operands)

    def _negation(self) -> Expression:
        if not self.accept("not"):
            return self._comparison()
        operand = self._nested(self._negation)
        return lambda scope: not as_boolean(operand(scope), "`not`")

    def _comparison(self) -> Expression:
        left = self.filtered()
        symbol = self.accept(*COMPARISONS)
        if not symbol:
            return left
        if symbol in ("==", "!=", "<>") and (word := self.accept(*_EMPTINESS)):
            test, wanted = _EMPTINESS[word], symbol == "=="
            return lambda scope: test(left(scope), scope) == wanted
        compare, right = COMPARISONS[symbol], self.filtered()
        return lambda scope: compare(left(scope), right(scope), scope)

    def filtered(self) -> Expression:
        expression = self.value()
        for _ in range(_MAX_FILTERS + 1):
            if not self.accept("|"):
                return expression
            name = self.name()
            arguments = [self.value()] if self.accept(":") else []
            while arguments and self.accept(","):
                arguments.append(self.value())
            expression = _filter_call(name, [expression, *arguments])
        raise TemplateError(f"More than {_MAX_FILTERS} filters are chained.")

    def value(self) -> Expression:
        if self.accept("("):
            inner = self._nested(self._logic)
            self.expect(")")
            return inner
        if self._kind() in ("text", "number") or self._peek() in _CONSTANTS:
            constant = self._literal()
            return lambda scope: constant
        if self._kind() != "name":
            raise self._unexpected("a value")
        return self._path()

    def _literal(self) -> Any:
        kind, word = self._kind(), self._take()
        if kind == "text":
            return self._compilation.authored(word[1:-1])
        return from_decimal(to_decimal(word)) if kind == "number" else _CONSTANTS[word]

    def _path(self) -> Path:
        start = self._tokens[self._index].start()
        root = self.name()
        segments: list[str | int | Expression] = []
        while opener := self.accept(".", "["):
            segments.append(self._key() if opener == "." else self._subscript())
        if root not in self._compilation.bound:
            self._compilation.references.add(_static_start(root, segments))
        return Path(self._source[start : self._tokens[self._index - 1].end()], root, (*segments,))

    def _key(self) -> str:
        if self._kind() != "name":
            raise self._unexpected("a name after the dot")
        return self._take()

    def _subscript(self) -> str | int | Expression:
        segment: str | int | Expression
        if self._kind() == "text":
            segment = self._take()[1:-1]
        elif self._kind() == "number" and "." not in self._peek():
            segment = int(self._literal())
        else:
            segment = self._nested(self.filtered)
        self.expect("]")
        return segment

    def _nested(self, parse: Callable[[], Expression]) -> Expression:
        self._depth += 1
        if self._depth > _MAX_NESTING:
            raise TemplateError(f"The expression is nested more than {_MAX_NESTING} levels deep.")
        expression = parse()
        self._depth -= 1
        return expression


def _static_start(root: str, segments: list[str | int | Expression]) -> tuple[str, ...]:
    names = [root]
    for segment in segments:
        if not isinstance(segment, str):
            break
        names.append(segment)
    return tuple(names)


def _filter_call(name: str, operands: list[Expression]) -> Expression:
    given = len(operands) - 1
    if name == "default":
        _check_arguments(name, given, 1, 1)
        return Default(*operands)
    if name not in FILTERS:
        nearest = suggestion(name, [*FILTERS, "default"])
        raise TemplateError(f"There is no filter {excerpt(name)}.{nearest}")
    chosen = FILTERS[name]
    most = len(chosen.readers) - 1
    _check_arguments(name, given, most - chosen.optional, most)
    return lambda scope: chosen.apply(name, [operand(scope) for operand in operands], scope)


def _check_arguments(name: str, given: int, least: int, most: int) -> None:
    if not least <= given <= most:
        count = str(most) if least == most else f"{least} to {most}"
        noun = "argument" if count == "1" else "arguments"
        raise TemplateError(f"`{name}` takes {count} {noun}, but got {given}.")
