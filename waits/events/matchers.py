"""For each kind of wait: which events end it, and with what output."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import cast
from uuid import UUID

from waits.events import message_stages
from waits.events.listeners import new_listener
from waits.events.receipts import Verdict
from waits.events.replies import label_named, open_buttons
from waits.events.session_targets import candidate_nodes, has_action, is_awaited
from waits.events.topics import keyed_topic
from waits.models import CommWaitPool, Event, Listener
from waits.nodes.messages import PROGRESS, SentButton, nodes_upstream
from waits.nodes.sessions import NEXT, Decision, SessionWait, labels_of
from waits.nodes.wait_data import EventData, ListeningData, SessionData, TimerData
from waits.recipients.person import mailbox_of
from waits.stored_data import deadline_ending, deadline_output, read_data
from workflows.definition.outcomes import DEFAULT, TIMEOUT, Done, Ending, Failed
from workflows.definition.values import format_time
from workflows.ids import derived_id

# For a topic that is the Job's own, where no clock need say whether an event came before it.
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Matcher:
    """Judges events for one wait, which may be open or ended."""

    # Only a WAIT_FOR_EVENT has these settings. `counts_machines` is part of its listeners' ids.
    has_default_lookback: bool = False
    counts_machines: bool | None = None

    def __init__(self, wait: CommWaitPool) -> None:
        self.wait = wait

    def topics(self) -> list[tuple[UUID, datetime]]:
        """List the topics that it listens to, each with the time from which events count."""
        raise NotImplementedError

    def judge(self, event: Event) -> Verdict | None:
        """Judge an event by its content alone. Return None if it doesn't concern this wait."""
        raise NotImplementedError

    def ending(self, event: Event) -> Ending:
        raise NotImplementedError

    def uses_up(self, event: Event) -> bool:
        return True

    def is_delivery_failure(self, event: Event) -> bool:
        """Say whether it is a bounce or an unsubscribe, and ends the wait as a deadline would."""
        return False

    @cached_property
    def listeners(self) -> list[Listener]:
        """Make its listeners. Successive waits that judge events alike get the same ids."""
        wait, parallel = self.wait, read_data(self.wait, ListeningData)["parallel"]
        side_by_side = max((depth + 1 for depth, flag in enumerate(parallel) if flag), default=0)
        node = wait.job.moves.name_of(wait.node_id)
        alike = (node, wait.index[:side_by_side], wait.event, wait.communication_type)
        name = f"{alike} {self.counts_machines}"
        return [
            new_listener(derived_id(wait.job_id, f"{name} {topic} {at}"), wait.job_id, topic, at)
            for topic, at in self.topics()
        ]

    @cached_property
    def private_listener(self) -> Listener:
        """Make the listener for events sent to its id. None can come early, so it isn't stored."""
        return new_listener(self.wait.id, self.wait.job_id, self.wait.id, _EPOCH)


class EventMatcher(Matcher):
    def __init__(self, wait: CommWaitPool) -> None:
        super().__init__(wait)
        self.data = read_data(wait, EventData)
        self.has_default_lookback = self.data["defaultLookback"]
        self.counts_machines = self.data["countMachines"]

    def topics(self) -> list[tuple[UUID, datetime]]:
        wait = self.wait
        if not wait.correlation_id:
            return []
        topic = keyed_topic(wait.workspace_id, wait.mode, wait.event, wait.correlation_id)
        return [(topic, wait.job.created_at - timedelta(seconds=self.data["lookback"]))]

    def judge(self, event: Event) -> Verdict | None:
        if len({self.wait.communication_type, event.communication_type} - {""}) > 1:
            return None
        if not (message_stages.proves(event, self.wait.event) or self.is_delivery_failure(event)):
            return None
        if message_stages.machine_reason(event) and not self.counts_machines:
            return Verdict.MACHINE_MADE
        return Verdict.COUNTED

    def uses_up(self, event: Event) -> bool:
        return not message_stages.is_stage(event)

    def is_delivery_failure(self, event: Event) -> bool:
        return self.wait.event in PROGRESS and message_stages.rules_out_progress(event)

    def ending(self, event: Event) -> Ending:
        reason = message_stages.failure_reason(event)
        details = {
            "event": event.name,
            "payload": event.content["payload"],
            "receivedAt": format_time(event.received_at),
            "reason": reason,
        }
        if not self.is_delivery_failure(event):
            return Done({"result": True, "timedOut": False, **details})
        late = deadline_ending(self.wait)
        if isinstance(late, Failed):
            return Failed(late.code, message_stages.explain_no_progress(event))
        return Done(late.output | details, late.labels)


