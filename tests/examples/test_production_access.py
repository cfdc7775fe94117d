DETAILS = {"system": "orders-db", "reason": "A stuck migration"}


def request_by(flows, requester):
    flows.load("examples/production-access.yaml")
    return flows.start("production-access", {"requester": requester, **DETAILS})


def test_the_head_may_decide_only_once_15_minutes_have_passed(flows):
    job = request_by(flows, "dev@example.com")
    question = flows.slack("#approvals")
    flows.skip(minutes=14)
    question.approve(by="head@example.com")
    assert job.status == "WAITING"

    flows.skip(minutes=1)
    assert flows.slack() is not question
    question.approve(by="head@example.com")
    assert job.output("grant") == {"grantedBy": "head"}
    assert question.buttons == []


def test_the_lead_cannot_approve_their_own_request_and_silence_grants_nothing(flows):
    job = request_by(flows, "lead@example.com")
    flows.slack().approve(by="lead@example.com")
    flows.skip(hours=1)

    assert (job.status, job.steps["grant"]) == ("COMPLETED", "skipped")
    assert "no access was given" in flows.slack().text
