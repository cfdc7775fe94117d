"""What may be typed at the cursor, and the help for the field that the cursor is in."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from workflows.definition.editing.field_help import Field, document_field, node_field
from workflows.definition.editing.outline import CURSOR, Entry, Outline, Part, id_of
from workflows.definition.editing.survey import Survey
from workflows.definition.fields import label_text
from workflows.definition.registry import node_kinds
from workflows.definition.rendering import with_values
from workflows.definition.shapes import UNKNOWN, Shape
from workflows.definition.slots import Path
from workflows.definition.templates.filters import FILTER_NAMES
from workflows.definition.values import Json

_WORD = re.compile(r"[\w-]*")
_NAME = re.compile(r"[A-Za-z_][\w-]*")
_PLAIN_TEXT = re.compile(r"\w(?:[\w .@/-]*\w)?")
_PATH_BEFORE = re.compile(r"(?:[\w-]++(?:\[[^\]]*+\])*+\.)++\Z")
# It stands in for the template that is being typed, which would not compile.
_SOME_TEMPLATE = "{{ job.id }}"


class Offer(NamedTuple):
    name: str
    # What is put into the text.
    text: str
    summary: str = ""
    description: str = ""


@dataclass
class Completion:
    # The part of the text that an offer replaces. It is for the editor to match them against it.
    start: int
    end: int
    offers: list[Offer] = field(default_factory=list)
    # About the field that the cursor is in.
    help: Offer | None = None


def complete(text: str, cursor: int) -> Completion:
    text = text.replace(CURSOR, " ")
    outline = Outline(text[:cursor] + CURSOR + text[cursor:])
    whole: list[tuple[Path, Entry]] = [((), Entry("", 0, outline.root))]
    for path, entry in [*whole, *outline.walk()]:
        for part in filter(None, (entry.key, entry.value)):
            if CURSOR in part.text:
                return _Cursor(outline, cursor, path, entry, part).complete()
    return Completion(cursor, cursor)


class _Cursor:
    """The cursor, in the scalar `part`, which is the key or the value of the entry at `path`."""

    def __init__(self, outline: Outline, at: int, path: Path, entry: Entry, part: Part) -> None:
        self._outline, self._at, self._path, self._entry = outline, at, path, entry
        self._part, self._data = part, outline.data()
        self._document = document_field(self._data)
        self._before, _, self._after = part.text.partition(CURSOR)
        self._quote = self._before[:1] if self._before.startswith(("'", '"')) else ""
        self._is_json = outline.root.in_flow and bool(
            re.match(r'\{\s*["\0]', outline.text.lstrip())
        )

    def complete(self) -> Completion:
        if self._part is self._entry.key:
            found = self._whole_scalar(self._keys(self._path[:-1]))
        elif (expression := self._expression()) is not None:
            found = self._in_expression(expression)
        elif self._may_begin_mapping() and (keys := list(self._keys(self._path))):
            found = self._whole_scalar(keys)
        else:
            found = self._whole_scalar(self._values())
        found.help = self._help()
        return found

    def _whole_scalar(self, offers: Iterable[Offer]) -> Completion:
        start = self._part.start + len(self._quote)
        is_closed = bool(self._quote) and self._after.endswith(self._quote)
        end = self._part.end - len(CURSOR) if is_closed else self._word_end()
        return Completion(start, end, list(offers))

    def _word_end(self) -> int:
        return self._at + len(_WORD.findall(self._after)[0])

    def _written(self, value: Json) -> str:
        """Write a value so that it fits what is already there, such as an opening quote."""
        text = label_text(value)
        if self._quote:
            return json.dumps(text)[1:] if self._quote == '"' else text.replace("'", "''") + "'"
        is_plain = not isinstance(value, str) or (not self._is_json and _PLAIN_TEXT.fullmatch(text))
        gap = " " if self._outline.text[: self._part.start].endswith(":") else ""
        return gap + (text if is_plain else json.dumps(text, ensure_ascii=False))

    def _may_begin_mapping(self) -> bool:
        """Tell whether a word here could be a first key: after a dash, or on a line of its own."""
        key = self._entry.key
        is_below_key = key is None or "\n" in self._outline.text[key.end : self._part.start]
        return is_below_key and not self._part.in_flow and not self._is_list_without_dash()

    def _is_list_without_dash(self) -> bool:
        return self._document.at(self._path).type_name() == "list"

    def _keys(self, path: Path) -> Iterator[Offer]:
        mapping = next(
            (e.value for at, e in self._outline.walk() if at == path), self._outline.root
        )
        written = {entry.name for entry in mapping.entries if entry is not self._entry}
        has_colon = self._part is self._entry.key and self._entry.has_colon
        members = self._document.at(path).members().items()
        for name, member in sorted(members, key=lambda each: not each[1].is_required):
            if name not in written:
                text = self._written(name) + ("" if has_colon else ": ")
                yield Offer(name, text, member.summary(), member.description())

    def _values(self) -> Iterator[Offer]:
        path = self._path
        if self._is_node_type(path):
            for name in sorted(node_kinds()):
                yield Offer(name, self._written(name), "", node_field(name).description())
        elif path[-3:-2] == ("edges",) and self._is_graph(path[:-3]):
            yield from self._edge_values(path[:-3], _data_at(self._data, path[:-1]))
        else:
            for choice in self._document.at(path).choices():
                yield Offer(label_text(choice), self._written(choice))

    def _is_node_type(self, path: Path) -> bool:
        return path[-1:] == ("type",) and self._document.at(path[:-1]).is_node

    def _is_graph(self, path: Path) -> bool:
        return not path or self._document.at(path).is_node

    def _edge_values(self, owner: Path, edge: Json) -> Iterator[Offer]:
        name, edge = self._path[-1], edge if isinstance(edge, dict) else {}
        if name in ("from", "to"):
            other = edge.get("to" if name == "from" else "from")
            for path, entry in self._outline.walk():
                if path[:-1] == (*owner, "nodes") and (id := id_of(entry)) and id != other:
                    kind = _data_at(self._data, (*path, "type"))
                    yield Offer(id, self._written(id), label_text(kind or ""))
        elif name == "label":
            # What is typed so far must not count as a label that the node already has.
            survey = Survey(self._data_with(None))
            if (source := edge.get("from")) in survey.definition.ids:
                labels = survey.labels(survey.definition.node(source))
                yield from (Offer(label, self._written(label)) for label in labels)

    def _data_with(self, value: Json) -> Json:
        with suppress(LookupError, TypeError):
            return with_values(self._data, {self._path: value})
        return self._data

    def _expression(self) -> str | None:
        """Return the template's expression up to the cursor, or None if the cursor is in none."""
        before = self._before
        opened = max(before.rfind("{{"), before.rfind("{%"))
        if opened > max(before.rfind("}}"), before.rfind("%}")):
            return before[opened + 2 :]
        if opened < 0 and self._document.at(self._path).is_condition:
            return before[len(self._quote) :].lstrip("|>")
        return None

    def _in_expression(self, expression: str) -> Completion:
        word = _WORD.findall(expression[::-1])[0]
        before = expression[: len(expression) - len(word)][-500:]
        found = Completion(self._at - len(word), self._word_end())
        if expression.count("'") % 2 or expression.count('"') % 2:
            return found
        if before.rstrip().endswith("|"):
            found.offers = [Offer(name, name, "filter") for name in sorted(FILTER_NAMES)]
            return found
        path = _PATH_BEFORE.search(before)
        shape = Shape(self._variables())
        for segment in re.findall(r"\[[^\]]*\]|[\w-]+", path[0] if path else ""):
            name = segment.strip("[]'\"")
            shape = shape.any_member() if name.isdecimal() else shape.member(name) or UNKNOWN
        members = shape.members or {}
        if shape.element:
            members = {"first": shape.element, "last": shape.element, "size": UNKNOWN}
        if path or not before.endswith("."):
            names = filter(_NAME.fullmatch, members)
            found.offers = [Offer(name, name, _summary(members[name])) for name in names]
        return found

    def _variables(self) -> dict[str, Shape]:
        survey, section = Survey(self._data_with(_SOME_TEMPLATE)), self._path[:1]
        if section == ("output",):
            return survey.end_variables()
        if section == ("stopOn",):
            return survey.start_variables()
        if node := survey.node_at(self._path):
            return survey.variables(node, survey.slot_at(node, self._path))
        return survey.end_variables() if section == ("nodes",) else {}

    def _help(self) -> Offer | None:
        """Describe the innermost field around the cursor that has a description."""
        for length in range(len(self._path), 0, -1):
            path = self._path[:length]
            name, found = path[-1], self._document.at(path)
            if self._is_node_type(path) and str(found.data) in node_kinds():
                name, found = found.data, node_field(found.data)
            elif found.is_node:
                name = str(_data_at(found.data, ("type",)))
                if name not in node_kinds():
                    continue
            if isinstance(name, str) and (description := found.description()):
                return Offer(name, "", _summary_of(found), description)
        return None


def _summary_of(found: Field) -> str:
    return "node type" if found.is_node else found.summary()


def _summary(shape: Shape) -> str:
    if shape.choices:
        return " | ".join(label_text(choice) for choice in shape.choices if choice is not None)
    return "list" if shape.element else "mapping" if shape.members else ""


def _data_at(data: Json, path: Path) -> Json:
    try:
        for name in path:
            data = data[name]
    except (LookupError, TypeError):
        return None
    return data
