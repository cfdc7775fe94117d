"""The workflows under test. After a wait, each goes on to `accept`, `decline` or `late`."""

_UNTIL = "{{ input.until }}"
_CASE = "{{ input.case }}"
# Enough to outlast every fault, so that a call which may be repeated never fails its Job.
_RETRY = {"attempts": 20, "backoff": "PT0.5S"}
_SAYS_YES_OR_NO = {"accept": "approved", "decline": "rejected", "late": "timeout"}
_IS_ANSWERED = {"accept": None, "late": "timeout"}


def _request(node, path, input="input", **more):
    body = {"case": f"{{{{ {input}.case }}}}", "node": node, **more}
    connection = f"{{{{ {input}.connection }}}}"
    # Longer than any freeze, so that a thawed worker comes back with a result.
    return {"connection": connection, "url": path, "json": body, "timeout": "PT2M"}


def _call(node, path, input="input", **fields):
    return {"id": node, "type": "HTTP", **_request(node, path, input), **fields}


def _python(node, path, **fields):
    args = {"url": "{{ input.partner }}" + path, "case": _CASE}
    step = {"step": "call_partner", "args": args, "timeout": "PT15S"}
    return {"id": node, "type": "PYTHON", **step, **fields}


def _edge(source, target, label=None):
    return {"from": source, "to": target} | ({"label": label} if label else {})


def _mark(node):
    return {"id": node, "type": "SET", "values": {"took": node}}


def _branching(wait, labels, accept=None, before=()):
    """The nodes `before`, then the wait and its branches. `note` passes on a call's receipt."""
    nodes = [{"id": "wait", **wait}]
    nodes += [accept if accept and node == "accept" else _mark(node) for node in labels]
    edges = [_edge("wait", node, label) for node, label in labels.items()]
    for node in reversed(before):
        nodes, edges = [node, *nodes], [_edge(node["id"], nodes[0]["id"]), *edges]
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
    "timeoutMinutes": 2,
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
_GRANT = _call("grant", "/grant", retry=_RETRY)
_COUNT = {"id": "count", "type": "STORAGE", "op": "increment", "key": "count"}
_CLAIM = {
    "id": "claim",
    "type": "STORAGE",
    "op": "setIfAbsent",
    "key": "{{ input.voucher }}",
    "value": _CASE,
}
_GROUP = _approval(quorum=2) | {"approvers": {"group": _CASE}}
_RUN = {
    "id": "run",
    "type": "RUN_WORKFLOW",
    "workflow": "child",
    "input": {"case": _CASE, "until": _UNTIL, "connection": "{{ input.connection }}"},
}


def upgraded(version):
    """Its calls tell the partner which version made them."""
    grant, ship = (
        _call(node, path, retry=_RETRY) | _request(node, path, version=version)
        for node, path in (("grant", "/grant"), ("accept", "/ship"))
    )
    return _branching(_EVENT, _IS_ANSWERED, ship, before=[grant])


FLOWS = {
    "clean-up": {"nodes": [_call("revoke", "/revoke", "input.input", retry=_RETRY)]},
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
        {"type": "WAIT_FOR_EVENT", "event": "opened", "timeout": _UNTIL},
        _IS_ANSWERED,
        before=[_MAIL],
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
    "access": _branching(_DELAY, {"late": None}, before=[_GRANT]) | {"onAbort": "clean-up"},
    "child": _branching(_approval("ann"), _SAYS_YES_OR_NO, _PAY)
    | {"output": {"case": _CASE, "receipt": "{{ steps.note.receipt | default: 0 }}"}},
    "parent": {"nodes": [_RUN, _mark("after")], "edges": [_edge("run", "after", "done")]},
    "triggered": _branching(_DELAY, {"late": None})
    | {"triggers": [{"id": "ordered", "event": "ordered"}]},
    "counter": _branching(_DELAY, {"late": None}, before=[_COUNT, _CLAIM]),
    "upgraded": upgraded(1),
    "group": _branching(_GROUP, _SAYS_YES_OR_NO, _PAY),
    "python": _branching(_EVENT, _IS_ANSWERED, _python("accept", "/ship", retry=_RETRY)),
    "python-payment": _branching(_approval("ann"), _SAYS_YES_OR_NO, _python("accept", "/pay")),
}
SCHEDULES = [f"schedule{number}" for number in range(20)]
SCHEDULED = {
    "triggers": [
        {"id": name, "cron": "* * * * *", "catchUp": "all", "input": {"schedule": name}}
        for name in SCHEDULES
    ],
    "nodes": [_mark("ran")],
}
SUBSCRIPTION = {
    "events": [
        *("job.completed", "job.failed", "job.cancelled"),
        *("approval.requested", "approval.decided"),
    ],
    "workflows": ["access", "child", "python-payment"],
}
