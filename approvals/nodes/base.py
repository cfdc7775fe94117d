"""What the approval nodes share: quorum, exclusions, reminders and escalation."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

from pydantic import AfterValidator, Field, ValidatorFunctionWrapHandler, WrapValidator

from approvals.nodes.options import AnswerOptions
from approvals.nodes.wait_data import VotingData
from approvals.rules import VotingRules
from waits.nodes.base import AnswerWait, Span
from waits.nodes.link_wait import MAX_RECIPIENTS
from waits.nodes.people import PersonOrGroup, TextOrObject, people_directory
from waits.recipients.person import Person
from workflows.definition.addresses import parse_address
from workflows.definition.analysis.noes import OPTION, REJECTION
from workflows.definition.error_messages import quoted
from workflows.definition.fields import (
    DurationField,
    Integer,
    ListOf,
    Schema,
    Templated,
    is_literal,
)
from workflows.definition.graph import Definition
from workflows.definition.node import FieldDiagnostic, Route, StepRun
from workflows.definition.outcomes import UNLABELLED
from workflows.definition.shapes import Shape, record
from workflows.definition.templates import TemplateError
from workflows.definition.times import Duration
from workflows.definition.values import Json
from workflows.errors import InvalidError

MAX_EXCLUDED = 100
MAX_REMINDERS = 30
# Once groups have been read.
MAX_ASKED = 1000
ALL = "all"

APPROVED = Route(frozenset({"approved", "answered", UNLABELLED}))
REJECTED = Route(
    frozenset({"rejected", "answered", UNLABELLED}),
    negative=REJECTION,
    fixes=('label the edge "approved" (or "answered", for either decision)',),
)


def parse_person(text: str) -> str:
    if "@" in text:
        return parse_address(text)
    if not re.fullmatch("[UW][A-Z0-9_]{1,31}", text.strip()):
        raise ValueError(f"{quoted(text)} is no address, nor a Slack user id such as U024BE7LH.")
    return text.strip()


_DELAY_SPAN = Span(timedelta(seconds=1), timedelta(days=30), "from 1 second to 30 days")

DelayAfterStart: TypeAlias = Templated[Annotated[DurationField, AfterValidator(_DELAY_SPAN.check)]]
_PersonField: TypeAlias = Templated[
    Annotated[Annotated[str, AfterValidator(parse_person)] | PersonOrGroup, TextOrObject()]
]
People: TypeAlias = Templated[
    Annotated[ListOf[_PersonField], Field(min_length=1, max_length=MAX_RECIPIENTS)]
]
_Count: TypeAlias = Annotated[Integer, Field(ge=1, le=MAX_ASKED)]


def _all_or_count(value: object, count: ValidatorFunctionWrapHandler) -> object:
    return ALL if value == ALL else count(value)


if TYPE_CHECKING:
    _Quorum: TypeAlias = int | Literal["all"]
else:
    _Quorum = Annotated[
        _Count, WrapValidator(_all_or_count, json_schema_input_type=_Count | Literal["all"])
    ]


class Escalation(Schema):
    after: DelayAfterStart
    """Counted from the start of the wait."""
    to: People
    """Whom to ask as well: Slack user ids or addresses."""


class ApprovalNode(AnswerWait):
    """Its `Pause.data` must include `voting_data`, and its wait kind is a `VotingWait`."""

    approvers: People | None = None
    """Slack user ids, addresses, `{group: NAME}` or `{user: ID}`. By default, anyone of the app's
    Slack team who is in the channel."""
    quorum: Templated[_Quorum] = 1
    """How many different people must approve, or `all`. One rejection ends it. Giving it adds the
    output `decisions`."""
    order: Templated[Literal["parallel", "sequential"]] = "parallel"
    """With `sequential` everyone must approve, and each is asked once the one before has."""
    delegable: Templated[bool] = True
    """Whether an approver's delegate may decide in their place."""
    allow_requester: Templated[bool] = False
    """Lets the Job's requester decide, if they are among the approvers."""
    exclude: Templated[Annotated[ListOf[_PersonField], Field(max_length=MAX_EXCLUDED)]] = []
    """Who may not decide, besides the Job's requester."""
    reminders: Templated[Annotated[ListOf[DelayAfterStart], Field(max_length=MAX_REMINDERS)]] = []
    """When to ask again those who haven't answered, counted from the start of the wait."""
    escalate: Escalation | None = None
    """Asks more people if it is still open after a while."""
    options: AnswerOptions = []
    """Further answers, such as "Send back". Each ends the wait with `approved: false`, and follows
    only the edges that are labelled with its id."""

    approves = True

    def fixed_outputs(self, approved: bool) -> dict[str, Json]:
        """Return the outputs that have fixed values after an approval, or after a rejection."""
        raise NotImplementedError

    def answered_routes(self) -> list[Route]:
        return [
            replace(APPROVED, output=self.fixed_outputs(approved=True)),
            replace(REJECTED, output=self.fixed_outputs(approved=False)),
            *(self._option_route(option.id) for option in self.options),
        ]

    def _option_route(self, id: str) -> Route:
        output = self.fixed_outputs(approved=False) | {"decision": id}
        return Route(frozenset({id}), f"{OPTION} {quoted(id)}", output=output, needs_edge=True)

    def _check_option_edges(self, definition: Definition) -> Iterator[FieldDiagnostic]:
        """Demand an edge for each option, unless the Job's `output` hands the decision on."""
        slots = definition.output.slots if definition.output else ()
        read = {path for slot in slots for path in slot.template.references}
        if read & {("steps", self.id), ("steps", self.id, "decision")}:
            return
        for option in self.options:
            if option.id not in definition.graph_of(self.id).labels(self.id):
                edge = f"{{from: {self.id}, to: …, label: {option.id}}}"
                message = f"No edge follows the option {quoted(option.id)}. Add {edge}."
                yield FieldDiagnostic("options", message)

    def output_shapes(self) -> dict[str, Shape]:
        decision = Shape(choices=("approve", "reject", *(option.id for option in self.options)))
        vote = record(
            "respondent", "comment", "decidedAt", "route", "onBehalfOf", decision=decision
        )
        return {"decisions": Shape(element=vote)} if self._lists_decisions else {}

    def output_names(self) -> Collection[str]:
        return [
            *(self.outputs or ()),
            "onBehalfOf",
            *(["decisions"] if self._lists_decisions else []),
        ]

    @property
    def _lists_decisions(self) -> bool:
        return bool({"quorum", "order"} & self.model_fields_set)

    @property
    def _needs_all(self) -> bool:
        return self.quorum == ALL or self.order == "sequential"

    def _order_errors(self) -> Iterator[FieldDiagnostic]:
        has_count = "quorum" in self.model_fields_set and isinstance(self.quorum, int)
        if self.order == "sequential" and has_count:
            message = 'With "order: sequential" everyone must approve. Write "quorum: all".'
            yield FieldDiagnostic("quorum", message)
        if self._needs_all and self.approvers is None:
            yield FieldDiagnostic("approvers", "For everyone to approve, list the approvers.")

    def check_among(self, definition: Definition) -> Iterator[FieldDiagnostic]:
        yield from super().check_among(definition)
        yield from self._check_option_edges(definition)
        if isinstance(timeout := self.time_allowed(), Duration):
            yield from self._check_timers(timeout, definition)
        yield from self._order_errors()
        reserves = self.escalate.to if self.escalate else []
        if is_literal(self.quorum) and _all_text(self.approvers) and _all_text(reserves):
            exclude = self.exclude if is_literal(self.exclude) else ()
            approvers, excluded, extra = (
                [Person.written(name) for name in names if isinstance(name, str)]
                for names in (self.approvers or (), exclude, reserves)
            )
            try:
                self._rules(approvers, excluded, extra).check_reachable(escalates_in_time=True)
            except InvalidError as error:
                field = "quorum" if self._lists_decisions else "exclude"
                yield FieldDiagnostic(field, error.message)

    def _check_timers(self, timeout: Duration, definition: Definition) -> Iterator[FieldDiagnostic]:
        timers = [("reminders", at) for at in self.reminders] if is_literal(self.reminders) else []
        if self.escalate:
            timers.append(("escalate.after", self.escalate.after))
        allowed = self.length(timeout, definition)
        for field, after in timers:
            if is_literal(after) and self.length(after, definition) >= allowed:
                late = f'"{after.text}" is not before the deadline, "{timeout.text}".'
                yield FieldDiagnostic(field, f"{late} Both count from the start of the wait.")

    def _rules(
        self,
        approvers: Iterable[Person],
        excluded: Iterable[Person],
        reserves: Iterable[Person],
        requesters: Iterable[Person] = (),
    ) -> VotingRules:
        return VotingRules(
            quorum=self.quorum if isinstance(self.quorum, int) else 1,
            open_to_all=self.approvers is None,
            approvers=tuple(approvers),
            excluded=tuple(excluded),
            reserves=tuple(reserves),
            requesters=tuple(requesters),
            needs_all=self._needs_all,
            sequential=self.order == "sequential",
            delegable=self.delegable,
        ).normalized()

    def excluded_addresses(self, input: Json) -> list[str]:
        given = [self.source.inputs.get("exclude")]
        for slot in self.slots:
            if slot.path[0] == "exclude":
                # What needs more than the input is looked up when the wait begins.
                with suppress(TemplateError):
                    given.append(slot.template.render({"input": input}))
        names = [name for each in given for name in (each if isinstance(each, list) else [each])]
        found = []
        for name in (name for name in names if isinstance(name, str)):
            with suppress(ValueError):
                found.append(parse_address(name))
        return found[:MAX_EXCLUDED]

    def voting_rules(self, run: StepRun) -> VotingRules:
        """Look up the people whom it names, as they are now."""
        for error in self._order_errors():
            raise InvalidError("invalid_value", f"{error.field}: {error.message}")
        directory = people_directory(run)
        rules = self._rules(
            directory.to_ask(self.approvers or ()),
            directory.to_exclude(self.exclude, self.id),
            directory.to_ask(self.escalate.to if self.escalate else ()),
            () if self.allow_requester else directory.requesters(),
        )
        if (count := len(rules.approvers) + len(rules.reserves)) > MAX_ASKED:
            message = f"It would ask {count:,} people, and the limit is {MAX_ASKED:,}."
            raise InvalidError("too_many_approvers", message)
        return rules

    def voting_data(self, run: StepRun, deadline: datetime, rules: VotingRules) -> VotingData:
        """Build the data that every approval stores, or raise if the quorum is out of reach."""
        if self.approvers is None and getattr(run.definition.node(self.id), "approvers", None):
            raise InvalidError("invalid_value", "approvers: Its template gave null.")
        escalates_at = self.deadline(self.escalate.after, run) if self.escalate else None
        rules.check_reachable(escalates_in_time=bool(escalates_at and escalates_at < deadline))
        reminders = sorted({self.deadline(after, run) for after in self.reminders})
        return {
            "panel": rules.as_json(),
            "remindAt": [moment.isoformat() for moment in reminders],
            "escalateAt": escalates_at.isoformat() if escalates_at else None,
            "listsDecisions": self._lists_decisions,
            "options": [dict(option) for option in self.options],
        }


def _all_text(names: Sequence[object] | None) -> bool:
    """Tell whether these people are known on saving: none is a template, a group or a user."""
    return is_literal(names) and all(isinstance(name, str) for name in names or ())
