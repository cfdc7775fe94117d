"""The nodes that wait for a session event: WAKEUP_TIMER and DECISION."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Annotated, cast

from pydantic import AfterValidator

from waits.nodes.base import TimerTime, WaitNode
from waits.nodes.messages import (
    MessageNode,
    message_id,
    nearest_messages,
    nodes_upstream,
    possibly_nearest_messages,
)
from waits.nodes.people import is_requester
from waits.nodes.wait_data import SESSION_FORMAT, DecisionData, SessionData, TimerData
from workflows.definition.error_messages import listed, quoted
from workflows.definition.fields import Label, ListOf, Templated, label_text
from workflows.definition.graph import Definition, Edge, Graph
from workflows.definition.node import FieldDiagnostic, Route, StepRun
from workflows.definition.outcomes import (
    DEFAULT,
    ERROR,
    TIMEOUT,
    UNLABELLED,
    Done,
    Ending,
    Failed,
    Pause,
)
from workflows.definition.registry import register_node
from workflows.definition.times import Duration, When, parse_when
from workflows.definition.values import Json, format_time
from workflows.errors import EzFlowError, InvalidError

NEXT = "next"


def actions_among(labels: Collection[str]) -> set[str]:
    """Pick the labels that an event can choose."""
    return {label or NEXT for label in labels} - {TIMEOUT, ERROR}


def labels_of(action: str) -> tuple[str, ...]:
    return (NEXT, UNLABELLED) if action == NEXT else (action,)


def _not_reserved(action: str) -> str:
    if action in (TIMEOUT, ERROR, UNLABELLED):
        raise ValueError(f"{quoted(action)} can't be an action.")
    return action


class SessionWait(WaitNode):
    replies: ListOf[Label] | None = None
    """The labels that the recipient of the message upstream may choose by replying, besides those
    of its buttons. With `[]` no reply reaches this node."""
    allow_requester: bool = False
    """Lets the Job's requester choose, if the message upstream went to them."""

    def check_among(self, definition: Definition) -> Iterator[FieldDiagnostic]:
        yield from super().check_among(definition)
        actions = self._actions(definition.graph_of(self.id).labels(self.id))
        if unknown := [label for label in self.replies or () if label not in actions]:
            choices = f"Choose among {listed(sorted(actions))}." if actions else "It has none."
            message = f"No edge that a reply could choose is labelled {listed(unknown)}. {choices}"
            yield FieldDiagnostic("replies", message)

    def _actions(self, labels: Collection[str]) -> set[str]:
        return actions_among(labels)

    def relies_on(self, definition: Definition) -> Collection[str]:
        return [node.id for node in possibly_nearest_messages(definition, self.id)]

    def _refuse_requester(self, run: StepRun) -> None:
        """Fail if the choice was offered to the requester, whose press or reply would decide."""
        actions = self._actions(run.graph.labels(self.id))
        for node in map(run.definition.node, nodes_upstream(run.definition, self.id)):
            if not isinstance(node, MessageNode) or node.id not in run.completed:
                continue
            sent = run.input_of(node.id)
            is_nearest = message_id(run.completed[node.id]) in nearest_messages(run, self.id)
            buttons = node.button_actions(sent)
            offers_choice = self.replies or (buttons if DEFAULT in actions else buttons & actions)
            if is_nearest and offers_choice and is_requester(run, str(sent.get("to", ""))):
                message = f"The message {quoted(node.id)} went to the requester."
                raise InvalidError(
                    "excluded", f"{message} To let them decide, add `allowRequester: true`."
                )

    def _session_data(self, run: StepRun) -> SessionData:
        data = SessionData(
            actions=sorted(actions_among(run.graph.labels(self.id))),
            messages=list(nearest_messages(run, self.id)),
            parallel=run.parallel,
            format=SESSION_FORMAT,
        )
        if not self.allow_requester and (requesters := run.directory.requesters()):
            self._refuse_requester(run)
            data["requesters"] = sorted({each.address for each in requesters if each.address})
        return data


