"""The types of notification, and the Python functions that handle them."""

import inspect
import logging
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self, TypeAlias, TypeVar, get_args
from uuid import UUID

from workflows.definition import steps
from workflows.definition.arguments import signature_of
from workflows.definition.error_messages import listed, quoted, suggestion
from workflows.definition.values import Json

logger = logging.getLogger(__name__)

NotificationType: TypeAlias = Literal[
    "job.completed",
    "job.failed",
    "job.cancelled",
    "job.stalled",
    "approval.requested",
    "approval.decided",
]
TYPES: tuple[str, ...] = get_args(NotificationType)

# The kind of the follow-up that a cause commits, and of the effect that delivers it.
NOTIFICATION = "notification"


@dataclass(frozen=True)
class Notification:
    """Something that happened to a Job. For the Job's data, call `ezflow.get_job`."""

    id: UUID
    """The same each time that it is delivered, so that you can drop repeats."""
    type: NotificationType
    at: datetime
    job_id: UUID
    workflow: str
    workspace: str
    mode: str
    node_id: str | None = None
    """The approval's node, or the node at which the Job failed."""
    error_code: str | None = None
    """Set for `job.failed` and `job.stalled`."""
    approval_id: UUID | None = None
    decision: str | None = None
    """For `approval.decided`: `"approve"`, `"reject"`, an option's id, or `"timeout"`."""

    @classmethod
    def from_payload(cls, payload: Json) -> Self:
        """Make one from the JSON body of a notification's webhook."""
        data = payload["data"]
        return cls(
            id=UUID(payload["id"]),
            type=payload["type"],
            at=datetime.fromisoformat(payload["timestamp"]),
            job_id=UUID(data["jobId"]),
            workflow=data["workflow"],
            workspace=data["workspace"],
            mode=data["mode"],
            node_id=data.get("nodeId"),
            error_code=data.get("errorCode"),
            approval_id=UUID(data["approvalId"]) if "approvalId" in data else None,
            decision=data.get("decision"),
        )


Function = TypeVar("Function", bound=Callable[[Notification], object])


@dataclass(frozen=True)
class Handler:
    """One use of `@ezflow.on`."""

    # Its function's dotted path.
    name: str
    types: frozenset[str]
    # Empty for all.
    workflows: frozenset[str]
    workspaces: frozenset[str]
    modes: frozenset[str]

    def serves(self, workspace: str) -> bool:
        return not self.workspaces.isdisjoint((workspace, steps.EVERY_WORKSPACE))


handlers: list[Handler] = []
_is_starting_up = True


def on(
    *types: NotificationType,
    workflows: str | Collection[str] = (),
    workspaces: str | Collection[str] = "default",
    modes: steps.Mode | Collection[steps.Mode] = "live",
) -> Callable[[Function], Function]:
    """Register a function to be called with each `Notification` of these types, at least once.

    Args:
        types: Such as `"job.failed"`. `Notification.type` lists them all.
        workflows: The slugs of the workflows to hear about. The default is all of them.
        workspaces: The slugs of the workspaces to hear about, or `"*"` for all.
        modes: `"live"`, `"test"` or both.
    """
    if not types or not all(isinstance(each, str) for each in types):
        raise TypeError('Name what the function handles, as in @ezflow.on("job.failed").')
    for each in types:
        check_type(each)
    if not steps.as_set(modes) or not steps.as_set(modes) <= {"live", "test"}:
        raise ValueError(f'A handler\'s modes are "live", "test" or both, not {modes!r}.')

    def register(function: Function) -> Function:
        name = steps.origin_of(function)
        _register_step(name, function)
        filters = map(steps.as_set, (types, workflows, workspaces, modes))
        handlers.append(Handler(name, *filters))
        if not _is_starting_up:
            logger.warning(
                "The handler %s misses what happens in the processes that don't import it. "
                "Put it in an app's steps.py, or name its module in EZFLOW_STEP_MODULES.",
                name,
            )
        return function

    return register


def check_type(name: str) -> str:
    if name not in TYPES:
        hint = suggestion(name, TYPES) or f" The types are {listed(TYPES)}."
        raise ValueError(f"There is no notification {quoted(name)}.{hint}")
    return name


def end_start_up() -> None:
    """Note that the modules which every process imports have all been imported."""
    global _is_starting_up
    _is_starting_up = False


def step_name(handler: str) -> str:
    return f"{handler} (a handler)"


def _register_step(name: str, function: Callable[[Notification], object]) -> None:
    """Make the function a step that serves no workspace: step processes call it, nodes can't."""
    try:
        signature_of(function).bind(None)
    except TypeError:
        raise TypeError(f"The handler {name} must take one argument: the notification.") from None
    if first := steps.registered.get(step_name(name)):
        known = vars(first.function)["__wrapped__"]
        if known is not function and not steps.is_reloaded(known, function):
            raise ValueError(f"Two handlers are called {name}. Rename one of them.")

    def call(context: steps.StepContext, payload: Json) -> Awaitable[None] | None:
        result = function(Notification.from_payload(payload))
        return _without_result(result) if inspect.isawaitable(result) else None

    signature, nobody = inspect.signature(call), frozenset[str]()
    # So that an error names the line in the handler.
    vars(call)["__wrapped__"] = function
    module = steps.module_being_imported()
    step = steps.Step(step_name(name), call, signature, nobody, nobody, module)
    steps.registered[step.name] = step


async def _without_result(result: Awaitable[Any]) -> None:
    await result
