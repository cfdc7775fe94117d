"""Finds the decisions whose question bounced, was unwanted, or was sent too late to be answered."""

from waits.events import message_stages
from waits.events.matchers import DecisionMatcher
from waits.events.replies import button_actions
from waits.events.topics import keyed_topic
from waits.models import CommWaitPool, Event, Message
from waits.nodes.messages import FAILURES, PROGRESS
from waits.nodes.wait_data import DecisionData
from waits.recipients.time_to_answer import leaves_too_little
from waits.stored_data import deadline_ending, read_data
from workflows.definition.outcomes import DEFAULT, Failed
from workflows.models import Step


def why_unreached(wait: CommWaitPool) -> str | None:
    """Give the cause if messages put a decision to people, and none of them could answer."""
    matcher = DecisionMatcher(wait)
    asking = matcher.data["messages"]
    if asking and not matcher.replies:
        buttons, actions = button_actions(wait, asking), set(matcher.data["actions"])
        asking = [
            id for id in asking if any({each, DEFAULT} & actions for each in buttons.get(id, ()))
        ]
    causes = [
        _obstacle(wait, message) for message in Message.objects.filter(id__in=asking).order_by("id")
    ]
    if not causes or not all(causes) or _deadline_is_only_recorded(wait):
        return None
    return " ".join(["Nobody could answer.", *filter(None, causes)])


def _deadline_is_only_recorded(wait: CommWaitPool) -> bool:
    """Say whether only SET nodes follow the deadline, so that nothing can act on the silence."""
    definition, ending = wait.job.definition, deadline_ending(wait)
    if isinstance(ending, Failed) or definition.enclosing(wait.node_id):
        return False
    graph = definition.graph
    first = {edge.target for edge in graph.outgoing[wait.node_id] if edge.label in ending.labels}
    following = first.union(*map(graph.descendants, first))
    # A parent may act on the workflow's output.
    has_output = "output" in definition.document
    return not has_output and all(graph.nodes[id].writes_context for id in following)


def _obstacle(wait: CommWaitPool, message: Message) -> str | None:
    topic = keyed_topic(wait.workspace_id, wait.mode, "", message.id)
    refusals = Event.objects.filter(topic=topic, name__in=[*FAILURES, message_stages.UNSUBSCRIBED])
    for event in refusals.order_by("id"):
        if message_stages.rules_out_progress(event):
            return message_stages.explain_no_progress(event, message.recipient)
    if message.unconfirmed and not Event.objects.filter(topic=topic, name__in=PROGRESS).exists():
        return f"The message to {message.recipient} is not known to have arrived."
    if _was_sent_too_late(wait, message):
        return f"The message to {message.recipient} was sent too late to be answered."
    return None


def _was_sent_too_late(wait: CommWaitPool, message: Message) -> bool:
    """Say whether the message was delayed so long that too little time was left to answer.

    A delay costs time only if the deadline is fixed, or the wait has already begun.
    """
    began = wait.created_at
    if message.sent_at > began and leaves_too_little(
        began_at=began, due_at=began, reached_at=message.sent_at, deadline=wait.expires_at
    ):
        return True
    data = read_data(wait, DecisionData)
    if not data.get("hasFixedDeadline"):
        return False
    steps = Step.objects.filter(id__in=[message.step_id, data.get("timerStep", message.step_id)])
    starts = sorted(steps.values_list("started_at", flat=True))
    began_at = starts[0] if "timerStep" in data else wait.job.created_at
    return leaves_too_little(
        began_at=began_at, due_at=starts[-1], reached_at=message.sent_at, deadline=wait.expires_at
    )
