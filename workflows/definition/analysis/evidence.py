"""What a template must read in order to tell a "no" from a "yes"."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from workflows.definition.children import Telling
from workflows.definition.graph import Graph
from workflows.definition.outcomes import ERROR
from workflows.definition.shapes import Origin
from workflows.definition.templates import Template, TemplateError
from workflows.definition.values import Json

# A test may count a loop's answers, so it is tried on lists of each of these lengths.
_LENGTHS = (*range(1, 26), 200)
FAILED_ITEM = {ERROR: {"code": "failed", "message": "It failed.", "nodeId": "node"}}


@dataclass(frozen=True)
class Evidence:
    # The outputs that differ between the two.
    telling: frozenset[Origin] = frozenset()
    # Steps of a loop's body that run after only one of the two, so that any trace of them tells.
    witnesses: frozenset[str] = frozenset()
    # A step, and its output after a yes and after a no. The latter is None if the step fails.
    step: str = ""
    examples: Sequence[tuple[Json, Json]] = ()
    # The outputs that the examples have right. They lack all others.
    sampled: frozenset[Origin] = frozenset()

    @classmethod
    def of_step(cls, id: str, yes: Mapping[str, Json], no: Mapping[str, Json] | None) -> Evidence:
        telling = {name for name in yes if no is None or no.get(name, yes[name]) != yes[name]}
        return cls(
            frozenset(Origin(id, name) for name in telling),
            frozenset([id] if no is None else []),
            id,
            [(yes, no)],
            frozenset(Origin(id, name) for name in ("", *yes) if no is None or name in ("", *no)),
        )

    @classmethod
    def of_child(cls, id: str, telling: Telling) -> Evidence:
        """Build the evidence of how a child ended: parts of its `output`, and any known values."""
        parts = frozenset(Origin(id, name) for name in telling.names)
        if not telling.examples:
            return cls(parts, step=id, examples=[({}, {})])
        yes, no = json.loads(telling.examples)
        whole = Origin(id, "output")
        known = map(whole.member, no) if isinstance(no, dict) else [whole.member()]
        examples = [({"output": yes}, {"output": no})]
        return cls(parts, frozenset(), id, examples, frozenset({Origin(id), whole, *known}))

    @classmethod
    def of_goal(
        cls, goal: Collection[Origin], body: Graph, retried: Iterable[Evidence]
    ) -> Evidence:
        """Build the evidence that a loop ran out: what its `until` reads, and what follows."""
        read = {origin for origin in goal if origin.step in body.nodes}
        # Where only the winner of a race has a result, it is enough to see who has one.
        witnesses = {id for origin in read for id in body.rivals(origin.step)}
        for evidence in retried:
            read |= evidence.telling
            witnesses |= evidence.witnesses
        inner = {origin for origin in goal if origin.output == "results"}
        return cls(frozenset(read - inner), frozenset(witnesses))

    def is_read_by(self, origins: Collection[Origin]) -> bool:
        return any(origin in self.telling or origin.step in self.witnesses for origin in origins)

    def seen_by(self, witnesses: Iterable[str]) -> Evidence:
        return replace(self, witnesses=self.witnesses.union(witnesses))

    def failing(self) -> Evidence:
        """Return this evidence for a "no" that goes on to fail its loop item."""
        return replace(self, examples=[(yes, None) for yes, _ in self.examples])

    def in_results(self, loop_id: str) -> Evidence:
        """Return this evidence as it shows in the `results` of the loop around the step."""
        error = Origin(loop_id, ERROR)
        fails = not self.examples or self.examples[0][1] is None
        examples = [
            (
                {"results": [{self.step: yes}] * length},
                {"results": [FAILED_ITEM if fails else {self.step: no}] * length},
            )
            for yes, no in self.examples[:1]
            for length in _LENGTHS
        ]
        sampled = self.sampled | {error, Origin(loop_id, "results")}
        telling = self.telling | {error} if fails else self.telling
        return Evidence(telling, self.witnesses, loop_id, examples, sampled)

    def try_out(
        self, template: Template, origins: frozenset[Origin]
    ) -> list[tuple[Json, Json]] | None:
        """Render the template after a yes and a no. None if it needs more than the examples."""
        is_covered = all(path[:2] == ("steps", self.step) for path in template.references)
        if not (self.examples and is_covered and origins <= self.sampled):
            return None

        def render(output: Json) -> Json:
            return template.render({"steps": {self.step: output}})

        try:
            return [(render(yes), render(no)) for yes, no in self.examples]
        except TemplateError:
            return None