@register_node("WAKEUP_TIMER")
class WakeupTimer(SessionWait):
    """Sleeps until its time or a session event, or else sets the deadline of the next DECISION."""

    duration: TimerTime
    """Up to 10 years. `context.wakeup`, when set, replaces it."""
    sleep_immediately: bool = True
    """Whether it waits itself. If not, its time is the next DECISION's deadline."""
    action: Templated[Annotated[Label, AfterValidator(_not_reserved)]] = NEXT
    """The label to follow. `context.action`, when set, replaces it, but never at a deadline."""

    outputs = ("timedOut", "action", "wakeAt", "payload")
    reads_context = ("wakeup", "action")

    def _actions(self, labels: Collection[str]) -> set[str]:
        return actions_among(labels) | {NEXT}

    def routes(self, labels: Collection[str]) -> list[Route]:
        actions = sorted(self._actions(labels))
        timeout = [Route(frozenset({TIMEOUT}))] if TIMEOUT in labels else []
        return [*(Route(frozenset(labels_of(action))) for action in actions), *timeout]

    def handed_over(self, graph: Graph) -> Mapping[Edge, Edge]:
        # A faulty definition's timer may lack the field.
        if getattr(self, "sleep_immediately", True):
            return {}
        match _next_decisions(graph, self.id):
            case (decision,):
                late = (edge for edge in graph.outgoing[self.id] if edge.label == TIMEOUT)
                return {edge: edge._replace(source=decision) for edge in late}
        return {}

    def check(self, graph: Graph) -> Iterator[FieldDiagnostic]:
        if self.sleep_immediately:
            return
        decisions = _next_decisions(graph, self.id)
        if any(graph.nodes[edge.source].races for edge in graph.incoming[self.id]):
            message = "A timer that doesn't sleep is no wait, so can't race."
            yield FieldDiagnostic("sleepImmediately", message)
        elif len(decisions) != 1:
            found = f"it leads to {listed(decisions)}" if decisions else "it leads to none"
            yield FieldDiagnostic(
                "sleepImmediately",
                f"A timer that doesn't sleep sets the deadline of one next DECISION, and {found}.",
            )

    def run(self, run: StepRun) -> Pause | Done:
        context, labels = run.variables["context"], run.graph.labels(self.id)
        wake_at = self._wake_at(context.get("wakeup"), run)
        action = (
            self.action if context.get("action") in (None, "") else label_text(context["action"])
        )
        onward = _onward(labels, action)
        output = {
            "timedOut": False,
            "action": action,
            "wakeAt": format_time(wake_at),
            "payload": None,
        }
        if not self.sleep_immediately:
            return Done(output, onward)
        data: TimerData = {**self._session_data(run), "onward": list(onward), "action": action}
        return Pause("timer", wake_at, timer_at_deadline(labels, self.action, output), dict(data))

    def _wake_at(self, override: object, run: StepRun) -> datetime:
        if override in (None, ""):
            return self.deadline(self.duration, run)
        try:
            when: When = self.span.check(parse_when(str(override)))
            return self.deadline(when, run)
        except (EzFlowError, ValueError) as error:
            raise InvalidError("invalid_value", f"context.wakeup: {error}") from None


@register_node("DECISION")
class Decision(SessionWait):
    """Waits for a session event, and follows the edges labelled with its action."""

    timeout: TimerTime | None = None
    """Up to 10 years. Required unless a timer sets its deadline. With both, the earlier applies."""

    outputs = ("action", "timedOut", "payload")
    awaits_answer = True

    def routes(self, labels: Collection[str]) -> list[Route]:
        chosen = actions_among(set(labels) - {UNLABELLED}) or {DEFAULT}
        outputs: dict[str, dict[str, Json]] = {DEFAULT: {}, TIMEOUT: {"action": None}}
        return [
            Route(frozenset({label}), output=outputs.get(label, {"action": label}))
            for label in sorted(chosen | {TIMEOUT} & set(labels))
        ]

    def check_among(self, definition: Definition) -> Iterator[FieldDiagnostic]:
        yield from super().check_among(definition)
        messages = possibly_nearest_messages(definition, self.id)
        plain = [node.id for node in messages if not node.has_buttons()]
        if plain and self.replies is None:
            yield FieldDiagnostic(
                "replies",
                f"The message {quoted(plain[0])} has no buttons, so say what its recipient may "
                "choose by replying. List those labels in `replies: [...]`, or add "
                "`replies: []` if the decision is not theirs.",
            )

    def check(self, graph: Graph) -> Iterator[FieldDiagnostic]:
        timers, labels = timers_of(graph, self.id), graph.labels(self.id)
        if self.timeout is None and not timers:
            message = (
                'Give it a timeout, or put a WAKEUP_TIMER with "sleepImmediately: false" first.'
            )
            yield FieldDiagnostic("timeout", f"A DECISION needs a deadline. {message}")
        elif TIMEOUT not in labels and not _may_choose_an_edge(graph, timers, labels):
            message = 'No edge is labelled "timeout", so at the deadline the step will fail.'
            yield FieldDiagnostic("timeout", message, warning=True)
        if not actions_among(labels):
            message = 'No edge is labelled with an action or "default", so no event can end it.'
            yield FieldDiagnostic("", message, warning=True)
        for timer in timers:
            between = graph.descendants(timer) & graph.ancestors(self.id)
            for id in sorted(id for id in between if getattr(graph.nodes[id], "send_window", None)):
                message = (
                    f"Its deadline counts from {quoted(timer)}, while {quoted(id)} may still wait "
                    f"for its send window. Put {quoted(timer)} after {quoted(id)}."
                )
                yield FieldDiagnostic("", message, warning=True)
        if len({_timeout_targets(graph, id) for id in timers}) > 1:
            yield FieldDiagnostic(
                "",
                f'The timers {listed(timers)} have different "timeout" edges, and all of them '
                "would be followed at its deadline. Put those edges on the DECISION itself.",
            )

    def relies_on(self, definition: Definition) -> Collection[str]:
        return [*super().relies_on(definition), *timers_of(definition.graph_of(self.id), self.id)]

    def run(self, run: StepRun) -> Pause | Failed:
        steps, ran = run.variables["steps"], run.completed
        timers = [id for id in timers_of(run.graph, self.id) if id in ran]
        timer = min(timers, key=lambda id: steps[id]["wakeAt"], default=None)
        deadlines = [datetime.fromisoformat(steps[timer]["wakeAt"])] if timer else []
        if self.timeout is not None:
            deadlines.append(self.deadline(self.timeout, run))
        if not deadlines:
            return Failed("deadline_missing", "It has no timeout, and its timer did not run.")
        action = own_action(run.input_of(timer)) if timer else None
        ending = decision_at_deadline(run.graph.labels(self.id), action)
        data = cast(DecisionData, self._session_data(run))
        if timer and deadlines[0] == min(deadlines):
            data |= {"hasFixedDeadline": True, "timerStep": str(ran[timer])}
        elif not isinstance(self.timeout, Duration):
            data["hasFixedDeadline"] = True
        return Pause("decision", min(deadlines), ending, dict(data))


