"""The workflows under test. After a wait, each goes on to `accept`, `decline` or `late`."""

_UNTIL = "{{ input.until }}"
_CASE = "{{ input.case }}"
# Enough to outlast every fault, so that a call which may be repeated never fails its Job.
_RETRY = {"attempts": 20, "backoff": "PT0.5S"}
_SAYS_YES_OR_NO = {"accept": "approved", "decline": "rejected", "late": "timeout"}
_IS_ANSWERED = {"accept": None, "late": "timeout"}


def _request(node, path, case=_CASE, **more):
    body = {"case": case, "node": node, **more}
    # Longer than any freeze, so that a thawed worker comes back with a result.
    return {"connection": "partner", "url": path, "json": body, "timeout": "PT2M"}


def _call(node, path, case=_CASE, **fields):
    return {"id": node, "type": "HTTP", **_request(node, path, case), **fields}


def _edge(source, target, label=None):
    return {"from": source, "to": target} | ({"label": label} if label else {})


def _mark(node):
    return {"id": node, "type": "SET", "values": {"took": node}}


def _branching(wait, labels, accept=None, before=None):
    """`before`, if given, then the wait and its branches. `note` passes on a call's receipt."""
    nodes = [{"id": "wait", **wait}]
    nodes += [accept if accept and node == "accept" else _mark(node) for node in labels]
    edges = [_edge("wait", node, label) for node, label in labels.items()]
    if before:
        nodes, edges = [before, *nodes], [_edge(before["id"], "wait"), *edges]
    if accept:
        receipt = {"receipt": "{{ steps.accept.body.receipt }}"}
        nodes.append({"id": "note", "type": "SET", "values": receipt})
        edges.append(_edge("accept", "note"))
    return {"nodes": nodes, "edges": edges}


def _address(person):
    return f"{person}.{_CASE}@example.com"


def _approval(*people, quorum=1):
    asks = {"approvers": list(map(_address, people)), "quorum": quorum, "message": "Pay?"}
    return {"type": "WAIT_FOR_APPROVAL", **asks, "timeout": _UNTIL, "retry": _RETRY}


_EVENT = {
    "type": "WAIT_FOR_EVENT",
    "event": "signed",
    "correlationId": _CASE,
    "lookback": "PT1H",
    "timeout": _UNTIL,
}
_DELAY = {"type": "DELAY", "duration": _UNTIL}
_BY_REQUEST = {
    "type": "WAIT_FOR_CALLBACK",
    "request": _request("wait", "/envelopes", link="{{ resume.url }}"),
    "timeout": _UNTIL,
    "retry": _RETRY,
}
_BY_MAIL = {
    "type": "WAIT_FOR_CALLBACK",
    "recipients": [_address("ann")],
    "timeout": _UNTIL,
    "retry": _RETRY,
}
_SLACK = {
    "type": "SLACK_APPROVAL",
    "connection": "slack",
    "channel": "#approvals",
    "message": f"Pay {_CASE}?",
    "timeoutMinutes": 1,
    "retry": _RETRY,
}
_MAIL = {
    "id": "mail",
    "type": "SEND_EMAIL",
    "connection": "mail",
    "to": _address("kim"),
    "subject": "Your invoice",
    "text": "Here it is.",
    "retry": _RETRY,
}
# With no `retry`, a POST must never be made twice.
_PAY = _call("accept", "/pay")

FLOWS = {
    "approval": _branching(_approval("ann"), _SAYS_YES_OR_NO, _PAY) | {"onAbort": "clean-up"},
    "quorum": _branching(_approval("ann", "bob", "cy", quorum=2), _SAYS_YES_OR_NO, _PAY),
    "slack": _branching(_SLACK, _SAYS_YES_OR_NO, _PAY),
    "mailed-callback": _branching(_BY_MAIL, _IS_ANSWERED),
    "requested-callback": _branching(_BY_REQUEST, _IS_ANSWERED),
    "event": _branching(_EVENT, _IS_ANSWERED),
    "order": _branching(_EVENT, _IS_ANSWERED, _call("accept", "/ship", retry=_RETRY)),
    "delay": _branching(_DELAY, {"late": None}),
    "timer": _branching(
        {"type": "WAKEUP_TIMER", "duration": _UNTIL, "action": "accept"},
        {"accept": "accept", "decline": "decline", "late": "timeout"},
    ),
    "decision": _branching(
        {"type": "DECISION", "timeout": _UNTIL},
        {"accept": "accept", "decline": "decline", "late": "timeout"},
    ),
    "message": _branching(
        {"type": "WAIT_FOR_EVENT", "event": "opened", "timeout": _UNTIL}, _IS_ANSWERED, before=_MAIL
    ),
    "race": {
        "nodes": [
            {"id": "first", "type": "FIRST_OF"},
            {"id": "event", **_EVENT, "timeout": "P1D", "onTimeout": "fail"},
            {"id": "wait", **_BY_REQUEST, "timeout": "P1D", "onTimeout": "fail"},
            {"id": "delay", **_DELAY},
            *map(_mark, ["accept", "decline", "late"]),
        ],
        "edges": [
            *(_edge("first", rival) for rival in ["event", "wait", "delay"]),
            *map(_edge, ["wait", "event", "delay"], ["accept", "decline", "late"]),
        ],
    },
    "loop": {
        "nodes": [
            {"id": "each", "type": "FOR_EACH", "items": [1, 2, 3]}
            | _branching(_EVENT, _IS_ANSWERED)
        ]
    },
    "access": _branching(_DELAY, {"late": None}, before=_call("grant", "/grant", retry=_RETRY))
    | {"onAbort": "clean-up"},
}
CLEAN_UP = {"nodes": [_call("revoke", "/revoke", "{{ input.input.case }}", retry=_RETRY)]}
