"""Works out the edits that add a snippet. They only insert, so comments and layout stay."""

import json
import textwrap
from typing import NamedTuple

from workflows.definition.editing.outline import (
    Entry,
    Outline,
    Part,
    column_of,
    end_of_line,
    id_of,
)
from workflows.definition.editing.snippets import Samples, snippet_for
from workflows.definition.editing.survey import Survey
from workflows.definition.loader import load_document
from workflows.definition.outcomes import UNLABELLED
from workflows.errors import InvalidError

_ORDER_OF_LABELS = (UNLABELLED, "approved", "true")


class Edit(NamedTuple):
    # Offsets in the text as it was. They differ only to replace a `null` or a `[]`.
    start: int
    end: int
    text: str


class Insertion(NamedTuple):
    # Last first, so that each leaves the offsets of the others right.
    edits: list[Edit]
    node_id: str
    # The node that leads to the new one, if any, and that edge's label.
    follows: str | None
    label: str

    def applied_to(self, text: str) -> str:
        for edit in self.edits:
            text = text[: edit.start] + edit.text + text[edit.end :]
        return text


def insert_node(text: str, cursor: int, type_name: str, samples: Samples) -> Insertion:
    """Add a snippet with an edge from the node at the cursor, or else from the last one to run."""
    outline = Outline(text)
    if outline.root.kind != "mapping" and outline.root.text:
        raise InvalidError("invalid_document", 'A definition is a mapping with "slug" and "nodes".')
    nodes = list(outline.nodes())
    snippet = snippet_for(type_name, samples, {id_of(item) or "" for _, item in nodes})
    survey = Survey(outline.data())
    owner, before = _node_at(text, cursor, nodes) or (outline.root, None)
    follows = id_of(before) if before else _end_of_success(survey)
    label = _label_for_success(survey, follows) if follows else None
    edges = snippet.edges
    if label is None:
        follows = None
    else:
        labelled = f", label: {_scalar(label)}" if label else ""
        edges = f"- {{from: {follows}, to: {snippet.first_id}{labelled}}}\n{edges}"
    edits = [_add_items(text, owner, "nodes", snippet.nodes, before)]
    edits += [_add_items(text, owner, "edges", edges)] if edges else []
    # Of two at one place, the one that is applied last comes to stand first.
    edits = sorted(edits, key=lambda edit: edit.start)[::-1]
    return Insertion(edits, snippet.first_id, follows, label or UNLABELLED)


def _node_at(text: str, cursor: int, nodes: list[tuple[Part, Entry]]) -> tuple[Part, Entry] | None:
    """Find the innermost node that holds the cursor, or else the last one on its line."""
    line_start, line_end = cursor - column_of(text, cursor), end_of_line(text, cursor)
    near = [each for each in nodes if each[1].start <= line_end and line_start <= each[1].value.end]
    around = [each for each in near if each[1].start <= cursor <= each[1].value.end]
    shares_line = any(owner.in_flow and owner.start >= line_start for owner, _ in near)
    return next(reversed(around if shares_line else near), None)


def _end_of_success(survey: Survey) -> str | None:
    """Find the last node that can be followed on the way that is taken when all goes well."""
    graph = survey.definition.graph
    last, id = None, next(iter(graph.starts), None)
    while id and (label := _label_for_success(survey, id)) is not None:
        onward = (edge.target for edge in graph.outgoing[id] if edge.label in (label, UNLABELLED))
        last, id = id, next(onward, None)
    return last


def _label_for_success(survey: Survey, id: str) -> str | None:
    """Choose the label that is followed when all went well, and never after a "no"."""
    routes = survey.routes(survey.definition.node(id)) if id in survey.definition.ids else []
    after_no = {label for route in routes if route.negative for label in route.labels}
    good = [label for route in routes if not route.negative for label in sorted(route.labels)]
    safe = [label for label in good if label not in after_no] or good
    return next((label for label in (*_ORDER_OF_LABELS, *safe) if label in safe), None)


def _scalar(text: str) -> str:
    is_word = text.isidentifier() and text.lower() not in ("true", "false", "null")
    return text if is_word else json.dumps(text, ensure_ascii=False)


def _add_items(text: str, owner: Part, key: str, items: str, after: Entry | None = None) -> Edit:
    """Add the items of a YAML list to the list under `key`, in the style that it is written in."""
    entry = owner.entry(key)
    if entry and entry.value.kind == "list" and entry.value.entries:
        after = after or entry.value.entries[-1]
        if entry.value.in_flow:
            return _add_in_flow(text, after, _as_json(items))
        return _add_lines(text, after.value.end, items, column_of(text, after.start))
    if entry and (not entry.has_colon or entry.value.entries or entry.value.value is not None):
        raise InvalidError("invalid_document", f'Make "{key}" a list first.')
    if owner.in_flow:
        listed = f"[{', '.join(_as_json(items))}]"
        if entry:
            return Edit(entry.value.start, entry.value.end, listed)
        if not owner.entries:
            raise InvalidError("invalid_document", 'Write the "slug" first.')
        return _add_in_flow(text, owner.entries[-1], [f'"{key}": {listed}'])
    indent = column_of(text, owner.start) if owner.entries else 0
    if entry is None:
        end = owner.end if owner.entries else len(text)
        return _add_lines(text, end, f"{key}:\n{textwrap.indent(items, '  ')}", indent)
    added = _add_lines(text, entry.value.end, items, indent + 2)
    return Edit(entry.value.start, added.end, text[entry.value.end : added.end] + added.text)


def _add_lines(text: str, offset: int, lines: str, indent: int) -> Edit:
    end = end_of_line(text, offset)
    return Edit(end, end, "\n" + textwrap.indent(lines, " " * indent).rstrip("\n"))


def _add_in_flow(text: str, after: Entry, members: list[str]) -> Edit:
    indent = text[after.start - column_of(text, after.start) : after.start]
    separator = ", " if indent.strip() else f",\n{indent}"
    return Edit(after.value.end, after.value.end, "".join(separator + each for each in members))


def _as_json(items: str) -> list[str]:
    return [json.dumps(item, ensure_ascii=False) for item in load_document(items).data]
