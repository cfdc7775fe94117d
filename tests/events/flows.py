"""Shorthands for definitions and events."""

from tests.definition.kinds import level


def verdicts(run):
    return [entry["verdict"] for entry in run.history("event")]


def paid(payload=None, key="order-7", **more):
    return {"event": "paid", "correlationId": key, "payload": payload, **more}


def wait(id, event="paid", key="order-7", **fields):
    node = {"id": id, "type": "WAIT_FOR_EVENT", "event": event, "timeout": "P1D"}
    return node | {"onTimeout": "continue"} | ({"correlationId": key} if key else {}) | fields


def loop(id, items, nodes, edges="", **fields):
    return {"id": id, "type": "FOR_EACH", "items": items, **level(nodes, edges), **fields}


def flow(nodes, edges="", **header):
    return {"slug": "flow", **level(nodes, edges), **header}
