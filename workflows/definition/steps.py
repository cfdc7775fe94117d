"""The functions that PYTHON nodes may call, and what those functions see and raise."""

import inspect
import re
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypeVar, overload

from workflows.definition.arguments import Arguments, signature_of
from workflows.definition.error_messages import quoted, suggestion
from workflows.errors import InvalidError

Mode: TypeAlias = Literal["live", "test"]
Function = TypeVar("Function", bound=Callable[..., Any])

EVERY_WORKSPACE = "*"

_Parameter = inspect.Parameter
_BY_NAME = (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY)
_VARIADIC = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class StepContext:
    """The first argument of every Python step."""

    idempotency_key: str
    """The same on every attempt and after a retry of the Job, but different for each loop item."""
    attempt: int
    """The number of this attempt, from 1."""
    job_id: str
    mode: str
    """The Job's mode: `"live"` or `"test"`."""
    workspace: str
    """The slug of the Job's workspace."""
    session: str
    node_id: str
    index: tuple[int, ...]
    """The item's position in each loop around the step, from 0."""
    _ends: float = field(repr=False)

    @property
    def seconds_left(self) -> float:
        """The time until the step's `timeout`, when it is stopped."""
        return max(0.0, self._ends - time.monotonic())


class PermanentError(Exception):
    """Raise it in a step to fail with your own error code. The step is never retried.

    The code is one word of up to 64 characters, such as `card_declined`.
    """

    def __init__(self, code: str, message: str) -> None:
        # The code is stored as plain text, so it mustn't be a sentence that holds run data.
        if not re.fullmatch(r"[\w.-]{1,64}", code, re.ASCII):
            raise ValueError('An error code is one word of up to 64 characters: "card_declined".')
        super().__init__(code, message)
        self.code, self.message = code, str(message)


class RetryableError(Exception):
    """Raise it in a step that certainly did not act. The step is retried even without `retry`.

    `after` is the least number of seconds until the next attempt.
    """

    def __init__(self, message: str, *, after: float = 0) -> None:
        super().__init__(message)
        self.message, self.after = str(message), float(after)


@dataclass(frozen=True)
class Step:
    name: str
    function: Callable[..., Any]
    signature: inspect.Signature
    workspaces: frozenset[str]
    modes: frozenset[str]
    # The module whose import registered it, if any. A step process imports that too.
    module: str = ""

    @cached_property
    def arguments(self) -> Arguments:
        """The argument converters. Built at first use, when all annotations can be resolved."""
        return Arguments(self.function, self.signature)

    def serves(self, workspace: str) -> bool:
        return not self.workspaces.isdisjoint((workspace, EVERY_WORKSPACE))

    def required_arguments(self) -> list[str]:
        _, *parameters = self.signature.parameters.values()
        named = (each for each in parameters if each.kind in _BY_NAME)
        return [each.name for each in named if each.default is _Parameter.empty]

    def argument_errors(self, given: Collection[str]) -> Iterator[str]:
        context, *parameters = self.signature.parameters.values()
        named = {each.name: each for each in parameters if each.kind in _BY_NAME}
        takes_any = any(each.kind is _Parameter.VAR_KEYWORD for each in parameters)
        for name in given:
            clashes = name == context.name and context.kind in _BY_NAME
            if name not in named and (clashes or not takes_any):
                hint = suggestion(name, named)
                yield f"Step {quoted(self.name)} takes no argument {quoted(name)}.{hint}"
        for name in self.required_arguments():
            if name not in given:
                yield f"Step {quoted(self.name)} needs the argument {quoted(name)}."


registered: dict[str, Step] = {}


@overload
def step(function: Function, /) -> Function: ...
@overload
def step(
    *,
    name: str | None = None,
    workspaces: str | Collection[str] = "default",
    modes: Mode | Collection[Mode] = "live",
) -> Callable[[Function], Function]: ...
def step(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    workspaces: str | Collection[str] = "default",
    modes: Mode | Collection[Mode] = "live",
) -> Callable[..., Any]:
    """Register a function for PYTHON nodes to call, as `function(ctx, **args)`.

    Write `@ezflow.step` or `@ezflow.step(…)`. The function is left as it is, and may be `async`.

    Args:
        name: What definitions call the step. The default is the function's name. A name can be
            registered only once.
        workspaces: The slugs of the workspaces that may call it, or `"*"` for all.
        modes: The modes whose Jobs may call it. Add `"test"` only if the step is harmless or looks
            at `ctx.mode`.
    """
    if not as_set(modes) or not as_set(modes) <= {"live", "test"}:
        raise ValueError(f'A step\'s modes are "live", "test" or both, not {modes!r}.')

    def register(function: Function) -> Function:
        if not callable(function):
            raise TypeError(f"To name a step, write @ezflow.step(name={function!r}).")
        called, signature = name or function.__name__, signature_of(function)
        _refuse_uncallable(called, signature)
        if (first := registered.get(called)) and not is_reloaded(first.function, function):
            raise ValueError(
                f"The step {called!r} is registered twice: by {origin_of(first.function)} and by "
                f"{origin_of(function)}. Give one of them another name=."
            )
        serves = as_set(workspaces), as_set(modes)
        registered[called] = Step(called, function, signature, *serves, module_being_imported())
        return function

    return register if function is None else register(function)


def find_step(name: str, workspace: str | None) -> Step:
    """Find a step among those that serve the workspace, or among all if it is None."""
    # One that serves no workspace is a notification's handler.
    callable_steps = {name: step for name, step in registered.items() if step.workspaces}
    known = {n: s for n, s in callable_steps.items() if workspace is None or s.serves(workspace)}
    if name in known:
        return known[name]
    where = f" for workspace {quoted(workspace)}" if workspace else ""
    hint = suggestion(name, known) or (
        " Register it with @ezflow.step, in an app's steps.py or in EZFLOW_STEP_MODULES."
    )
    raise InvalidError("step_not_found", f"There is no step {quoted(name)}{where}.{hint}")


def as_set(names: str | Collection[str]) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names)


def module_being_imported() -> str:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    name = frame.f_globals.get("__name__", "") if frame else ""
    return "" if name == "__main__" else name


def _refuse_uncallable(name: str, signature: inspect.Signature) -> None:
    kinds = [parameter.kind for parameter in signature.parameters.values()]
    if not kinds or kinds[0] in (_Parameter.KEYWORD_ONLY, _Parameter.VAR_KEYWORD):
        raise TypeError(f"The step {name!r} must take the context first: def {name}(ctx, ...).")
    if any(kind not in (*_BY_NAME, *_VARIADIC) for kind in kinds[1:]):
        raise TypeError(f"The step {name!r} gets its arguments by name, so none may precede `/`.")


def origin_of(function: Callable[..., Any]) -> str:
    return f"{function.__module__}.{getattr(function, '__qualname__', type(function).__name__)}"


def is_reloaded(old: Callable[..., Any], new: Callable[..., Any]) -> bool:
    """Tell whether `new` is `old` from a module imported again, as after a failed import."""
    codes = [getattr(inspect.unwrap(each), "__code__", None) for each in (old, new)]
    return origin_of(old) == origin_of(new) and codes[0] is not codes[1] and codes[0] == codes[1]


PYTHON = "python"
