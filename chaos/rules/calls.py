"""HTTP calls and Python steps, as the partner saw them."""

from collections import Counter, defaultdict

from chaos.evidence import REFUSED, place


def step_ended_twice(case):
    """Find a result that a worker recorded after it had lost its lease."""
    for at, times in Counter(map(place, case.history("step_failed"))).items():
        if times > 1 or case.steps[at]["status"] != "failed":
            yield f"{at[0]} had failed, and was ended again."
    note, call = (case.steps.get((node, ()), {}).get("output") for node in ("note", "accept"))
    if note and note["receipt"] != _receipt(call):
        yield f"The Job went on with receipt {note['receipt']}, and now shows {_receipt(call)}."


def _receipt(output):
    return (output or {}).get("body", {}).get("receipt")


def paid_without_approval(case):
    approvers = {
        answer.person
        for mark, answer in case.answers.items()
        if answer.choice == "accept" and answer.verdict != REFUSED and mark in case.counted()
    }
    if case.payments and len(approvers) < case.quorum:
        yield f"It paid on {len(approvers)} of {case.quorum} approvals."


def paid_twice(case):
    if len(case.payments) > 1:
        yield f"The partner paid {len(case.payments)} times."


def call_mismatched(case):
    """Check that the partner got every completed call, and none from a step that didn't run."""
    for (node, _), step in case.steps.items():
        given = [call["receipt"] for call in case.calls if call["node"] == node]
        if (receipt := _receipt(step["output"])) and receipt not in given:
            yield f"{node} shows receipt {receipt}, which the partner never gave it."
    ran = {node for (node, _), step in case.steps.items() if step["status"] != "skipped"}
    for node in {call["node"] for call in case.calls} - ran - {"revoke"}:
        yield f"The partner heard from {node}, which did not run."


def key_not_stable(evidence):
    keys, users = defaultdict(set), defaultdict(set)
    for call in evidence["calls"]:
        keys[call["case"], call["node"]].add(call["key"])
        users[call["key"]].add((call["case"], call["node"]))
    for (name, node), its_keys in keys.items():
        if len(its_keys) > 1 or None in its_keys:
            yield name, f"{node} called under the idempotency keys {its_keys}."
        elif len(users[next(iter(its_keys))]) > 1:
            yield name, f"{node} shares its idempotency key with another call."


def failed_by_throttling(case):
    error = case.job["error"]
    if error and error["code"] == "http_error":
        statuses = [call["status"] for call in case.calls if call["node"] == error["nodeId"]]
        if statuses[-1:] == [429]:
            yield f"{error['nodeId']} was given up after a 429."


def crash_hidden(case):
    """Check that a payment whose step then crashed or hung is reported as being in doubt."""
    code = (case.job["error"] or {}).get("code")
    if any(call["then"] for call in case.payments) and code != "outcome_unknown":
        yield f"Its step paid and was cut off, and it is {case.job['status']} with {code}."


def attempt_repeated(case):
    acted = [call for call in case.calls if call["receipt"] and "attempt" in call]
    for (node, attempt), times in Counter((c["node"], c["attempt"]) for c in acted).items():
        if times > 1:
            yield f"{node} acted {times} times as attempt {attempt}."
