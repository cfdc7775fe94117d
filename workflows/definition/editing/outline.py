"""Reads as much as it can of half-typed YAML or JSON, and keeps where each part starts and ends.

A real parser stops at the first mistake. This one decides only what to offer and where to insert,
and never what a definition means: that is the loader's job.
"""

import json
import re
from bisect import bisect
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from workflows.definition.loader import load_document, scalar_value
from workflows.definition.parse_events import Event, ParseError
from workflows.definition.slots import Path
from workflows.definition.values import MAX_DEPTH, MAX_VALUE_BYTES, Json
from workflows.errors import EzFlowError

# Put into the text at the cursor, so that even an empty place is a part. No definition holds it.
CURSOR = "\0"

_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+'""", re.DOTALL)
_AFTER_QUOTED = re.compile(r"[ \t]*(?:[,:\]}#]|$)", re.MULTILINE)
_GAP = re.compile(r"(?:\s++|#.*+|^---(?=\s|\Z)|&[\w-]++)*+", re.MULTILINE)
_GAP_IN_LINE = re.compile(r"(?:[ \t]++|#.*+|&[\w-]++)*+")
_DASH = re.compile(r"-(?=\s|\Z)")
_PLAIN_KEY = r"""[^\s"'\[{](?:[ \t]++(?!#)|(?!:\s)[^ \t\n])*?"""
_KEY = re.compile(rf"""("[^"\n]*+"|'[^'\n]*+'|{_PLAIN_KEY})[ \t]*+:(?=[\s\0]|\Z)""")
_PLAIN = re.compile(r"(?:(?![ \t]#).)*")
_PLAIN_IN_FLOW = re.compile(r"(?:\{\{[^{}\n]*+(?:\}\})?|(?![ \t]#|:(?:[\s,\0]|\Z))[^,\[\]{}\n])*+")
_REST_IN_FLOW = re.compile(r"[^,\]}\n]*")
_NEXT_LINE = re.compile(r"[ \t]*+\n\s*+")
_CLOSERS = {"[": "]", "{": "}"}


@dataclass
class Part:
    kind: Literal["mapping", "list", "scalar"]
    start: int
    end: int
    entries: list["Entry"] = field(default_factory=list)
    # Written with brackets, or inside them.
    in_flow: bool = False
    # For a scalar, as it was typed.
    text: str = ""

    @property
    def value(self) -> Json:
        """A scalar's value, without the cursor."""
        text = self.text.replace(CURSOR, "")
        if text.startswith(("|", ">")):
            return text.partition("\n")[2].strip()
        if text.startswith('"'):
            with suppress(ValueError):
                return scalar_value(Event("quoted", 0, json.loads(text)))
        if text.startswith(("'", '"')):
            return text[1:].removesuffix(text[0]).replace("''", "'")
        return scalar_value(Event("plain", 0, text))

    def entry(self, name: str) -> "Entry | None":
        return next((entry for entry in self.entries if entry.name == name), None)


class Entry(NamedTuple):
    """A member of a mapping, or an item of a list."""

    # Its key, or its position.
    name: str | int
    # Where its key or its dash is.
    start: int
    value: Part
    key: Part | None = None
    has_colon: bool = True


class Outline:
    def __init__(self, text: str) -> None:
        self.text = text
        self.root = Part("scalar", 0, 0)
        if len(text) <= MAX_VALUE_BYTES:
            with suppress(ParseError):
                self.root = _Reader(text).block(-1, 0)

    def data(self) -> Json:
        """Build plain values. A key without a value is left out, as it is still being typed."""
        if any(entry.value.text.startswith("*") for _, entry in self.walk()):
            with suppress(EzFlowError):  # Only the loader follows aliases.
                return load_document(self.text.replace(CURSOR, "")).data
        return _data(self.root)

    def walk(self, part: Part | None = None, path: Path = ()) -> Iterator[tuple[Path, Entry]]:
        for entry in (part or self.root).entries:
            yield (*path, entry.name), entry
            yield from self.walk(entry.value, (*path, entry.name))

    def nodes(self, owner: Part | None = None) -> Iterator[tuple[Part, Entry]]:
        """Yield each node after its owner, which is the workflow or a loop, with that owner."""
        owner = owner or self.root
        listed = owner.entry("nodes")
        for item in listed.value.entries if listed and listed.value.kind == "list" else ():
            yield owner, item
            yield from self.nodes(item.value)

    def node_lines(self) -> dict[str, tuple[int, int]]:
        """Map each node's id to its first and last line, counted from 1."""
        lines, line, offset = {}, 1, 0
        for _, item in self.nodes():
            line, offset = line + self.text.count("\n", offset, item.start), item.start
            if id := id_of(item):
                lines[id] = (line, line + self.text.count("\n", offset, item.value.end))
        return lines


