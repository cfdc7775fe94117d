import pytest


@pytest.fixture
def refund(flows):
    flows.load("examples/refund.yaml")
    return flows.start("refund", {"amount": 700, "customer": "Acme"})


def test_an_approved_refund_is_paid(flows, refund):
    flows.skip(days=1)
    flows.mail(to="ops@example.com", containing="Refund 700 EUR to Acme?").approve()

    assert refund.status == "COMPLETED"
    assert refund.output("pay") == {"paid": 700}


def test_a_rejected_refund_keeps_the_reason(flows, refund):
    flows.mail().reject("Out of warranty")

    assert refund.output("decline")["reason"] == "Out of warranty"
    assert refund.steps["pay"] == "skipped"


def test_an_unanswered_refund_is_chased_and_can_no_longer_be_approved(flows, refund):
    flows.skip(days=2)

    assert refund.steps["chase"] == "completed"
    with pytest.raises(AssertionError, match="used, expired or withdrawn"):
        flows.mail().approve()


def test_a_small_refund_asks_nobody(flows):
    flows.load("examples/refund.yaml")

    assert flows.start("refund", {"amount": 20}).output("pay") == {"paid": 20}
    assert flows.mails() == []
