"""Seeded changes to valid input. EZFLOW_FUZZ_SEED picks others, and EZFLOW_FUZZ_SCALE more."""

import json
import os
from contextlib import contextmanager
from copy import deepcopy
from urllib.parse import parse_qsl, urlencode

from django.db import transaction

SEED = int(os.environ.get("EZFLOW_FUZZ_SEED", "0"))
SCALE = int(os.environ.get("EZFLOW_FUZZ_SCALE", "1"))

ODD_TEXTS = [
    *("", " ", "\x00", "a\x00b", "\ud800", "\r\nBcc: x", "é😀\u202e", "İß", "²", "x" * 300),
    *("x" * 5000, "-1", "9" * 30, "1e999", "NaN", "%", "%00", "..", "<a@b>", "a@", "@"),
    *("a\x00@example.com", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "P99Y"),
    *("PT0S", "{{", "{{ input }}", "{{ input.a.b }}", "{{ steps }}", "{% if %}", "http://["),
]
ODD_VALUES = [
    *ODD_TEXTS,
    *(None, True, False, 0, -1, 1.5, 2**31, 2**63, -(10**30), 1e308, 253402300800),
    *([], {}, [None], [[]], [{}], {"": None}, {"\x00": "\x00"}, json.loads("[" * 63 + "]" * 63)),
]
_ODD_BYTES = [b"", b"\x00", b"\xff", b"\r\n", b"\n\n", b"--", b'"', b"<", b"=?x?b?=?=", b"%", b";"]


def mutated(value, random):
    """A copy with one or two of its parts dropped, repeated, renamed or replaced."""
    root = [deepcopy(value)]
    for _ in range(random.choice([1, 1, 2])):
        places = list(_places(root))
        owner, key = random.choice(places)
        move = random.random()
        if _holds_json(owner[key]) and move < 0.9:
            owner[key] = json.dumps(mutated(json.loads(owner[key]), random))
        elif move < 0.12 and owner is not root:
            del owner[key]
        elif move < 0.2 and owner is not root:
            _repeat(owner, key, random)
        elif move < 0.35:
            other, other_key = random.choice(places)
            owner[key] = deepcopy(other[other_key])
        elif move < 0.7 and isinstance(owner[key], str):
            owner[key] = random.choice(["", owner[key]]) + random.choice(ODD_TEXTS)
        else:
            owner[key] = deepcopy(random.choice(ODD_VALUES))
    return root[0]


def _places(owner):
    for key in owner if isinstance(owner, dict) else range(len(owner)):
        yield owner, key
        if isinstance(owner[key], dict | list):
            yield from _places(owner[key])
        elif _holds_json(owner[key]):
            yield from [(owner, key)] * 10


def _holds_json(value):
    try:
        return isinstance(value, str) and isinstance(json.loads(value), dict | list)
    except ValueError:
        return False


def _repeat(owner, key, random):
    if isinstance(owner, list):
        owner.append(deepcopy(owner[key]))
    else:
        owner[random.choice(ODD_TEXTS)] = deepcopy(owner[key])


def unstorable(value):
    """For each text in it, a copy where that ends in NUL, which chance alone would seldom try."""
    if _holds_json(value):
        yield from map(json.dumps, unstorable(json.loads(value)))
    elif isinstance(value, str):
        yield value + "\x00"
    elif isinstance(value, dict):
        yield from (value | {key: new} for key in value for new in unstorable(value[key]))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], new, *value[at + 1 :]] for new in unstorable(item))


def unstorable_bodies(body, content_type):
    if content_type == "application/json":
        return [text.encode() for text in unstorable(body.decode())]
    if content_type == "application/x-www-form-urlencoded":
        return [urlencode(form).encode() for form in unstorable(dict(parse_qsl(body.decode())))]
    return []


def mutated_body(body, content_type, random):
    if random.random() < 0.9:
        if content_type == "application/json":
            return json.dumps(mutated(json.loads(body), random)).encode()
        if content_type == "application/x-www-form-urlencoded":
            fields = mutated(dict(parse_qsl(body.decode())), random)
            if isinstance(fields, dict):
                return urlencode(fields, errors="surrogatepass").encode()
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(body) + 1)
        body = body[:at] + random.choice(_ODD_BYTES) + body[at + random.choice([0, 1, 20]) :]
    return body


@contextmanager
def trying(case):
    """Rolls back, so that every case meets the same rows, and names the case if it fails."""
    try:
        with transaction.atomic():
            yield
            transaction.set_rollback(True)
    except Exception as error:
        error.add_note(f"The case: {ascii(case).replace('x' * 300, 'x…')}")
        raise
