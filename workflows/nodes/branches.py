"""Nodes that choose an edge from the Job's data."""

import re
from collections.abc import Collection
from decimal import Decimal

from workflows.definition.fields import Condition, TemplatedJson, label_text
from workflows.definition.node import Node, Route, StepRun
from workflows.definition.outcomes import ERROR, UNLABELLED, Done
from workflows.definition.registry import register_node
from workflows.definition.values import Json

DEFAULT = "default"

_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")


@register_node("IF")
class If(Node):
    """Follows its `true` or its `false` edges."""

    condition: Condition
    """Such as `input.amount > 500`. It must give true or false."""

    outputs = ("result",)

    def routes(self, labels: Collection[str]) -> list[Route]:
        return [Route(frozenset({label_text(result)})) for result in (True, False)]

    def run(self, run: StepRun) -> Done:
        return Done({"result": self.condition}, (label_text(self.condition),))


@register_node("SWITCH")
class Switch(Node):
    """Follows the edges labelled with its value, or else its `default` edges."""

    value: TemplatedJson
    """What to compare with the labels."""

    outputs = ("value",)

    def routes(self, labels: Collection[str]) -> list[Route]:
        return [Route(frozenset({label})) for label in sorted(_cases(labels) | {DEFAULT})]

    def run(self, run: StepRun) -> Done:
        cases = _cases(run.graph.labels(self.id))
        chosen = label_text(self.value)
        if chosen not in cases:
            equal = (label for label in sorted(cases) if _is_number(label, self.value))
            chosen = next(equal, DEFAULT)
        return Done({"value": self.value}, (chosen,))


def _cases(labels: Collection[str]) -> set[str]:
    return set(labels) - {ERROR, UNLABELLED}


def _is_number(label: str, value: Json) -> bool:
    """A number keeps no spelling, so 9.9 chooses the label 9.90, and 1.0 the label 1."""
    is_numeric = type(value) in (int, float) and _DECIMAL.fullmatch(label) is not None
    return is_numeric and Decimal(label) == Decimal(str(value))
