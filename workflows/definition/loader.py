"""Reads YAML 1.2 or JSON into plain values, and remembers where each one was written."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from workflows.definition.numbers import read_decimal_literal
from workflows.definition.parse_events import (
    QUOTE_IT,
    Event,
    ParseError,
    line_and_column,
    parse_events,
)
from workflows.definition.values import MAX_DEPTH, MAX_VALUE_BYTES, Json, to_json
from workflows.errors import TooLargeError

_WORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
# Narrower than YAML's numbers: 01234, +4915 and 0x1F are codes, and stay as they were typed.
_INTEGER = re.compile(r"-?(?:0|[1-9][0-9]*)")
_NUMBER = re.compile(rf"(?:{_INTEGER.pattern}(?:\.[0-9]*)?|-?\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|nan)", re.IGNORECASE)


@dataclass(slots=True)
class _Place:
    offset: int
    children: dict[str | int, "_Place"] = field(default_factory=dict)
    text: str = ""


class _Value(NamedTuple):
    data: Json
    place: _Place
    depth: int = 0


@dataclass(frozen=True)
class Document:
    data: Json
    _text: str = field(repr=False)
    _root: _Place = field(repr=False)

    def position(self, path: Sequence[str | int]) -> tuple[int, int] | None:
        """Return the 1-based line and column of the last key or item on `path` that exists."""
        return line_and_column(self._text, self._place(path).offset)

    def as_typed(self, path: Sequence[str | int]) -> str:
        """Return the text of the scalar at `path`, such as `1.10` for the number 1.1."""
        return self._place(path).text

    def _place(self, path: Sequence[str | int]) -> _Place:
        place = self._root
        for segment in path:
            if segment not in place.children:
                break
            place = place.children[segment]
        return place


def load_document(source: bytes | str, *, what: str = "The definition") -> Document:
    text = _decode(source, what)
    try:
        root = _Builder(text, parse_events(text)).document()
    except ParseError as error:
        raise error.located_in(what, text) from None
    return Document(root.data, text, root.place)


def _decode(source: bytes | str, what: str) -> str:
    raw = source.encode(errors="surrogatepass") if isinstance(source, str) else source
    if len(raw) > MAX_VALUE_BYTES:
        raise TooLargeError(
            "too_large", f"{what} is {len(raw):,} bytes; the limit is {MAX_VALUE_BYTES:,} (1 MB)."
        )
    try:
        return re.sub(r"\r\n?", "\n", raw.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode()
        failure = ParseError(len(before), "this is not UTF-8 text. Save the file as UTF-8")
        raise failure.located_in(what, before) from None


class _Builder:
    """Builds values from events, so that each limit is met before the work that passes it."""

    def __init__(self, text: str, stream: Iterator[Event]) -> None:
        self._text = text
        self._events = stream
        self._anchors: dict[str, tuple[_Value, int]] = {}
        self._size = 0

    def document(self) -> _Value:
        first = next(self._events, None)
        if first is None:
            raise ParseError(0, "it is empty")
        root = self._value(first, 0)
        for extra in self._events:
            # A closing "---" with nothing after it loses nothing.
            if extra.kind != "plain" or extra.text:
                raise ParseError(extra.offset, "a second document starts here. Keep one to a file")
        return root

    def _value(self, event: Event, depth: int) -> _Value:
        if event.kind == "alias":
            return self._alias(event, depth)
        size_before = self._size
        self._grow(event, len(event.text) or 1)
        if event.kind in ("mapping", "list"):
            _check_depth(event, depth + 1)
            build = self._mapping if event.kind == "mapping" else self._list
            value = build(_Place(event.offset), depth + 1)
        else:
            value = _Value(scalar_value(event), _Place(event.offset, text=event.text))
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _alias(self, event: Event, depth: int) -> _Value:
        if event.text not in self._anchors:
            raise ParseError(
                event.offset,
                f"*{event.text[:60]} refers to no anchor that is complete before it. "
                "Put quotes around text that starts with *",
            )
        value, size = self._anchors[event.text]
        self._grow(event, size)
        _check_depth(event, depth + value.depth)
        copy = json.loads(to_json(value.data))
        return _Value(copy, replace(value.place, offset=event.offset), value.depth)

    def _grow(self, event: Event, size: int) -> None:
        self._size += size
        if self._size > MAX_VALUE_BYTES:
            cause = "with its aliases written out, it is over the limit of 1 MB"
            raise ParseError(event.offset, cause, "too_large")

    def _members(self) -> Iterator[Event]:
        while (event := next(self._events)).kind != "end":
            yield event

    def _list(self, place: _Place, depth: int) -> _Value:
        items = [self._value(event, depth) for event in self._members()]
        place.children.update(enumerate(item.place for item in items))
        return _Value([item.data for item in items], place, _depth_around(items))

    def _mapping(self, place: _Place, depth: int) -> _Value:
        entries: dict[str, _Value] = {}
        merged: list[_Value] = []
        for event in self._members():
            key = self._key(event, place)
            if key in entries:
                line, _ = line_and_column(self._text, entries[key].place.offset)
                raise ParseError(event.offset, f"the key {key[:60]!r} is already on line {line}")
            value = self._value(next(self._events), depth)
            if event.kind == "plain" and key == "<<":
                merged.append(value)
            else:
                entries[key] = value._replace(place=replace(value.place, offset=event.offset))
        for value in merged:
            for key, entry in _merged_entries(value):
                entries.setdefault(key, entry)
        place.children.update({key: entry.place for key, entry in entries.items()})
        data = {key: entry.data for key, entry in entries.items()}
        return _Value(data, place, _depth_around(list(entries.values())))

    def _key(self, event: Event, mapping: _Place) -> str:
        if event.kind in ("plain", "quoted"):
            return str(self._value(event._replace(kind="quoted"), 0).data)
        if self._text.startswith("{{", event.offset - 1):
            raise ParseError(
                mapping.offset, f"YAML reads an unquoted {{{{ as a mapping. {QUOTE_IT}"
            )
        raise ParseError(event.offset, "a key must be text")


def _merged_entries(value: _Value) -> Iterator[tuple[str, _Value]]:
    sources = [(value.data, value.place)]
    depth = value.depth - 1
    if isinstance(value.data, list):
        sources = list(zip(value.data, value.place.children.values(), strict=True))
        depth -= 1
    for data, place in sources:
        if not isinstance(data, dict):
            raise ParseError(place.offset, "<< takes a mapping, or a list of mappings")
        for key, item in data.items():
            yield key, _Value(item, place.children[key], depth)


def _depth_around(members: list[_Value]) -> int:
    return 1 + max((member.depth for member in members), default=0)


def _check_depth(event: Event, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ParseError(
            event.offset, f"it is nested more than {MAX_DEPTH} levels deep", "too_deep"
        )


def scalar_value(event: Event) -> Json:
    text = event.text
    if event.kind == "quoted":
        return _storable_text(event)
    if text in _WORDS:
        return _WORDS[text]
    if _NUMBER.fullmatch(text):
        with suppress(ValueError):
            number = read_decimal_literal(text)
            return int(text) if _INTEGER.fullmatch(text) else number
    elif not _NOT_FINITE.fullmatch(text):
        return text
    cause = f"{text[:60]} is not a number that JSON can hold. If it is text, put it in quotes"
    raise ParseError(event.offset, cause)


def _storable_text(event: Event) -> str:
    if "\0" in event.text:
        raise ParseError(event.offset, "text can't hold the character U+0000")
    try:
        # YAML leaves an escaped surrogate pair as two halves; this joins them.
        return event.text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise ParseError(event.offset, "this text holds half of a \\u surrogate pair") from None
