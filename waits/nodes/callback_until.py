"""A callback's `until`: storing it with its wait, and testing a post against it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from waits.nodes.wait_data import StoredUntil
from workflows.definition.analysis.output_reads import has_path, required_paths
from workflows.definition.slots import Slot
from workflows.definition.templates import TemplateError, compile_condition
from workflows.definition.values import Json, checked_json, to_json

PAYLOAD = "payload"


class Miss(NamedTuple):
    """Why a post did not end the wait."""

    reason: str
    # The condition failed on this post, so nobody knows whether it was the answer.
    is_undecided: bool = False


def stored_until(slot: Slot, variables: Mapping[str, Any]) -> StoredUntil:
    """Copy the condition with the Job's data that it reads, so that a post is judged by itself."""
    for path in required_paths([slot]):
        if path[0] != PAYLOAD and not has_path(variables, path):
            raise TemplateError(
                f"until: `{'.'.join(path)}` is undefined. Give it a `| default: …`."
            )
    paths = {path for path in slot.template.references if path[0] != PAYLOAD}
    values = _copy_of(variables, paths)
    checked_json(values, "until: The data that it reads")
    return StoredUntil(condition=slot.template.source, variables=values)


def why_missed(until: StoredUntil, payload: Json) -> Miss | None:
    """Test a post. Returns None if it ends the wait."""
    condition = compile_condition(until["condition"])
    try:
        holds = condition.render(until["variables"] | {PAYLOAD: payload})
    except TemplateError as error:
        # A ping has none of the fields. A post with only some of them may be the answer.
        fields = (path[1:] for path in condition.references if path[0] == PAYLOAD)
        if not any(_has_field(payload, field) for field in fields):
            return Miss("It has none of the fields that `until` reads.")
        return Miss(f"`until` could not be evaluated: {error.message}", is_undecided=True)
    return None if holds is True else Miss("`until` was false.")


def _has_field(payload: Json, field: tuple[str, ...]) -> bool:
    if has_path(payload, field):
        return True
    # A list or XML may hold it, where the condition can't reach it.
    return not isinstance(payload, dict) and field[-1] in to_json(payload)


def _copy_of(value: Any, paths: set[tuple[str, ...]]) -> Json:
    """Copy as plain data what lies at or below these paths."""
    if not isinstance(value, Mapping):
        return value
    names = {path[0] for path in paths if path}
    if () in paths:
        return {name: _copy_of(value[name], {()}) for name in value}
    return {
        name: _copy_of(value[name], {path[1:] for path in paths if path[0] == name})
        for name in sorted(names)
        if name in value
    }
