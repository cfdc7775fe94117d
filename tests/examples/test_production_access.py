from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "production-access.yaml"


@pytest.fixture
def request_by(world, slack):
    for name in ("lead", "head", "dev"):
        slack.add_user(name)
    details = {"system": "orders-db", "reason": "A stuck migration"}
    return lambda who: world.start(EXAMPLE.read_text(), {"requester": who, **details})


def test_the_head_may_decide_only_once_15_minutes_have_passed(world, slack, request_by):
    run = request_by("dev@example.com")
    world.skip(minutes=14)
    slack.click("UHEAD", "approve")
    assert run.status == "WAITING"

    world.skip(minutes=1)
    assert "<@UHEAD>" in slack.messages[-1].text
    slack.click("UHEAD", "approve")
    world.work()
    assert run.output("grant") == {"grantedBy": "head"}


def test_the_lead_cannot_approve_their_own_request_and_silence_grants_nothing(
    world, slack, request_by
):
    run = request_by("lead@example.com")
    slack.click("ULEAD", "approve")
    world.skip(hours=1)

    assert (run.status, run.steps["grant"]) == ("COMPLETED", "skipped")
    assert "no access was given" in slack.messages[-1].text
