"""Completion and help in half-typed text. In each case, ‸ is the cursor."""

import json
import random
from pathlib import Path

import pytest

from workflows.definition import registry
from workflows.definition.editing.completion import complete
from workflows.definition.editing.outline import Outline
from workflows.definition.fields import Templated, Text
from workflows.definition.loader import load_document
from workflows.definition.node import Node, Route

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.yaml"))

BEGUN = """\
slug: refund
inputs:
  - {name: amount, type: money}
  - {name: lines, type: list, fields: [{name: sku}, {name: count, type: number}]}
nodes:
  - {id: note, type: SET, values: {who: {first: Ann}}}
  - id: ask  # A comment: with a colon
    type: WAIT_FOR_APPROVAL
    approvers: [ann@example.com]
    timeout: P1D
    options: [{id: send_back, label: Send back}]
    fields: [{name: reason}]
"""
EDGES = "edges:\n  - {from: note, to: ask}\n  - {from: ask, to: new, label: approved}\n"
LATER = "  - {id: later, type: DELAY, duration: P1D}\n"
JSON = '{\n "slug": "a",\n "inputs": [{"name": "n"}],\n "nodes": [\n  {"id": "wait", "type": "DELAY", "duration": "P1D"},\n'  # noqa: E501


def node(*lines):
    return BEGUN + "  - id: new\n" + "".join(f"    {line}\n" for line in lines) + LATER + EDGES


def edge(text):
    return node("type: FAIL") + f"  - {text}\n"


def at_cursor(text):
    return complete(text.replace("‸", ""), text.index("‸"))


def names(text):
    return [offer.name for offer in at_cursor(text).offers]


def choosing(text, name):
    found, plain = at_cursor(text), text.replace("‸", "")
    [offer] = [offer for offer in found.offers if offer.name == name]
    return plain[: found.start] + offer.text + plain[found.end :]


# Each has the text, what must be offered, and what must not.
CASES = [
    ("‸", "slug nodes", "type"),
    ("slug: a\nno‸\nedges: []", "nodes inputs", "slug edges"),
    ("slug: a\nnodes:\n- {id: a, type: FAIL}\n‸", "edges", "id"),
    (BEGUN + "  - ‸", "id type join", "timeout"),
    (BEGUN + "  - i‸\n    type: DELAY", "id duration", "type"),
    (node("type: ‸"), "HTTP WAIT_FOR_APPROVAL", "text"),
    (node("type: WAIT_‸"), "WAIT_FOR_EVENT", ""),
    (node("type: HTTP", "‸", "url: /"), "method json", "url type approvers"),
    (node("ur‸", "type: HTTP"), "url", "type"),
    (node("type: HTTP", "method: ‸"), "GET POST", "url"),
    (node("type: HTTP", "retry:", "  ‸"), "attempts backoff", "url"),
    (node("type: HTTP", "retry: {attempts: 2, ‸"), "backoff", "attempts"),
    (node("type: WAIT_FOR_APPROVAL", "fields:", "  - name: a", "    type: ‸"), "money", "HTTP"),
    (node("type: WAIT_FOR_APPROVAL", "approvers: [{‸}]"), "group user", ""),
    (node("type: WAIT_FOR_APPROVAL", "delegable: ‸"), "true false", ""),
    (node("type: FAIL", "message: ‸"), "", "true"),
    (node("type: FAIL", "# mess‸"), "", "message"),
    (edge("{from: ‸"), "note ask new later", ""),
    (edge("{from: ask, to: ‸}"), "later", "ask"),
    (edge("{from: ask, to: later, label: ‸}"), "approved rejected timeout send_back error", "true"),
    (edge("label: re‸\n    from: ask"), "rejected", "re"),
    (edge("{from: later, label: ‸"), "error", "approved timeout"),
    (edge("{from: ask, ‸}"), "to label", "from"),
    (node("type: FAIL", 'message: "{{ ‸'), "steps input context job", "item"),
    (node("type: FAIL", 'message: "Hi {{ steps.‸ }}"'), "note ask", "new later"),
    (node("type: FAIL", "message: {{ steps.ask.‸"), "respondent comment fields", "error"),
    (node("type: FAIL", "message: |", "  a: b", "  {{ steps.ask.fields.‸"), "reason", ""),
    (node("type: FAIL", 'message: "{{ context.who.‸"'), "first", ""),
    (node("type: FAIL", 'message: "{{ input.lines[0].‸"'), "sku count", "amount"),
    (node("type: FAIL", 'message: "{{ input.amount | ‸"'), "default round", "steps"),
    (node("type: FAIL", 'message: "{{ job.id }} steps.‸"'), "", "ask"),
    (node("type: IF", "condition: input.amount > 5 and input.‸"), "amount lines", ""),
    (node("type: WAIT_FOR_CALLBACK", "request:", '  url: "{{ ‸'), "resume", ""),
    (BEGUN + '  - {id: loose, type: FAIL, message: "{{ steps.‸}\n' + LATER, "ask note", "loose"),
    (BEGUN + 'output: "{{ steps.‸"', "ask note", ""),
    # Mistakes elsewhere: in the header, in the node that is read, and an unclosed bracket.
    (node("type: IF", "condition: input.‸").replace("slug: refund", "slog:"), "amount", ""),
    (node("type: IF", "condition: steps.ask.‸").replace("P1D", "soon"), "approved", ""),
    (node("type: HTTP", "‸").replace("example.com]", "example.com"), "url", ""),
    (JSON + '  {"id": "b", "type": "‸', "SET", ""),
    (JSON + '  {"id": "b", "type": "DELAY", "‸\n ]\n}', "duration clock", "id"),
    (JSON + '  {"‸, "type": "DELAY"}]}', "id duration", "type"),
    (JSON + '  {"id": "b", "type": "FAIL", "message": "{{ steps.wait.‸"}]}', "wakeAt", ""),
    (JSON + '  {"id": "b", "type": "IF"\n   "condition": "input.‸\n  }]}', "n", ""),
    (
        JSON + '  {"id": "b", "type": "IF"}], "edges": [{"from": "b", "label": ‸}]}',
        "true false",
        "",
    ),
]
LOOP = ["type: FOR_EACH", 'items: "{{ input.lines }}"']
BODY = ["nodes:", "  - {id: inner, type: DELAY, duration: P1D}", "  - id: second", "    type: FAIL"]
CASES += [
    (node(*LOOP, *BODY, '    message: "{{ item.‸'), "sku count", ""),
    (node(*LOOP, *BODY, "edges: [{from: ‸}]"), "inner second", "ask"),
    (node(*LOOP, "until: steps.‸", *BODY), "inner ask", "later"),
    (
        node("type: SWITCH", 'value: "{{ steps.ask.decision }}"') + "  - {from: new, label: ‸}",
        "approve reject send_back default",
        "",
    ),
]


