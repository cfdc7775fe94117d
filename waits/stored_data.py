"""Reading and writing a wait's data. Only this module knows how 0.1.0 stored it differently.

The data is the node's `Pause.data`, whose shapes are in `waits.nodes.wait_data`, plus "atDeadline":
how the step ends if nobody answers.
"""

from collections.abc import Mapping
from typing import TypeVar, cast

from waits.models import CommWaitPool
from waits.nodes.sessions import decision_at_deadline, own_action, timer_at_deadline, timers_of
from workflows.db.bulk import update_rows
from workflows.definition.outcomes import Done, Ending, Failed, Pause
from workflows.definition.values import Json, format_time
from workflows.models import Step

Shape = TypeVar("Shape", bound=Mapping[str, object])


def read_data(wait: CommWaitPool, shape: type[Shape]) -> Shape:
    """Return the wait's data in today's format. It is decrypted once, so don't change it."""
    if wait.data_cache is None or wait.data_cache[0] is not wait.sealed_data:
        wait.data_cache = wait.sealed_data, _upgraded(wait.kind, wait.data)
    return cast(Shape, wait.data_cache[1])


def save_data(wait: CommWaitPool, data: Mapping[str, object]) -> None:
    wait.data = data
    update_rows(CommWaitPool, [{"id": wait.id, "sealed_data": wait.sealed_data}])


def set_initial_data(wait: CommWaitPool, pause: Pause) -> None:
    wait.data = {**pause.data, "atDeadline": vars(pause.at_deadline)}


def set_deadline_ending(wait: CommWaitPool, ending: Ending) -> None:
    wait.data = {**wait.data, "atDeadline": vars(ending)}


def update_wake_time(wait: CommWaitPool) -> None:
    """Put a changed deadline into the output of a timer, which says when it was set for."""
    data = wait.data
    if "wakeAt" in (output := data["atDeadline"].get("output") or {}):
        output["wakeAt"] = format_time(wait.expires_at)
        wait.data = data


def deadline_output(wait: CommWaitPool) -> Json:
    return read_data(wait, dict)["atDeadline"]["output"]


def deadline_ending(wait: CommWaitPool) -> Ending:
    """Return how the wait's step ends if nobody answers."""
    data = read_data(wait, dict)
    if wait.kind in ("timer", "decision") and "format" not in data:
        return _deadline_ending_of_format_1(wait)
    stored = data["atDeadline"]
    return Failed(**stored) if "code" in stored else Done(stored["output"], tuple(stored["labels"]))


def _upgraded(kind: str, data: Json) -> Json:
    """Add the keys that 0.1.0 did not store, and drop a label that it stored by mistake."""
    if kind == "event":
        data.setdefault("defaultLookback", False)
    elif kind == "timer" and "action" not in data:
        data["action"] = data["atDeadline"]["output"]["action"]
    elif kind == "slack_approval" and "answered" in data["atDeadline"].get("labels", ()):
        data["atDeadline"]["labels"].remove("answered")
    return data


def _deadline_ending_of_format_1(wait: CommWaitPool) -> Ending:
    """Work the ending out from the timer's own `action`. 0.1.0 let `context.action` choose it."""
    graph = wait.job.definition.graph_of(wait.node_id)
    labels = graph.labels(wait.node_id)
    if wait.kind == "timer":
        action = own_action(Step.objects.get(id=wait.step_id).input)
        return timer_at_deadline(labels, action, deadline_output(wait))
    ids = [wait.job.step_id(id, wait.index) for id in timers_of(graph, wait.node_id)]
    timers = Step.objects.filter(id__in=ids, status=Step.Status.COMPLETED).order_by("node_id")
    first = min(timers, key=lambda step: step.output["wakeAt"], default=None)
    return decision_at_deadline(labels, own_action(first.input) if first else None)
