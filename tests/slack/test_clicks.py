import json
from urllib.parse import urlencode

import pytest
from django.test import Client

from tests.slack.conftest import followed
from tests.support.api import Api, refusal
from tests.support.budget import spend_everything
from tests.support.http import reply
from tests.support.world import World


@pytest.mark.parametrize(("action", "status"), [("approve", "approved"), ("reject", "rejected")])
def test_a_click_decides_and_closes_the_message(slack, ask, click, action, status):
    run = ask(["approved", "rejected", "answered", "timeout"])
    assert list(slack.question.buttons()) == ["approve", "reject"]
    click("UANN", action)

    assert run.output("ask") == {
        "approved": action == "approve",
        "approvedBy": "UANN",
        "approvedByName": "ann",
        "approvedAt": "2027-01-04T09:00:00.000Z",
        "status": status,
        "timedOut": False,
    }
    assert followed(run) == {status, "answered"}
    assert f"Deploy v7?\n*{status.title()}* by <@UANN>" in slack.question.text
    assert not slack.question.buttons()


def test_a_click_with_the_workers_down_is_stored_with_no_call_and_its_repeat_changes_nothing(
    world, slack, ask
):
    run = ask(approvers=["UANN"])
    signed, calls = slack.signed_click("UANN", "approve"), len(slack.requests)

    assert slack.deliver(*signed).status_code == 200
    history = run.history()
    assert slack.deliver(*signed).status_code == 200
    assert (run.history(), len(slack.requests)) == (history, calls)

    world.skip(days=1, work=False)
    world.work()
    assert followed(run) == {"approved"}
    assert (len(slack.question.versions), slack.private) == (2, [])


def test_a_refused_click_does_not_count_when_replayed_after_an_escalation(world, slack, ask):
    run = ask(approvers=["UANN"], escalate={"after": "PT1M", "to": ["UBOB"]})
    early = slack.signed_click("UBOB", "approve")
    slack.deliver(*early)
    world.skip(minutes=2)

    assert slack.deliver(*early).status_code == 200
    world.work()
    assert (run.status, len(slack.private)) == ("WAITING", 1)


@pytest.mark.parametrize("signing", [{"secret": "guess"}, {"age": 301}, {"age": -301}])
def test_a_wrong_or_stale_signature_is_refused(slack, ask, signing):
    run = ask()

    assert refusal(slack.click("UANN", "approve", **signing)) == (401, "unauthenticated")
    assert run.status == "WAITING"


def test_a_missing_signature_or_a_changed_body_is_refused(slack, ask):
    ask()
    body, headers = slack.signed_click("UANN", "reject")

    assert slack.deliver(body, {}).status_code == 401
    assert slack.deliver(body.replace(b"reject", b"approve"), headers).status_code == 401


def form(payload):
    return urlencode({"payload": json.dumps(payload)}).encode()


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"", 400),
        (b"payload=%7B", 400),
        (form([]), 400),
        (form({"type": "block_actions", "actions": []}), 400),
        (b"ssl_check=1", 200),
        (form({"type": "shortcut"}), 200),
        (form({"type": "block_actions", "actions": [{"action_id": "approve"}]}), 200),
    ],
)
def test_a_signed_request_that_is_no_click_of_ours_does_no_harm(slack, body, status):
    assert slack.deliver(*slack.signed(body)).status_code == status


@pytest.mark.parametrize("teams", [{"team": "TOTHER"}, {"user_team": "TOTHER"}])
def test_a_click_from_another_team_decides_nothing(slack, ask, click, teams):
    run = ask()
    click("UANN", "approve", **teams)

    assert run.status == "WAITING"
    assert "Only members of the Slack team" in slack.private[0][1]


def test_a_click_through_another_workspace_mode_or_connection_decides_nothing(
    world, slack, ask, click
):
    run = ask()
    others = [World(world.clock, "other").api, Api(world.workspace, "test")]
    for api, name in [*((api, "slack") for api in others), (world.api, "second")]:
        slack.connect(api, name)
        click("UANN", "approve")

    assert run.status == "WAITING"


def test_a_click_past_the_budget_uses_nothing_up(world, slack, ask):
    run = ask()
    spend_everything(world.workspace)
    signed = slack.signed_click("UANN", "approve")

    assert refusal(slack.deliver(*signed)) == (429, "budget_exceeded")
    assert len(run.history("answer_over_budget")) == 1
    world.skip(minutes=2)
    slack.deliver(*signed)
    assert run.output("ask")["approved"] is True


def test_those_who_may_not_decide_or_come_too_late_are_told_privately(slack, ask, click):
    run = ask(approvers=["UANN", "UBOB", "UCY", "UEVE"], exclude="eve@example.com", quorum=2)
    for user in ("UEVE", "UDEE", "UANN", "UANN", "UBOB"):
        click(user, "approve")
    click("UCY", "reject")

    assert [(user, text.split(" this")[0]) for user, text in slack.private] == [
        ("UEVE", "You are excluded from deciding"),
        ("UDEE", "You are not among those who may decide"),
        ("UANN", "You have already answered"),
        ("UCY", "Too late:"),
    ]
    assert [entry["actor"] for entry in run.history("vote_refused")] == [
        "UEVE",
        "UDEE",
        "UANN",
        "UCY",
    ]
    assert followed(run) == {"approved"}


def test_a_click_after_the_deadline_loses_however_late_the_timer_runs(world, slack, ask, click):
    run = ask()
    world.skip(minutes=60, work=False)
    slack.fail("respond", reply(404, "expired_url"))
    click("UANN", "approve")

    assert run.output("ask")["timedOut"] is True
    assert "Too late" in slack.private[0][1]


def test_the_test_of_a_new_request_url_is_answered_only_if_signed(slack):
    body = json.dumps({"type": "url_verification", "challenge": "say <this>"}).encode()

    def post(**signing):
        headers = slack.signed(body, **signing)[1]
        return Client().post(slack.webhook_url, body, "application/json", headers=headers)

    assert post().json() == {"challenge": "say <this>"}
    assert post(secret="guess").status_code == 401


def test_a_person_is_still_told_while_the_clicks_own_url_is_down(slack, ask, click):
    ask(approvers=["UANN"])
    slack.fail("respond", reply(503))
    click("UBOB", "approve")

    assert [user for user, _ in slack.private] == ["UBOB"]
