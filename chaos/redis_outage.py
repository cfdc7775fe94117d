"""Times answers while Redis is down or frozen, and their Jobs once it is back."""

import argparse
import time
from typing import NamedTuple

from chaos.evidence import seconds
from chaos.faults import harmed_redis
from chaos.installation import installation, interruptible, set_up
from tests.support.smtp import SmtpServer

HARMS = ("kill -9", "freeze")

_BOTH_ANSWERS = {
    "nodes": [
        {"id": "ask", "type": "WAIT_FOR_APPROVAL", "approvers": ["ann@example.com"]}
        | {"message": "Pay?", "timeout": "P1D", "onTimeout": "fail"},
        {"id": "signed", "type": "WAIT_FOR_EVENT", "event": "signed"}
        | {"correlationId": "{{ job.id }}", "timeout": "P1D", "onTimeout": "fail"},
    ]
}


class Outage(NamedTuple):
    statuses: list[int]
    slowest_answer: float
    # From the moment Redis is started again or thawed, until the last Job has completed.
    resumed_after: float


def prepare(stack):
    return set_up(stack, {}, {"both": _BOTH_ANSWERS})


def answer_without_redis(stack, smtp, key, harm, jobs, length):
    """Each Job gets an approval and an event, spread over an outage of `length` seconds."""
    path, seen = "/api/v1/workflows/both/jobs", len(smtp.messages)
    ids = [stack.request("POST", path, key=key, data={}).json()["id"] for _ in range(jobs)]
    answers = [(mail.link_urls[0], {}) for mail in smtp.wait_for(seen + jobs)[seen:]]
    answers += [("/api/v1/events", {"event": "signed", "correlationId": id}) for id in ids]
    statuses, times = [], []
    with harmed_redis(stack.redis, harm):
        for url, data in answers:
            sent = time.monotonic()
            statuses.append(stack.request("POST", url, key=key, data=data).status)
            times.append(time.monotonic() - sent)
            time.sleep(length / len(answers))
        back = time.time()
    ends = [stack.wait_for_job(id, "COMPLETED", key=key)["finishedAt"] for id in ids]
    return Outage(statuses, max(times), seconds(max(ends)) - back)


def main():
    argparse.ArgumentParser("python -m chaos.redis_outage", description=__doc__).parse_args()
    interruptible()
    with SmtpServer() as smtp, installation(smtp.url) as stack:
        key = prepare(stack)
        for harm, length in [(harm, length) for harm in HARMS for length in (3, 20)]:
            outage = answer_without_redis(stack, smtp, key, harm, 20, length)
            print(
                f"Redis, {harm} for {length} s: {sum(s < 300 for s in outage.statuses)} of "
                f"{len(outage.statuses)} answers accepted, the slowest in "
                f"{outage.slowest_answer:.2f} s. All Jobs completed "
                f"{outage.resumed_after:.1f} s after its return.",
                flush=True,
            )


if __name__ == "__main__":
    main()
