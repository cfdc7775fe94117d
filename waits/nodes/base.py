"""What every waiting node shares: a deadline within limits, and what happens when it comes."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, ClassVar, Literal, TypeAlias

from pydantic import AfterValidator

from workflows.definition.fields import Templated, WhenField
from workflows.definition.graph import Graph
from workflows.definition.node import Node, Remark, Route, StepRun
from workflows.definition.outcomes import TIMEOUT, Done, Ending, Failed
from workflows.definition.timing import Duration, When
from workflows.definition.values import Json
from workflows.errors import InvalidError


@dataclass(frozen=True)
class Span:
    """How long a kind of wait may be."""

    least: timedelta
    most: timedelta
    words: str

    def check(self, when: When) -> When:
        if isinstance(when, Duration) and not self.least <= when.nominal <= self.most:
            raise ValueError(self._refusal(when))
        return when

    def deadline(self, when: When, run: StepRun) -> datetime:
        """A timestamp can only be judged here. A past one is due at once."""
        deadline = when.resolve(run.now, run.definition.zone)
        if not isinstance(when, Duration) and deadline - run.now > self.most:
            raise InvalidError("invalid_value", self._refusal(when))
        return deadline

    def _refusal(self, when: When) -> str:
        return f'"{when.text}" is past the limit: this wait may last {self.words}.'


ANSWER_SPAN = Span(timedelta(minutes=1), timedelta(days=30), "from 1 minute to 30 days")
TIMER_SPAN = Span(timedelta(), timedelta(days=3653), "up to 10 years")

AnswerTime: TypeAlias = Templated[Annotated[WhenField, AfterValidator(ANSWER_SPAN.check)]]
TimerTime: TypeAlias = Templated[Annotated[WhenField, AfterValidator(TIMER_SPAN.check)]]


class WaitNode(Node):
    waits = True
    span: ClassVar[Span] = TIMER_SPAN

    def deadline(self, when: When, run: StepRun) -> datetime:
        return self.span.deadline(when, run)


class AnswerWait(WaitNode):
    """A wait for an answer that may not come. The answered and timeout paths never both run."""

    on_timeout: Literal["branch", "fail"] = "branch"

    span = ANSWER_SPAN

    def answered_routes(self) -> list[Route]:
        raise NotImplementedError

    def fallback_route(self) -> Route | None:
        """Where a timeout leads when no edge is labelled for it. None fails the step."""
        return None

    def routes(self, labels: Collection[str]) -> list[Route]:
        route = self._timeout_route(labels)
        return [*self.answered_routes(), *([route] if route else [])]

    def check(self, graph: Graph) -> Iterator[Remark]:
        if self.on_timeout == "branch" and TIMEOUT not in graph.labels(self.id):
            result = "go on as if unanswered" if self.fallback_route() else "fail"
            message = f'No edge is labelled "timeout", so at the deadline the step will {result}.'
            yield Remark("onTimeout", message, warning=True)

    def at_deadline(self, run: StepRun, output: Json) -> Ending:
        if route := self._timeout_route(run.graph.labels(self.id)):
            return Done(output, tuple(sorted(route.labels)))
        if self.on_timeout == "fail":
            return Failed("wait_timeout", "No answer came before the deadline.")
        message = 'No answer came before the deadline, and no edge is labelled "timeout".'
        return Failed("timeout_edge_missing", message)

    def _timeout_route(self, labels: Collection[str]) -> Route | None:
        if self.on_timeout == "fail":
            return None
        if self.on_timeout == "branch" and TIMEOUT in labels:
            return Route(frozenset({TIMEOUT}))
        return self.fallback_route()
