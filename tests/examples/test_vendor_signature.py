import pytest


@pytest.fixture
def contract(flows):
    flows.load("examples/vendor-signature.yaml")
    return flows.start("vendor-signature", {"contract": "C-7", "signer": "legal@vendor.example"})


def ends(job):
    return [node for node in ("onboard", "drop", "void") if job.steps[node] == "completed"]


@pytest.mark.parametrize(("event", "end"), [("signed", "onboard"), ("declined", "drop")])
def test_an_answer_ends_the_nudging(flows, contract, event, end):
    flows.emit("signed", correlation_id="another contract")
    flows.skip(days=4)
    flows.emit(event, correlation_id="C-7")
    flows.skip(days=30)

    assert (contract.status, ends(contract), len(flows.mails())) == ("COMPLETED", [end], 2)


def test_silence_gets_two_nudges_and_lapses_after_14_days(flows, contract):
    began = flows.now
    flows.skip(days=13, hours=23)
    assert contract.status == "WAITING"

    flows.skip(hours=1)
    assert ends(contract) == ["void"]
    assert [(mail.sent_at - began).days for mail in flows.mails()] == [0, 3, 10]