class _SessionMatcher(Matcher):
    @property
    def data(self) -> SessionData:
        return read_data(self.wait, SessionData)

    def topics(self) -> list[tuple[UUID, datetime]]:
        wait = self.wait
        ids = self.data["messages"]
        messages = (keyed_topic(wait.workspace_id, wait.mode, "", id) for id in ids)
        return [(topic, _EPOCH) for topic in (wait.job_id, *messages)]

    def judge(self, event: Event) -> Verdict | None:
        if event.correlation_id and not message_stages.is_answer(event):
            return None
        if self.wait.node_id not in self.wait.job.definition.ids:
            return None  # It has ended, and an upgrade has removed its node.
        if self._node_named_by(event) not in (None, self.wait.node_id):
            return None
        if message_stages.machine_reason(event):
            return Verdict.MACHINE_MADE
        if _is_from_recipient(event):
            return self._judge_recipient(event)
        return self.judge_action(event)

    def _node_named_by(self, event: Event) -> str | None:
        """Return today's id of the node that the event names. An upgrade may have changed it."""
        job = self.wait.job
        if (named := event.content.get("node")) is None:
            return None
        id = job.moves.id_since(named, event.received_at)
        # An event that raced the upgrade was checked against the version before it.
        return id if id in job.definition.ids else job.moves.id_since(named, None)

    def judge_action(self, event: Event) -> Verdict:
        """Judge an event that was sent to the Job's session or to this wait."""
        raise NotImplementedError

    def judge_free_text(self, offered: Collection[str]) -> Verdict:
        """Judge a reply that names none of the labels which its sender may choose."""
        raise NotImplementedError

    def choice(self, event: Event) -> str | None:
        """Find the label that the event chooses among the node's edges."""
        action, actions = event.content["action"], self.data["actions"]
        if action is None and (text := message_stages.reply_text(event)) is not None:
            labels = self._offered(event).intersection(actions)
            action = label_named(text, labels, self._buttons_of(event))
        return action if action in actions else None

    def _judge_recipient(self, event: Event) -> Verdict:
        offered = self._offered(event)
        # Someone who was put in copy, or was forwarded the mail, can reply to it too.
        if offered and self._is_from_requester(event):
            return Verdict.NOT_OFFERED
        if (pressed := event.content["action"]) is not None:
            return self.judge_action(event) if pressed in offered else Verdict.NOT_OFFERED
        if self.replies == []:
            return Verdict.NOT_OFFERED
        return Verdict.COUNTED if self.choice(event) else self.judge_free_text(offered)

    def _is_from_requester(self, event: Event) -> bool:
        payload = event.content["payload"]
        sender = payload.get("from") if isinstance(payload, dict) else None
        requesters = map(mailbox_of, self.data.get("requesters", ()))
        return isinstance(sender, str) and mailbox_of(sender.lower()) in requesters

    def _offered(self, event: Event) -> set[str]:
        """Collect the actions that the recipient of the event's message may choose."""
        return {*(self.replies or ()), *(button.action for button in self._buttons_of(event))}

    def _buttons_of(self, event: Event) -> list[SentButton]:
        ids = [event.correlation_id] if event.correlation_id else self._buttons
        return [button for id in ids for button in self._buttons.get(id, ())]

    @cached_property
    def replies(self) -> list[str] | None:
        return cast(SessionWait, self.wait.job.definition.node(self.wait.node_id)).replies

    @cached_property
    def _buttons(self) -> dict[str, list[SentButton]]:
        return open_buttons(self.wait, self.data["messages"])

    def lacks_node(self, event: Event) -> bool:
        """Say whether it is a session event that leaves open which node it is for."""
        return event.topic == self.wait.job_id and "node" not in event.content


def _is_from_recipient(event: Event) -> bool:
    """Say whether a recipient wrote it. A reply that a program relays to the wait's id counts."""
    relayed = event.name == "replied" and event.content["action"] is None
    return bool(event.correlation_id) or relayed