def id_of(node: Entry) -> str | None:
    id = node.value.entry("id")
    return id.value.text.replace(CURSOR, "").strip("\"'") if id else None


def column_of(text: str, offset: int) -> int:
    return offset - text.rfind("\n", 0, offset) - 1


def end_of_line(text: str, offset: int) -> int:
    end = text.find("\n", offset)
    return len(text) if end < 0 else end


def _data(part: Part) -> Json:
    if part.kind == "list":
        return [_data(entry.value) for entry in part.entries]
    if part.kind == "mapping":
        members = ((entry.name, _data(entry.value)) for entry in part.entries)
        return {name: value for name, value in members if value is not None}
    try:
        return part.value
    except ParseError:
        return None


class _Reader:
    """In each method, `indent` is the column of the key or dash that the part belongs to."""

    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        # JSON may be one long line, in which looking back from each token would be slow.
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def _match_end(self, pattern: re.Pattern[str], start: int) -> int:
        match = pattern.match(self._text, start)
        return match.end() if match else start

    def _next(self) -> tuple[int, int]:
        """Find the next token's offset and column. At the end, the column is -1."""
        at = self._match_end(_GAP, self._at)
        line_start = self._line_starts[bisect(self._line_starts, at) - 1]
        return at, at - line_start if at < len(self._text) else -1

    def _scalar(self, start: int, end: int, in_flow: bool = False) -> Part:
        text = self._text[start:end].rstrip()
        self._at = end
        return Part("scalar", start, start + len(text), in_flow=in_flow, text=text)

    def _check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise ParseError(self._at, "it is nested too deeply")

    def block(self, indent: int, depth: int, after_key: bool = False) -> Part:
        self._check_depth(depth)
        at, column = self._next()
        is_item = bool(_DASH.match(self._text, at))
        if column < indent + (0 if is_item and after_key else 1):
            return self._scalar(self._at, self._at)
        self._at = at
        if is_item:
            return self._list(column, depth)
        if _KEY.match(self._text, at) or self._is_unfinished_first_key(column):
            return self._mapping(column, depth)
        return self._inline(indent, depth)

    def _is_unfinished_first_key(self, column: int) -> bool:
        below = self._match_end(_GAP, end_of_line(self._text, self._at))
        is_aligned = column_of(self._text, below) == column
        is_word = self._text[self._at] not in "[{"
        return is_word and is_aligned and bool(_KEY.match(self._text, below))

    def _list(self, column: int, depth: int) -> Part:
        part = Part("list", self._at, self._at)
        while (found := self._next())[1] >= column:
            at = found[0]
            if _DASH.match(self._text, at):
                self._at = at + 1
                item = self.block(found[1], depth + 1)
                part.entries.append(Entry(len(part.entries), at, item))
                part.end = item.end
            elif found[1] == column and _KEY.match(self._text, at):
                break  # The next key of a mapping that doesn't indent its lists.
            elif found[1] == column and self._text.startswith(CURSOR, at):
                break
            else:
                self._at = end_of_line(self._text, at)
        return part

    def _mapping(self, column: int, depth: int) -> Part:
        part = Part("mapping", self._at, self._at)
        while (found := self._next())[1] >= column:
            at = found[0]
            if match := _KEY.match(self._text, at):
                key = self._scalar(at, match.end(1))
                self._at = match.end()
                value = self._value(found[1], depth + 1)
            else:
                key = self._scalar(at, self._match_end(_PLAIN, at))
                value = self._scalar(self._at, self._at)
            part.entries.append(Entry(_name(key), at, value, key, bool(match)))
            part.end = value.end
        return part

    def _value(self, indent: int, depth: int) -> Part:
        at = self._match_end(_GAP_IN_LINE, self._at)
        if at == end_of_line(self._text, at):
            return self.block(indent, depth, after_key=True)
        self._at = at
        return self._inline(indent, depth)

    def _inline(self, indent: int, depth: int) -> Part:
        start = self._at
        if self._opens_flow():
            return self._flow(indent, depth)
        if self._text[start] in "\"'":
            return self._quoted(indent, in_flow=False)
        is_literal = self._text[start] in "|>"
        end = end_of_line(self._text, start) if is_literal else self._match_end(_PLAIN, start)
        while (below := self._match_end(_NEXT_LINE, end)) > end and below < len(self._text):
            is_entry = _KEY.match(self._text, below) or _DASH.match(self._text, below)
            if column_of(self._text, below) <= indent or (is_entry and not is_literal):
                break
            end = end_of_line(self._text, below)
        return self._scalar(start, end)

    def _opens_flow(self) -> bool:
        is_template = self._text.startswith(("{{", "{%"), self._at)
        return self._text[self._at] in _CLOSERS and not is_template

    def _quoted(self, indent: int, in_flow: bool) -> Part:
        start = self._at
        match = _QUOTED.match(self._text, start)
        # Without its own closing quote, it would run up to the opening quote of the next one.
        if match and _AFTER_QUOTED.match(self._text, match.end()):
            lines = filter(str.strip, match[0].split("\n")[1:])
            if all(len(line) - len(line.lstrip()) > indent for line in lines):
                return self._scalar(start, match.end(), in_flow)
        end = end_of_line(self._text, start)
        if in_flow:
            end = self._match_end(_REST_IN_FLOW, max(start, self._text.find(CURSOR, start, end)))
        return self._scalar(start, end, in_flow)

    def _flow(self, indent: int, depth: int) -> Part:
        self._check_depth(depth)
        closer = _CLOSERS[self._text[self._at]]
        part = Part("list" if closer == "]" else "mapping", self._at, self._at + 1, in_flow=True)
        self._at += 1
        while (found := self._next())[1] >= 0:
            at, character = found[0], self._text[found[0]]
            if character == closer:
                self._at = part.end = at + 1
                break
            if character in "]}" or found[1] <= indent:
                break  # It was never closed.
            self._at = at
            if character in ",:":
                self._at += 1
                continue
            first = self._in_flow(indent, depth)
            is_list = part.kind == "list"
            entry = (
                Entry(len(part.entries), at, first) if is_list else self._pair(first, indent, depth)
            )
            part.entries.append(entry)
            part.end = entry.value.end
        return part

    def _pair(self, key: Part, indent: int, depth: int) -> Entry:
        value, colon = self._scalar(self._at, self._at, True), self._next()[0]
        if has_colon := self._text.startswith(":", colon):
            self._at = colon + 1
            at, column = self._next()
            is_next_key = "\n" in self._text[colon:at] and _KEY.match(self._text, at)
            value = self._scalar(self._at, self._at, True)
            if column > indent and self._text[at] not in ",]}" and not is_next_key:
                self._at = at
                value = self._in_flow(indent, depth)
        return Entry(_name(key), key.start, value, key, has_colon)

    def _in_flow(self, indent: int, depth: int) -> Part:
        if self._opens_flow():
            return self._flow(indent, depth + 1)
        if self._text[self._at] in "\"'":
            return self._quoted(indent, in_flow=True)
        end = max(self._match_end(_PLAIN_IN_FLOW, self._at), self._at + 1)
        return self._scalar(self._at, end, True)


def _name(key: Part) -> str:
    return key.text.replace(CURSOR, "").strip("\"'")
