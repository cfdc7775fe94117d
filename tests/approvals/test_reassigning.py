"""What an operator may reassign, and who is told."""

import pytest
from django.contrib.auth.models import User

from tests.approvals.asking import BOSS, CAT, approval, approve_link, wait_id
from tests.approvals.test_approval import ANN, BOB, flow
from tests.approvals.test_operator_actions import operate
from tests.approvals.test_revoked import CALLBACK
from tests.console.conftest import Console, words
from tests.support.mail import mails
from workflows.workspaces.domains import remove_domain, trust_domain
from workflows.workspaces.members import add_member

OPERATOR, OWNER = "operator@default.example", "owner@default.example"
SLACK = flow(
    [
        {"id": "ask", "type": "SLACK_APPROVAL", "connection": "slack", "channel": "#approvals"}
        | {"message": "Pay?", "timeoutMinutes": 60, "approvers": ["UANN"]}
    ]
)


@pytest.fixture
def operator(world):
    trust_domain(world.workspace, "default.example")
    for address in (CAT, BOSS):
        add_member(world.workspace, address)
    return Console(world.workspace, "operator")


def reassign(console, run, absent, to):
    return console.post("wait-reassign", wait_id(run), absent=absent, to=to)


@pytest.mark.parametrize("definition", [approval([ANN]), CALLBACK], ids=["approval", "callback"])
@pytest.mark.parametrize(
    ("to", "cause"),
    [
        (OPERATOR.upper(), "to themself"),
        ("operator+cfo@default.example", "to themself"),
        ("alias@example.com", "only to a member"),
    ],
)
def test_an_operator_reassigns_only_to_another_member(world, operator, definition, to, cause):
    run = world.start(definition)
    page = reassign(operator, run, ANN, to)
    assert (page.status_code, cause in words(page)) == (403, True)
    assert approve_link(ANN).open().status_code == 200


@pytest.mark.parametrize("definition", [approval([ANN]), CALLBACK], ids=["approval", "callback"])
def test_a_mistyped_stand_in_leaves_the_wait_open(world, smtp_server, settings, definition):
    owner, run = Console(world.workspace, "owner"), world.start(definition)
    settings.EZFLOW_EMAIL_URL = smtp_server.url
    smtp_server.refuse("550 No such user", to="bbo@example.com")
    reassign(owner, run, ANN, "bbo@example.com")
    world.work()
    assert run.status == "WAITING"
    assert "No such user" in (page := owner.read("job", run.id))
    assert "If the address is wrong, reassign" in page
    assert "Then the step fails (delivery_failed)" in page
    assert "bbo@example.com" in owner.read("overview")
    reassign(owner, run, "bbo@example.com", BOB)
    world.work()
    assert "delivery_failed" not in owner.read("job", run.id)
    assert (run.status, run.history("mail_sent")[-1]["to"]) == ("WAITING", BOB)


@pytest.mark.parametrize("notify", ["each", "none"])
def test_a_stand_in_who_was_never_reached_is_no_timeout(world, smtp_server, settings, notify):
    add_member(world.workspace, ANN)
    run = world.start(approval([ANN], notify=notify))
    settings.EZFLOW_EMAIL_URL = smtp_server.url
    smtp_server.refuse("550 No such user", to="bbo@example.com")
    reassign(Console(world.workspace, "owner"), run, ANN, "bbo@example.com")
    world.skip(hours=23)
    assert run.status == "WAITING"
    world.skip(hours=2)
    assert run.error["code"] == "delivery_failed"


def test_a_deactivated_member_is_no_stand_in(world, operator):
    User.objects.filter(username=CAT).update(is_active=False)
    assert "is deactivated" in words(reassign(operator, world.start(approval([ANN])), ANN, CAT))


def test_a_slack_user_id_does_not_hide_the_operator(world, slack, operator):
    slack.users["UEVE"]["profile"]["email"] = OPERATOR
    assert "to themself" in words(reassign(operator, world.start(SLACK), ANN, "UEVE"))


def test_operators_replace_one_person_between_them_and_may_replace_the_stand_in(world, operator):
    run, colleague = world.start(approval([ANN, BOB], quorum=2)), Console(world.workspace, "owner")
    add_member(world.workspace, OWNER, "operator")
    attempts = [
        (operator, ANN, CAT, 200),
        (operator, BOB, BOSS, 403),
        (colleague, BOB, OPERATOR, 403),
        (operator, CAT, OPERATOR, 403),
        (operator, CAT, BOSS, 200),
        (operator, BOB, CAT, 403),
    ]
    for console, absent, to, status in attempts:
        assert reassign(console, run, absent, to).status_code == status, (absent, to)
    assert [entry["to"] for entry in run.history("wait_reassigned")] == [CAT, BOSS]


def test_an_owner_may_replace_everyone_and_each_person_is_told(world, operator):
    run, owner = world.start(approval([ANN, BOB], quorum=2)), Console(world.workspace, "owner")
    reassign(owner, run, ANN, OWNER)
    reassign(owner, run, BOB, "dan@example.com")
    world.work()
    for replaced, successor in ((ANN, OWNER), (BOB, "dan@example.com")):
        notice = mails(replaced)[-1]
        assert f"Reassigned to: {successor}" in notice.text
        assert f"Reassigned by: {OWNER}" in notice.text
        assert notice.link_urls == []
    assert f"{ANN} was told of the reassignment" in owner.read("job-history", run.id)


def test_the_person_replaced_is_told_though_the_wait_has_ended(world):
    run = world.start(approval([ANN, BOB]))
    operate(world, run, "reassign", {"from": ANN, "to": BOSS})
    approve_link(BOB).press()
    world.work()
    assert run.status == "COMPLETED"
    assert "Reassigned by: key ez_live_" in mails(ANN)[-1].text


@pytest.mark.parametrize("mailable", [True, False])
def test_in_slack_they_are_mailed_or_else_mentioned(world, slack, mailable):
    run = world.start(SLACK)
    if not mailable:
        remove_domain(world.workspace, "example.com")
    operate(world, run, "reassign", {"from": "UANN", "to": "UBOB"})
    world.work()
    mentions = [each for each in slack.messages if "<@UANN>: this was reassigned" in each.text]
    assert (len(mails(ANN)), len(mentions)) == ((1, 0) if mailable else (0, 1))
