"""One counter that Jobs increment at `count`, and vouchers that they race for at `claim`."""

from collections import Counter, defaultdict


def _outputs(evidence, node):
    for job in evidence["jobs"]:
        for step in job["steps"]:
            if step["nodeId"] == node and step["status"] == "completed":
                yield job, step["output"]


def count_wrong(evidence):
    """Check that n increments gave each of 1 to n once, and left n."""
    given = Counter(output["value"] for _, output in _outputs(evidence, "count"))
    total, stored = given.total(), evidence["stored"].get("count", 0)
    for number in sorted({*given, *range(1, total + 1)}):
        if given[number] != 1:
            yield "count", f"{given[number]} Jobs got the number {number}."
    if stored != total:
        yield "count", f"It is {stored} after {total} increments."


def claim_not_once(evidence):
    winners, seen = defaultdict(list), defaultdict(set)
    for job, output in _outputs(evidence, "claim"):
        voucher = job["input"]["voucher"]
        seen[voucher] |= {output["value"], evidence["stored"].get(voucher)}
        if not output["found"]:
            winners[voucher].append(job["input"]["case"])
    for voucher, holders in seen.items():
        if winners[voucher] != [*holders] or len(holders) > 1:
            yield voucher, f"It was won by {winners[voucher]}, and seen to be held by {holders}."
