from pathlib import Path

from tests.approvals.asking import approve_link, mail_counts, wait_id
from tests.support.api import refusal
from tests.support.inbox import SignedIn

EXAMPLE = (Path(__file__).parents[2] / "examples/two-person-refund.yaml").read_text()
OPS, FINANCE, SALES, CFO = (f"{name}@example.com" for name in ("ops", "finance", "sales", "cfo"))
REFUND = {"amount": 7200, "customer": "ACME Ltd", "reason": "Never delivered", "requester": SALES}


def test_a_large_refund_needs_two_people_and_the_requester_is_not_one(world):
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
    world.skip(days=1, minutes=1)
    assert (run.status, mail_counts(OPS, FINANCE, CFO)) == ("WAITING", [1, 2, 1])
    approve_link(CFO).press()
    world.work()
    assert run.output("pay")["paid"] == 7200
    assert [vote["respondent"] for vote in run.output("pay")["decisions"]] == [OPS, CFO]


def test_one_person_is_enough_for_5000(world):
    run = world.start(EXAMPLE, REFUND | {"amount": 5000})
    approve_link(FINANCE).press()
    world.work()
    assert run.output("pay")["paid"] == 5000
