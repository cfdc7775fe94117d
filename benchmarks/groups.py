"""Whether asking a group of 500 holds up other Jobs, and what a vote among them costs.

    python -m benchmarks.groups [--people N]

It uses a real SMTP server and the Procfile's processes on PostgreSQL and Redis. While the group's
mail goes out, approvals of another workflow are started one after another, and each is timed from
its start until its own mail has arrived.
"""

import argparse
import statistics
import time
from typing import Any

from benchmarks.stack import new_stack
from tests.support.processes import wait_until
from tests.support.smtp import SmtpServer

BYSTANDER_TARGET_MS = 1000
VOTE_TARGET_MS = 100
OTHER = "other@example.com"


def approval(slug: str, **fields: object) -> dict[str, object]:
    node = {"id": "ask", "type": "WAIT_FOR_APPROVAL", "timeout": "P1D", "onTimeout": "fail"}
    return {"slug": slug, "nodes": [node | fields]}


def mails_to(smtp: Any, *, group: bool) -> list[Any]:
    return [mail for mail in smtp.messages if (mail.recipients != [OTHER]) == group]


def time_bystander(system: Any, key: str, smtp: Any) -> float:
    began, before = time.perf_counter(), len(mails_to(smtp, group=False))
    system.request("POST", "/api/v1/workflows/one/jobs", key=key)
    wait_until(lambda: len(mails_to(smtp, group=False)) > before, "its mail", interval=0.005)
    return (time.perf_counter() - began) * 1000


def time_vote(system: Any, mail: Any) -> float:
    link = mail.link_urls[0]
    began = time.perf_counter()
    answer = system.request("POST", link).json()
    assert answer == {"accepted": True}, answer
    return (time.perf_counter() - began) * 1000


def report(what: str, samples: list[float]) -> None:
    median, worst = statistics.median(samples), max(samples)
    print(f"{what}: median {median:.0f} ms, worst {worst:.0f} ms of {len(samples)}")


def measure(system: Any, smtp: Any, people: int) -> bool:
    key = system.cli_json("workspace", "create", "default")["liveKey"]
    system.cli("workspace", "trust-domain", "default", "example.com")
    documents = {
        "groups/everyone": {"members": [f"p{n}@example.com" for n in range(people)]},
        "workflows/all": approval("all", approvers=[{"group": "everyone"}], quorum="all"),
        "workflows/one": approval("one", approvers=[OTHER]),
    }
    for path, document in documents.items():
        system.request("PUT", f"/api/v1/{path}", key=key, data=document)
    report("Another Job's mail, idle", [time_bystander(system, key, smtp) for _ in range(10)][1:])

    began, beside = time.perf_counter(), []
    system.request("POST", "/api/v1/workflows/all/jobs", key=key)
    while len(mails_to(smtp, group=True)) < people:
        assert time.perf_counter() - began < 120, "The group's mail did not arrive."
        beside.append(time_bystander(system, key, smtp))
    print(f"{people} people were mailed in {time.perf_counter() - began:.1f} s")
    report("Another Job's mail, meanwhile", beside)
    time.sleep(1)
    votes = [time_vote(system, mail) for mail in mails_to(smtp, group=True)[:20]]
    report("A vote", votes)
    return max(beside) <= BYSTANDER_TARGET_MS and statistics.median(votes) <= VOTE_TARGET_MS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--people", type=int, default=500)
    options = parser.parse_args()
    with SmtpServer() as smtp, new_stack(smtp.url) as system:
        system.start().wait_ready()
        is_met = measure(system, smtp, options.people)
    print(f"Targets: {BYSTANDER_TARGET_MS} ms at worst meanwhile, {VOTE_TARGET_MS} ms for a vote.")
    raise SystemExit(not is_met)


if __name__ == "__main__":
    main()
