from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from approvals.nodes.base import REJECTED, ApprovalNode
from approvals.nodes.send_slack import SLACK, SlackMessage
from approvals.nodes.wait_data import SlackApprovalData
from approvals.slack.markup import as_text
from waits.nodes.base import ANSWER_SPAN
from waits.nodes.language import LanguageField, language_data
from waits.nodes.link_wait import DELIVERY_RETRY
from waits.nodes.people import people_required
from workflows.definition.analysis.noes import TIMED_OUT
from workflows.definition.fields import ConnectionName, Integer, Key, Retry, Templated, is_literal
from workflows.definition.node import Route, StepRun
from workflows.definition.outcomes import Pause
from workflows.definition.registry import register_node
from workflows.definition.requirements import Requirement
from workflows.definition.times import Duration, parse_duration
from workflows.definition.values import Json

SLACK_APPROVAL = "slack_approval"

_MAX_MINUTES = int(ANSWER_SPAN.maximum.total_seconds()) // 60
_TIMED_OUT: dict[str, Json] = {
    "approved": False,
    "approvedBy": None,
    "approvedByName": None,
    "approvedAt": None,
    "status": "rejected",
    "timedOut": True,
}


@register_node("SLACK_APPROVAL")
class SlackApproval(ApprovalNode):
    """Posts a question in a Slack channel, with buttons to approve and to reject."""

    connection: Templated[ConnectionName]
    """A `slack` connection."""
    channel: Templated[Key]
    """An id, or a name in quotes: `"#approvals"`."""
    message: SlackMessage
    """Slack's markup, up to 2,000 characters. Data in it stays text."""
    timeout_minutes: Templated[Annotated[Integer, Field(ge=1, le=_MAX_MINUTES)]]
    """How long it waits."""
    on_timeout: Literal["branch", "fail", "continue"] = "branch"  # type: ignore[assignment]
    """`branch` follows the `timeout` edges, or with none the `rejected` and unlabelled ones.
    `continue` says that the latter are meant. `fail` fails the step with `wait_timeout`."""
    retry: Retry | None = None
    """For the post. By default it is tried for 24 hours, or until the deadline."""
    language: LanguageField = None
    """The language of the buttons and notices, such as `de`. By default, or if it is
    unknown, the workspace's."""

    outputs = tuple(_TIMED_OUT)
    connection_kinds = (SLACK,)

    def requirements(self) -> Iterator[tuple[str, Requirement]]:
        yield from super().requirements()
        yield from people_required("approvers", self.approvers, by_mail=False)
        if self.escalate:
            yield from people_required("escalate.to", self.escalate.to, by_mail=False)

    def time_allowed(self) -> Duration | None:
        return self._timeout if is_literal(self.timeout_minutes) else None

    @property
    def _timeout(self) -> Duration:
        return parse_duration(f"PT{self.timeout_minutes}M")

    def fixed_outputs(self, approved: bool) -> dict[str, Json]:
        status = "approved" if approved else "rejected"
        outputs = {"approved": approved, "status": status, "timedOut": False}
        return outputs | self._decision("approve" if approved else "reject")

    def _decision(self, decision: str | None) -> dict[str, Json]:
        """Build the output `decision`, which only a node with options has."""
        return {"decision": decision} if self.options else {}

    def output_names(self) -> Collection[str]:
        return [*super().output_names(), *self._decision(None)]

    def timeout_output(self) -> dict[str, Json]:
        return self.fixed_outputs(approved=False) | {"timedOut": True} | self._decision(None)

    def fallback_route(self) -> Route:
        """A rejection's edges, apart from `answered`."""
        output = self.timeout_output()
        route = replace(REJECTED, labels=REJECTED.labels - {"answered"}, output=output)
        return replace(route, negative="" if self.on_timeout == "continue" else TIMED_OUT)

    def unanswered(self) -> dict[str, Json]:
        return _TIMED_OUT | self._decision(None)

    def run(self, run: StepRun) -> Pause:
        run.directory.require_connection(self.connection, SLACK)
        deadline = self.deadline(self._timeout, run)
        data: SlackApprovalData = {
            **self.voting_data(run, deadline, self.voting_rules(run)),
            "connection": self.connection,
            "channel": self.channel,
            "lookedUp": [],
            "markup": self.message,
            "message": as_text(self.message),
            "retry": vars(self.retry.policy() if self.retry else DELIVERY_RETRY),
        }
        ending = self.at_deadline(run.graph.labels(self.id), self.unanswered())
        stored = {**data, **language_data(self.language)}
        return Pause(
            SLACK_APPROVAL, deadline, ending, stored, communication_type=SLACK, event="approval"
        )
