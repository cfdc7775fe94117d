from collections.abc import Collection, Iterator
from typing import Annotated, Literal, TypeAlias

from pydantic import AfterValidator, Field

from waits.nodes.base import TIMER_SPAN, AnswerWait, TimerTime
from waits.nodes.messages import (
    COMMUNICATION_TYPES,
    STAGES,
    messages_upstream,
    nearest_messages,
    possibly_nearest_messages,
)
from waits.nodes.send_email import SendEmail
from waits.nodes.wait_data import EventData
from workflows.definition.document import lookback_length
from workflows.definition.fields import DurationField, Key, Templated, is_literal
from workflows.definition.graph import Definition
from workflows.definition.node import FieldDiagnostic, Route, StepRun
from workflows.definition.outcomes import UNLABELLED, Failed, Pause
from workflows.definition.registry import register_node
from workflows.definition.values import Json

_CommunicationType: TypeAlias = Annotated[
    str, Field(pattern="^[A-Za-z0-9_.-]{1,32}$"), AfterValidator(str.lower)
]
_Lookback: TypeAlias = Annotated[DurationField, AfterValidator(TIMER_SPAN.check)]

_ONWARD = frozenset({UNLABELLED})


@register_node("WAIT_FOR_EVENT")
class WaitForEvent(AnswerWait):
    """Waits for a business event, or for a stage of a message."""

    event: Templated[Key]
    """The event's name."""
    timeout: TimerTime
    """Up to 10 years."""
    correlation_id: Templated[Key] | None = None
    """A business key, or a message's id. For a message's stage, by default the nearest message
    upstream."""
    communication_type: Templated[_CommunicationType] | None = None
    """An event that names a different one doesn't match."""
    lookback: Templated[_Lookback] | None = None
    """Also takes events received this long before the Job started. By default it takes those of
    the last 5 minutes that no other Job of the workflow has used."""
    count_machines: Templated[bool] = False
    """Lets machine-made opens and clicks end the wait."""
    on_timeout: Literal["branch", "fail", "continue"] = "branch"  # type: ignore[assignment]
    """`branch` follows the `timeout` edges, or with none the unlabelled ones. `continue` says that
    the latter are meant. `fail` fails the step with `wait_timeout`."""

    outputs = ("result", "timedOut", "event", "payload", "receivedAt", "reason")
    span = TIMER_SPAN

    def answered_routes(self) -> list[Route]:
        return [Route(_ONWARD, output={"result": True, "timedOut": False})]

    def fallback_route(self) -> Route:
        output = {"result": False, "timedOut": True}
        if self.on_timeout == "continue":
            return Route(_ONWARD, output=output)
        fixes = ('add an edge labelled "timeout"', 'set "onTimeout: continue"')
        return Route(_ONWARD, "a timeout", fixes=fixes, output=output)

    def check_among(self, definition: Definition) -> Iterator[FieldDiagnostic]:
        yield from super().check_among(definition)
        yield from self._warn_of_untracked_mail(definition)
        if self.correlation_id is not None or not is_literal(self.event):
            return
        kind = self.communication_type if is_literal(self.communication_type) else None
        if not _is_message_event(self.event, kind):
            message = "Without one, only an event sent to its internalCorrelationId ends this wait."
            yield FieldDiagnostic("correlationId", message, warning=True)
        elif not any(messages_upstream(definition, self.id, kind)):
            yield FieldDiagnostic(
                "correlationId",
                f'"{self.event}" is a stage of a message, and no {kind or "message"} is sent on '
                "the way here. Send one upstream, or say which is meant with a correlationId.",
            )

    def _warn_of_untracked_mail(self, definition: Definition) -> Iterator[FieldDiagnostic]:
        if self.event not in ("opened", "clicked"):
            return
        if self.correlation_id is None:
            ids = list(self.relies_on(definition))
        else:
            keys = (slot for slot in self.slots if slot.path == ("correlationId",))
            paths = (path for slot in keys for path in slot.template.references)
            ids = [str(path[1]) for path in paths if path[0] == "steps" and len(path) > 1]
        for mail in (definition.node(id) for id in ids if id in definition.ids):
            is_untracked = isinstance(mail, SendEmail) and mail.track is False
            # A button's press is a click, with or without tracking.
            if is_untracked and not (self.event == "clicked" and getattr(mail, "buttons", None)):
                yield FieldDiagnostic(
                    "event",
                    f'The mail "{mail.id}" has `track: false`, so nothing reports that it was '
                    f"{self.event}. Set `track: true` on it, or wait for a reply or a button.",
                    warning=True,
                )

    def relies_on(self, definition: Definition) -> Collection[str]:
        if self.correlation_id is not None or (is_literal(self.event) and self.event not in STAGES):
            return ()
        return [node.id for node in possibly_nearest_messages(definition, self.id)]

    def has_key_for_each_item(self, definition: Definition, loop_id: str) -> bool:
        """Say whether what it listens for comes from the loop's item, or from a step in that."""
        body = {id for id in definition.ids if loop_id in definition.enclosing(id)}
        if self.correlation_id is None:
            return body.issuperset(self.relies_on(definition))
        keys = (slot for slot in self.slots if slot.path == ("correlationId",))
        return any(
            path[0] in ("item", "index") or (path[0] == "steps" and body.intersection(path[1:2]))
            for slot in keys
            for path in slot.template.references
        )

    def unanswered(self) -> dict[str, Json]:
        return dict.fromkeys(self.outputs) | {
            "result": False,
            "timedOut": True,
            "event": self.event,
        }

    def run(self, run: StepRun) -> Pause | Failed:
        key, kind = self.correlation_id, self.communication_type
        if key is None and getattr(run.definition.node(self.id), "correlation_id", None):
            return Failed("invalid_value", "correlationId: Its template gave null.")
        if key is None and _is_message_event(self.event, kind):
            nearest = nearest_messages(run, self.id, kind)
            if not nearest:
                cause = f'No message was sent on the way here, so "{self.event}" can\'t come.'
                return Failed("message_missing", cause)
            key, kind = next(iter(nearest.items()))
        data = EventData(
            lookback=lookback_length(self.lookback).total_seconds(),
            defaultLookback=self.lookback is None,
            countMachines=self.count_machines,
            parallel=run.parallel,
        )
        return Pause(
            "event",
            self.deadline(self.timeout, run),
            self.at_deadline(run.graph.labels(self.id), self.unanswered()),
            dict(data),
            communication_type=kind or "",
            event=self.event,
            correlation_id=key or "",
        )


def _is_message_event(event: str, communication_type: str | None) -> bool:
    return event in STAGES and communication_type in (None, *COMMUNICATION_TYPES)
