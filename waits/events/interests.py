"""What each kind of wait wants of an event, and how its step then ends."""

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from uuid import UUID

from waits.events import facts
from waits.events.topics import keyed_topic, message_topic
from waits.events.verdicts import Verdict
from waits.kinds import wait_kind
from waits.models import CommWaitPool, Event, Listener
from waits.nodes.messages import PROGRESS
from waits.nodes.sessions import labels_of
from workflows.definition.outcomes import Done, Ending, Failed
from workflows.definition.values import format_time
from workflows.ids import derived_id
from workflows.nodes.branches import DEFAULT

# For a topic that is the Job's own, where no clock need say whether an event came before it.
_EVER = datetime(1970, 1, 1, tzinfo=UTC)


def new_listener(id: UUID, job_id: UUID, topic: UUID, since: datetime) -> Listener:
    return Listener(id=id, job_id=job_id, topic=topic, since=since, passed_at=since)


@dataclass
class Interest:
    """An open or ended wait, with its Job, as matching sees it."""

    wait: CommWaitPool

    def __post_init__(self) -> None:
        self.data = self.wait.data

    def topics(self) -> list[tuple[UUID, datetime]]:
        """Each with the time from which its events count."""
        raise NotImplementedError

    def judge(self, event: Event) -> Verdict | None:
        """Leaving aside when it came and whether it is used up. None if it is another matter."""
        raise NotImplementedError

    def ending(self, event: Event) -> Ending:
        raise NotImplementedError

    def uses_up(self, event: Event) -> bool:
        return True

    def is_setback(self, event: Event) -> bool:
        """Whether an event that counts ends the wait as its deadline would."""
        return False

    @cached_property
    def listeners(self) -> list[Listener]:
        """As they begin. Waits that follow one another and judge events alike get the same ids."""
        wait, parallel = self.wait, self.data["parallel"]
        side_by_side = max((depth + 1 for depth, flag in enumerate(parallel) if flag), default=0)
        alike = (wait.node_id, wait.index[:side_by_side], wait.event, wait.communication_type)
        name = f"{alike} {self.data.get('countMachines')}"
        return [
            new_listener(derived_id(wait.job_id, f"{name} {topic} {at}"), wait.job_id, topic, at)
            for topic, at in self.topics()
        ]

    @cached_property
    def private_listener(self) -> Listener:
        """For events sent to its id. They can't come before the wait, so this is never stored."""
        return new_listener(self.wait.id, self.wait.job_id, self.wait.id, _EVER)


class EventInterest(Interest):
    def topics(self) -> list[tuple[UUID, datetime]]:
        wait = self.wait
        if not wait.correlation_id:
            return []
        topic = keyed_topic(wait.workspace_id, wait.mode, wait.event, wait.correlation_id)
        return [(topic, wait.job.created_at - timedelta(seconds=self.data["lookback"]))]

    def judge(self, event: Event) -> Verdict | None:
        if len({self.wait.communication_type, event.communication_type} - {""}) > 1:
            return None
        if not (facts.proves(event, self.wait.event) or self.is_setback(event)):
            return None
        if facts.machine_reason(event) and not self.data["countMachines"]:
            return Verdict.MACHINE_MADE
        return Verdict.COUNTED

    def uses_up(self, event: Event) -> bool:
        return not facts.is_stage(event)

    def is_setback(self, event: Event) -> bool:
        return self.wait.event in PROGRESS and facts.is_permanent_failure(event)

    def ending(self, event: Event) -> Ending:
        reason = facts.failure_reason(event)
        told = {
            "event": event.name,
            "payload": event.content["payload"],
            "receivedAt": format_time(event.received_at),
            "reason": reason,
        }
        if not self.is_setback(event):
            return Done({"result": True, "timedOut": False, **told})
        late = wait_kind(self.wait.kind).at_deadline(self.wait)
        if isinstance(late, Failed):
            return Failed(late.code, f"The message could not be delivered: {reason}")
        return Done(late.output | told, late.labels)


class _SessionInterest(Interest):
    def topics(self) -> list[tuple[UUID, datetime]]:
        wait = self.wait
        messages = (message_topic(wait.workspace_id, wait.mode, id) for id in self.data["messages"])
        return [(topic, _EVER) for topic in (wait.job_id, *messages)]

    def judge(self, event: Event) -> Verdict | None:
        if event.correlation_id and not facts.is_answer(event):
            return None
        return Verdict.MACHINE_MADE if facts.machine_reason(event) else Verdict.COUNTED

    def choice(self, event: Event) -> str | None:
        """The action that the event chooses among the node's edges."""
        action, actions = event.content["action"], self.data["actions"]
        if action is None and (text := facts.reply_text(event)) is not None:
            return _label_said(text, actions)
        return action if action in actions else None


class TimerInterest(_SessionInterest):
    def ending(self, event: Event) -> Ending:
        output = self.data["atDeadline"]["output"]
        output = output | {"timedOut": False, "payload": event.content["payload"]}
        if action := self.choice(event):
            return Done(output | {"action": action}, labels_of(action))
        return Done(output, tuple(self.data["onward"]))


class DecisionInterest(_SessionInterest):
    def judge(self, event: Event) -> Verdict | None:
        verdict = super().judge(event)
        if verdict is Verdict.COUNTED and not (
            self.choice(event) or DEFAULT in self.data["actions"]
        ):
            return Verdict.NO_EDGE
        return verdict

    def ending(self, event: Event) -> Ending:
        label = self.choice(event) or DEFAULT
        action, payload = event.content["action"] or label, event.content["payload"]
        return Done({"action": action, "timedOut": False, "payload": payload}, (label,))


INTERESTS: dict[str, type[Interest]] = {
    "event": EventInterest,
    "timer": TimerInterest,
    "decision": DecisionInterest,
}


def interest_of(wait: CommWaitPool) -> Interest:
    return INTERESTS[wait.kind](wait)


def _label_said(text: str, labels: Collection[str]) -> str | None:
    if text.strip() in labels:
        return text.strip()
    said = _bare(text)
    return next((label for label in labels if said and _bare(label) == said), None)


def _bare(text: str) -> str:
    """Without case, spacing, or the punctuation at its end."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    marks = {char for char in set(words) if unicodedata.category(char).startswith("P")}
    return words.rstrip(" " + "".join(marks))
