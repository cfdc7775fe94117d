"""What tags do when a template is rendered."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from workflows.definition.templates.escaping import Traced, concatenate
from workflows.definition.templates.runtime import (
    Expression,
    Scope,
    TemplateError,
    check_size,
    kind_of,
)

_ITERATION_COST = 5


class Output:
    def __init__(self) -> None:
        self._texts: list[str] = []
        self._size = 0

    def write(self, text: str, scope: Scope) -> None:
        self._size += len(text)
        check_size(self._size)
        if isinstance(text, Traced):
            scope.spend(len(text.parts))
        self._texts.append(text)

    def text(self) -> str:
        return concatenate(self._texts)


# Returns "break" or "continue" to leave the blocks of the nearest loop.
Statement: TypeAlias = Callable[[Scope, Output], str | None]


@dataclass(frozen=True)
class Block:
    statements: Sequence[Statement] = ()

    def __call__(self, scope: Scope, output: Output) -> str | None:
        for statement in self.statements:
            if jump := statement(scope, output):
                return jump
        return None


@dataclass(frozen=True)
class Choice:
    branches: Sequence[tuple[Expression, Block]]
    otherwise: Block

    def __call__(self, scope: Scope, output: Output) -> str | None:
        for test, block in self.branches:
            if test(scope):
                return block(scope, output)
        return self.otherwise(scope, output)


@dataclass(frozen=True)
class Capture:
    name: str
    body: Block

    def __call__(self, scope: Scope, output: Output) -> str | None:
        captured = Output()
        jump = self.body(scope, captured)
        text = captured.text()
        scope.spend(len(text) // 1024)
        scope.assign(self.name, text)
        return jump


@dataclass(frozen=True)
class Loop:
    name: str
    items: Expression
    body: Block
    # The words in the body: what a round costs, apart from the data that it handles.
    cost: int
    otherwise: Block

    def __call__(self, scope: Scope, output: Output) -> str | None:
        items = self.items(scope)
        if not items:
            return self.otherwise(scope, output)
        names = scope.locals
        outer = {name: names[name] for name in (self.name, "forloop") if name in names}
        for index, item in enumerate(items):
            scope.spend(_ITERATION_COST + self.cost)
            scope.assign(self.name, item)
            names["forloop"] = _forloop(index, len(items), outer.get("forloop"))
            if self.body(scope, output) == "break":
                break
        scope.assign(self.name, None)
        for name in {self.name, "forloop"}:
            del names[name]
        for name, value in outer.items():
            scope.assign(name, value)
        return None


def loop_items(value: Any, scope: Scope) -> Sequence[Any]:
    if isinstance(value, Mapping):
        scope.spend(len(value))
        return list(value.items())
    if not isinstance(value, list | tuple | None):
        raise TemplateError(f"`for` needs a list or an object, but got {kind_of(value)}.")
    return value or ()


def _forloop(index: int, length: int, parent: Any) -> dict[str, Any]:
    return {
        "index": index + 1,
        "index0": index,
        "rindex": length - index,
        "rindex0": length - index - 1,
        "first": index == 0,
        "last": index == length - 1,
        "length": length,
        "parentloop": parent,
    }
