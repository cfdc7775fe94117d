from pathlib import Path

from tests.approvals.asking import approve_link, mail_counts, wait_id
from tests.support.api import refusal
from tests.support.inbox import SignedIn

EXAMPLE = (Path(__file__).parents[2] / "examples/two-person-refund.yaml").read_text()
OPS, FINANCE, SALES = (f"{name}@example.com" for name in ("ops", "finance", "sales"))
REFUND = {"amount": 7200, "customer": "ACME Ltd", "reason": "Never delivered", "requester": SALES}


def test_no_route_lets_the_requester_decide_or_one_person_vote_twice(world):
    run = world.start(EXAMPLE, REFUND)
    wait = wait_id(run, "review")
    requester, ops = SignedIn(world.workspace, SALES, "owner"), SignedIn(world.workspace, OPS)
    assert (mail_counts(SALES), requester.waiting()) == ([0], [])
    assert requester.decide(wait).status_code == 404
    requester.decide_many(wait)
    takeover = world.api.post(f"waits/{wait}/reassign", {"from": FINANCE, "to": SALES})
    assert refusal(takeover) == (409, "excluded")
    assert approve_link(OPS).press().status_code == 200
    assert ops.decide(wait).status_code == 409
    world.work()
    assert run.status == "WAITING"