class TimerMatcher(_SessionMatcher):
    def judge_action(self, event: Event) -> Verdict:
        if self.lacks_node(event) and not self.choice(event):
            # An earlier decision's answer, sent twice, must not cut this timer short.
            definition, action = self.wait.job.definition, event.content["action"]
            for id in nodes_upstream(definition, self.wait.node_id):
                if isinstance(definition.node(id), Decision) and has_action(definition, id, action):
                    return Verdict.NO_EDGE
        is_ignored = self._only_drops_timeout() and self._has_unknown_action(event)
        return Verdict.NO_EDGE if is_ignored else Verdict.COUNTED

    def _only_drops_timeout(self) -> bool:
        """Say whether it tells actions apart, and any other would just skip its `timeout` edges."""
        timer, node_id = read_data(self.wait, TimerData), self.wait.node_id
        has_timeout = TIMEOUT in self.wait.job.definition.graph_of(node_id).labels(node_id)
        return has_timeout and bool(timer["actions"]) and timer["onward"][0] not in timer["actions"]

    def _has_unknown_action(self, event: Event) -> bool:
        """Say whether nothing in the workflow names the event's action, as when it is mistyped."""
        action, own = event.content["action"], read_data(self.wait, TimerData)["action"]
        if action in (None, NEXT, own) or is_awaited(self.wait.job.definition, action):
            return False
        return action not in self._offered(event)

    def judge_free_text(self, offered: Collection[str]) -> Verdict:
        # Waking the timer chooses its own action, which the recipient may have no say in.
        may_wake = read_data(self.wait, TimerData)["onward"][0] in (NEXT, *(self.replies or ()))
        return Verdict.COUNTED if may_wake else Verdict.NOT_OFFERED

    def ending(self, event: Event) -> Ending:
        payload = event.content["payload"]
        output = deadline_output(self.wait) | {"timedOut": False, "payload": payload}
        if action := self.choice(event):
            return Done(output | {"action": action}, labels_of(action))
        timer = read_data(self.wait, TimerData)
        return Done(output | {"action": timer["action"]}, tuple(timer["onward"]))


class DecisionMatcher(_SessionMatcher):
    def judge_action(self, event: Event) -> Verdict:
        if not (self.choice(event) or DEFAULT in self.data["actions"]):
            return Verdict.NO_EDGE
        wait, definition = self.wait, self.wait.job.definition
        early = event.topic == wait.job_id and event.received_at < wait.created_at
        if self.lacks_node(event):
            candidates = candidate_nodes(definition, event.content["action"])
            if wait.node_id not in candidates:
                return Verdict.NO_EDGE
            # The inbox refuses such an event, but 0.1.0 stored it.
            others = (id for id in candidates if id != wait.node_id)
            if early and any(wait.node_id not in nodes_upstream(definition, id) for id in others):
                return Verdict.NODE_AMBIGUOUS
        return Verdict.DOUBLED if early and self._repeats_a_round(event) else Verdict.COUNTED

    def _repeats_a_round(self, event: Event) -> bool:
        """Say whether it looks like an earlier round's answer again: `node` can't tell rounds."""
        loops = zip(self.wait.index, self.data["parallel"], strict=True)
        if event.content["id"] or not any(at and not parallel for at, parallel in loops):
            return False
        before = Event.objects.filter(topic=event.topic, id__lt=event.id)
        last = before.order_by("-received_at", "-id").first()
        return last is not None and last.content == event.content

    def judge_free_text(self, offered: Collection[str]) -> Verdict:
        actions = set(self.data["actions"])
        # With `default` alone there is nothing to choose: the decision only collects an answer.
        if actions.isdisjoint(offered) and actions != {DEFAULT}:
            return Verdict.NOT_OFFERED
        return Verdict.COUNTED if DEFAULT in actions else Verdict.NO_EDGE

    def ending(self, event: Event) -> Ending:
        label = self.choice(event) or DEFAULT
        action, payload = event.content["action"] or label, event.content["payload"]
        return Done({"action": action, "timedOut": False, "payload": payload}, (label,))


MATCHERS: dict[str, type[Matcher]] = {
    "event": EventMatcher,
    "timer": TimerMatcher,
    "decision": DecisionMatcher,
}


def matcher_for(wait: CommWaitPool) -> Matcher:
    return MATCHERS[wait.kind](wait)
