"""A scope in its surroundings, and the variables that templates see from there."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from workflows.definition.analysis.ordering import walk
from workflows.definition.graph import Definition, Graph
from workflows.definition.outcomes import ERROR
from workflows.definition.values import Json
from workflows.engine.interpreter.records import Reader, StepRecord, Writes
from workflows.engine.interpreter.state import Index, NodeState, Scope


class Lazy(Mapping[str, Any]):
    """A mapping that reads a value only when a template asks for it."""

    def __init__(self, keys: Callable[[], Iterable[str]], read: Callable[[str], Any]) -> None:
        self._keys, self._read = keys, read

    def __getitem__(self, key: str) -> Any:
        return self._read(key)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys(self._keys()))

    def __len__(self) -> int:
        return len(set(self._keys()))


@dataclass(slots=True)
class Frame:
    definition: Definition
    reader: Reader
    writes: Writes
    graph: Graph
    scope: Scope
    index: Index = ()
    # For a loop item: the frame that holds the loop, and the loop's id.
    outer: tuple[Frame, str] | None = None

    def step_id(self, node_id: str) -> UUID:
        return self.reader.step_id(node_id, self.index)

    @property
    def has_ended(self) -> bool:
        return self.scope.ended == len(self.graph.nodes)

    def record(self, node_id: str) -> StepRecord:
        """Returns this turn's record of an open step, with which to end it."""
        step_id = self.step_id(node_id)
        if step := self.writes.record(step_id):
            return step
        return self.writes.ended.setdefault(step_id, StepRecord(step_id, node_id, self.index))

    def item(self, loop_id: str, position: int, scope: Scope) -> Frame:
        body, index = self.definition.body(loop_id), (*self.index, position)
        return Frame(self.definition, self.reader, self.writes, body, scope, index, (self, loop_id))

    def find(self, node_id: str, index: Index) -> Frame | None:
        """Finds, from the root frame, the one that holds this step, unless its item has ended."""
        frame = self
        for loop_id, position in zip(self.definition.enclosing(node_id), index, strict=True):
            loop = frame.scope.marks[loop_id].loop
            if loop is None or position not in loop.live:
                return None
            frame = frame.item(loop_id, position, loop.live[position])
        return frame

    def outwards(self) -> Iterator[Frame]:
        yield self
        if self.outer:
            yield from self.outer[0].outwards()

    def variables(self) -> Mapping[str, Any]:
        names: dict[str, Callable[[], Any]] = {
            "input": lambda: self.reader.start()["input"],
            "context": self.context,
            "steps": lambda: Lazy(self._steps_with_output, self._step),
            "job": lambda: self.reader.job_variables,
        }
        if self.outer:
            (frame, loop_id), position = self.outer, self.index[-1]
            names["index"] = lambda: position
            names["item"] = lambda: frame.input(loop_id)["items"][position]
            names["previous"] = lambda: frame._previous(loop_id, position)
        return Lazy(names.keys, lambda name: names[name]())

    def context(self) -> Mapping[str, Json]:
        def read(key: str) -> Json:
            for layer in self._context_layers():
                if key in layer:
                    return layer[key]
            raise KeyError(key)

        return Lazy(lambda: (key for layer in self._context_layers() for key in layer), read)

    def input(self, node_id: str) -> Json:
        record = self.writes.begun.get(self.step_id(node_id))
        return record.input if record else self.reader.step_input(self.step_id(node_id))

    def output(self, node_id: str) -> Json:
        text = self.scope.marks[node_id].output
        if text is None:
            record = self.writes.record(self.step_id(node_id))
            if record is None or (text := record.visible_text) is None:
                return self.reader.step_output(self.step_id(node_id))
        return json.loads(text)

    def results(self, loop_id: str, positions: Iterable[int]) -> list[Json]:
        """Builds the results of a loop's finished items from their steps."""
        body = self.definition.body(loop_id)
        return [_item_result(body, steps) for steps in self._item_steps(body, positions)]

    def ended_items(self, loop_id: str, positions: Iterable[int] | None = None) -> Iterator[Frame]:
        """Rebuilds finished items from their steps: by default all, of a loop that has ended."""
        body = self.definition.body(loop_id)
        if positions is None:
            positions = range(len(self.output(loop_id)["results"]))
        for position in positions:
            steps = {step.node_id: step for step in self._item_steps(body, [position])[0]}
            marks = {
                id: NodeState(steps[id].status, steps[id].labels, steps[id].visible_text)
                for id in walk(body).order
                if id in steps
            }
            yield self.item(loop_id, position, Scope(marks))

    def _item_steps(self, body: Graph, positions: Iterable[int]) -> list[list[StepRecord]]:
        step_id, writes = self.reader.step_id, self.writes
        items = [
            [step_id(node_id, (*self.index, position)) for node_id in body.nodes]
            for position in positions
        ]
        stored = self.reader.steps([id for ids in items for id in ids if id not in writes.begun])
        return [[s for id in ids if (s := writes.record(id) or stored.get(id))] for ids in items]

    def _context_layers(self) -> Iterator[Mapping[str, Json]]:
        for frame in self.outwards():
            for node_id, mark in reversed(frame.scope.marks.items()):
                if mark.status == "completed" and frame.graph.nodes[node_id].writes_context:
                    yield frame.output(node_id)
        yield self.reader.start()["context"]

    def _steps_with_output(self) -> Iterator[str]:
        for frame in self.outwards():
            yield from (id for id, mark in frame.scope.marks.items() if mark.has_output)

    def _step(self, node_id: str) -> Json:
        for frame in self.outwards():
            mark = frame.scope.marks.get(node_id)
            if mark and mark.has_output:
                return frame.output(node_id)
        raise KeyError(node_id)

    def _previous(self, loop_id: str, position: int) -> Json:
        loop = self.scope.marks[loop_id].loop
        # Among items that run side by side, none is reliably the previous one.
        if position == 0 or loop is None or loop.batch_size > 1:
            return None
        return self.results(loop_id, [position - 1])[0]


def _item_result(body: Graph, steps: Iterable[StepRecord]) -> Json:
    result = {}
    for step in steps:
        if step.error and ERROR not in body.labels(step.node_id):
            return {"error": {**step.error_data, "nodeId": step.node_id}}
        if (text := step.visible_text) is not None:
            result[step.node_id] = json.loads(text)
    return result
