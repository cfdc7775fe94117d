"""Nodes that choose an edge from the Job's data."""

from collections.abc import Collection

from workflows.definition.fields import Condition, TemplatedJson, label_text
from workflows.definition.node import Node, Route, StepRun
from workflows.definition.outcomes import ERROR, UNLABELLED, Done
from workflows.definition.registry import register_node

DEFAULT = "default"


@register_node("IF")
class If(Node):
    """Follows its `true` or its `false` edges."""

    condition: Condition

    outputs = ("result",)

    def routes(self, labels: Collection[str]) -> list[Route]:
        return [Route(frozenset({label_text(result)})) for result in (True, False)]

    def run(self, run: StepRun) -> Done:
        return Done({"result": self.condition}, (label_text(self.condition),))


@register_node("SWITCH")
class Switch(Node):
    """Follows the edges labelled with its value, or else its `default` edges."""

    value: TemplatedJson

    outputs = ("value",)

    def routes(self, labels: Collection[str]) -> list[Route]:
        return [Route(frozenset({label})) for label in sorted(_cases(labels) | {DEFAULT})]

    def run(self, run: StepRun) -> Done:
        label = label_text(self.value)
        chosen = label if label in _cases(run.graph.labels(self.id)) else DEFAULT
        return Done({"value": self.value}, (chosen,))


def _cases(labels: Collection[str]) -> set[str]:
    return set(labels) - {ERROR, UNLABELLED}