def own_action(timer_input: Mapping[str, Json]) -> str:
    """Read a timer's own `action`. The one in its output may have come from `context`."""
    return label_text(timer_input.get("action", NEXT))


def _onward(labels: Collection[str], action: str) -> tuple[str, ...]:
    return labels_of(action if action in actions_among(labels) else NEXT)


def timer_at_deadline(labels: Collection[str], action: str, output: dict[str, Json]) -> Done:
    onward = (TIMEOUT,) if TIMEOUT in labels else _onward(labels, action)
    return Done(output | {"timedOut": True, "action": action}, onward)


def decision_at_deadline(labels: Collection[str], timers_action: str | None) -> Ending:
    output = {"action": None, "timedOut": True, "payload": None}
    if TIMEOUT in labels:
        return Done(output, (TIMEOUT,))
    if timers_action in actions_among(labels):
        return Done(output | {"action": timers_action}, (timers_action,))
    wanted = f'"timeout" or {quoted(timers_action)}' if timers_action else '"timeout"'
    message = f"No answer came before the deadline, and no edge is labelled {wanted}."
    return Failed("timeout_edge_missing", message)


def _may_choose_an_edge(graph: Graph, timer_ids: Collection[str], labels: Collection[str]) -> bool:
    """Say whether any of the timers' actions is a template, or one of a decision's labels."""
    actions = (getattr(graph.nodes[id], "action", None) for id in timer_ids)
    return any(not isinstance(action, str) or action in labels for action in actions)


def _timeout_targets(graph: Graph, timer_id: str) -> frozenset[str]:
    return frozenset(edge.target for edge in graph.handed_over if edge.source == timer_id)


@lru_cache(maxsize=1024)
def _next_decisions(graph: Graph, timer_id: str) -> tuple[str, ...]:
    """Find the decisions that the timer leads to with no other decision before them."""
    onward = {
        edge.target for edge in graph.outgoing[timer_id] if edge.label not in (TIMEOUT, ERROR)
    }
    reached = onward.union(*map(graph.descendants, onward))
    decisions = {id for id in reached if isinstance(graph.nodes[id], Decision)}
    return tuple(sorted(id for id in decisions if decisions.isdisjoint(graph.ancestors(id) - {id})))


@lru_cache(maxsize=1024)
def timers_of(graph: Graph, decision_id: str) -> tuple[str, ...]:
    return tuple(
        node.id
        for node in map(graph.nodes.get, sorted(graph.ancestors(decision_id)))
        if isinstance(node, WakeupTimer)
        and not node.sleep_immediately
        and decision_id in _next_decisions(graph, node.id)
    )
