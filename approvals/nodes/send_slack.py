from typing import Annotated, TypeAlias

from pydantic import AfterValidator

from approvals.slack.markup import as_text, escape_data
from waits.nodes.link_wait import MAX_MESSAGE_LENGTH
from workflows.definition.fields import ConnectionName, Escape, Key, Retry, Templated, Text
from workflows.definition.node import Node, StepRun
from workflows.definition.outcomes import Call, RetryPolicy
from workflows.definition.registry import register_node
from workflows.definition.send_window import SendWindow, within

SLACK = "slack"


def _sendable(text: str) -> str:
    if not text.strip():
        raise ValueError("It can't be empty.")
    # As a person reads it, and not as its data was escaped.
    if (length := len(as_text(text))) > MAX_MESSAGE_LENGTH:
        raise ValueError(f"It has {length:,} characters; the limit is {MAX_MESSAGE_LENGTH:,}.")
    return text


SlackMessage: TypeAlias = Annotated[
    Templated[Annotated[Text, AfterValidator(_sendable)]], Escape(escape_data)
]


@register_node("SEND_SLACK")
class SendSlack(Node):
    """Posts a message in a Slack channel."""

    connection: Templated[ConnectionName]
    """A `slack` connection."""
    channel: Templated[Key]
    """An id, or a name in quotes: `"#ops"`."""
    message: SlackMessage
    """Slack's markup, up to 2,000 characters. Data in it stays text."""
    send_window: SendWindow | None = None
    """The hours in which it may leave. The step waits for them."""
    retry: Retry | None = None
    """By default 5 attempts, and what surely was not sent is tried for 24 hours."""

    outputs = ("ts",)
    only_tells = True
    connection_kinds = (SLACK,)

    def run(self, run: StepRun) -> Call:
        run.directory.require_connection(self.connection, SLACK)
        request = {"connection": self.connection, "channel": self.channel, "text": self.message}
        request |= within(self.send_window, run.definition.zone)
        return Call(SLACK, request, self.retry.policy() if self.retry else RetryPolicy())