@pytest.mark.parametrize(("text", "offered", "withheld"), CASES, ids=range(len(CASES)))
def test_it_offers_what_can_stand_at_the_cursor(text, offered, withheld):
    found = set(names(text))
    assert found >= set(offered.split())
    assert found.isdisjoint(withheld.split())


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("sl‸", "slug", "slug: "),
        ("s‸lg: a", "slug", "slug: a"),
        ("nodes: [{type: DE‸LY, id: a}]", "DELAY", "nodes: [{type: DELAY, id: a}]"),
        ("nodes: [{type:‸}]", "SET", "nodes: [{type: SET}]"),
        ("nodes:\n- type: 'S‸' # why", "SET", "nodes:\n- type: 'SET' # why"),
        ('{"nodes": [{"type": "S‸"}]}', "SET", '{"nodes": [{"type": "SET"}]}'),
        ('{"nodes": [{"type": ‸}]}', "SET", '{"nodes": [{"type": "SET"}]}'),
        ('{"slug": "a", "no‸}', "nodes", '{"slug": "a", "nodes": }'),
        ('{"slug": "a", ‸}', "nodes", '{"slug": "a", "nodes": }'),
        ('output: "{{ job.se‸ }}!"', "session", 'output: "{{ job.session }}!"'),
    ],
)
def test_an_offer_fits_the_text_around_it(text, name, expected):
    assert choosing(text, name) == expected


def test_help_is_the_schemas_description_of_the_innermost_field():
    def help_at(*lines):
        found = at_cursor(node(*lines)).help
        return f"{found.name} ({found.summary}) {found.description}"

    assert help_at("type: DELAY", "dura‸tion: P1D") == (
        "duration (duration or timestamp, required) Up to 10 years."
    )
    assert help_at("type: HTTP", "retry: {attempts: ‸2}").startswith(
        "attempts (integer, by default 5)"
    )
    assert help_at("type: SET", "values: {own: ‸1}").startswith("values (mapping, required)")
    assert help_at("type: FA‸IL") == "FAIL (node type) Fails the Job."


class Split(Node):
    """Splits traffic."""

    split_key: Templated[Text]
    """The same key always goes the same way."""

    outputs = ("bucket",)

    def routes(self, labels):
        return [Route(frozenset({"in"})), Route(frozenset({"out"}))]


def test_a_hosts_kind_is_covered_as_soon_as_it_is_registered(monkeypatch):
    assert "SPLIT" not in names(node("type: ‸"))
    monkeypatch.setitem(registry._kinds, "SPLIT", Split)

    assert "SPLIT" in names(node("type: ‸"))
    first = at_cursor(node("type: SPLIT", "‸")).offers[0]
    assert (first.name, first.description) == ("splitKey", "The same key always goes the same way.")
    split = node("type: SPLIT", "splitKey: a")
    assert names(split + "  - {from: new, label: ‸") == ["in", "out", "error"]
    assert names(split + 'output: "{{ steps.new.‸') == ["bucket"]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_outline_of_a_whole_text_agrees_with_the_loader(path):
    def squeezed(value):
        if isinstance(value, dict):
            return {key: squeezed(each) for key, each in value.items() if each is not None}
        if isinstance(value, list):
            return list(map(squeezed, value))
        return value.split() if isinstance(value, str) else value

    data = load_document(path.read_text()).data
    for text in (path.read_text(), json.dumps(data), json.dumps(data, indent=2)):
        outline, document = Outline(text), load_document(text)
        assert squeezed(outline.data()) == squeezed(data)
        for index, written in enumerate(data["nodes"]):
            first, last = outline.node_lines()[written["id"]]
            lines = [document.position(["nodes", index, key])[0] for key in written]
            assert first <= min(lines) <= max(lines) <= last


def damaged(text, chance):
    at = chance.randrange(len(text))
    typed = chance.choice(["", "{{ steps.", "{{ input.", "\n", *"\"'[]{}:,-#|*&"])
    rest = text[at + chance.choice([0, 0, 1, 9, len(text)]) :]
    return text[:at] + typed + rest, at + len(typed)


def test_no_damage_to_a_text_makes_it_fail():
    chance, texts = random.Random(19), [path.read_text() for path in EXAMPLES]
    texts += [json.dumps(load_document(text).data, indent=1) for text in texts[:4]]
    cases = [damaged(chance.choice(texts), chance) for _ in range(200)]
    for text, cursor in [*cases, ("[" * 5000, 5000), ("- " * 5000, 10000)]:
        found = complete(text, cursor)
        assert 0 <= found.start <= cursor <= found.end <= len(text)
