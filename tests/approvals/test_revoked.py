"""People who have left can no longer answer."""

import pytest
from django.contrib.auth.models import User

from tests.approvals.asking import BOSS, CAT, approval, approve_link, mail_counts, wait_id
from tests.approvals.test_approval import ANN, BOB, flow, ran, step
from tests.approvals.test_operator_actions import operate
from tests.console.conftest import Console
from tests.support.api import refusal
from tests.support.inbox import SignedIn
from tests.support.world import World
from waits.links.recipient_link import RecipientLink
from waits.models import FormerMember
from workflows.workspaces.domains import remove_domain
from workflows.workspaces.members import add_member, remove_member
from workflows.workspaces.models import Workspace

LEAVING = {
    "removed": lambda workspace: remove_member(workspace, ANN),
    "deleted": lambda workspace: User.objects.filter(username=ANN).delete(),
    "deactivated": lambda workspace: User.objects.filter(username=ANN).update(is_active=False),
}
CALLBACK = flow(
    [{"id": "ask", "type": "WAIT_FOR_CALLBACK", "recipients": ANN, "timeout": "P1D"}, step("pay")],
    "ask pay",
)


@pytest.fixture(params=LEAVING)
def leave(request, world):
    """Ann is a member whose address is at a verified domain. Calling this makes her leave."""
    add_member(world.workspace, ANN)
    return lambda: LEAVING[request.param](world.workspace)


@pytest.mark.parametrize("definition", [approval(), CALLBACK], ids=["approval", "callback"])
def test_an_old_link_stops_working(world, leave, definition):
    run = world.start(definition)
    leave()
    link = approve_link(ANN)
    assert [link.open().status_code, link.press().status_code] == [404, 404]
    world.work()
    assert run.status == "WAITING"


@pytest.mark.parametrize("definition", [approval(), CALLBACK], ids=["approval", "callback"])
def test_leaving_while_the_answer_is_on_its_way_stops_it(world, monkeypatch, definition):
    add_member(world.workspace, ANN)
    run, find = world.start(definition), RecipientLink.find

    def find_then_leave(self, link):
        if found := find(self, link):
            remove_member(world.workspace, ANN)
        return found

    monkeypatch.setattr(RecipientLink, "find", find_then_leave)
    assert approve_link(ANN).press().status_code == 404
    world.work()
    assert run.status == "WAITING"


def test_an_open_session_decides_nothing_in_the_inbox(world, leave, settings):
    settings.AUTHENTICATION_BACKENDS = ["django.contrib.auth.backends.AllowAllUsersModelBackend"]
    ann, run = SignedIn(world.workspace, ANN), world.start(approval())
    leave()
    assert ann.decide(wait_id(run)).status_code in (302, 404, 409)
    assert run.history("vote_cast") == []


@pytest.mark.parametrize("named", [{"approvers": ["UANN", "UBOB"]}, {}], ids=["named", "channel"])
def test_a_click_in_slack_is_refused(world, slack, leave, named):
    node = {"id": "ask", "type": "SLACK_APPROVAL", "connection": "slack", "channel": "#approvals"}
    run = world.start(flow([node | {"message": "Pay?", "timeoutMinutes": 60} | named]))
    leave()
    for user in ("UANN", "UBOB"):
        slack.click(user, "approve")
        world.work()
    assert run.output("ask")["approvedBy"] == "UBOB"
    assert [entry["reason"] for entry in run.history("vote_refused")] == ["revoked"]
    assert "no longer an active member" in slack.private[0][1]


@pytest.mark.parametrize("address", [ANN, "ann+refunds@example.com"])
def test_a_new_wait_asks_only_the_others(world, leave, address):
    leave()
    run = world.start(approval([address, BOB]))
    assert (mail_counts(address, BOB), run.status) == ([0, 1], "WAITING")
    assert refusal(operate(world, run, "reassign", {"from": BOB, "to": ANN})) == (
        400,
        "recipient_not_allowed",
    )
    assert world.start(approval([address])).error["code"] == "delivery_failed"


def test_removing_a_domain_ends_the_say_of_all_but_members(world):
    add_member(world.workspace, BOB)
    run = world.start(approval([ANN, BOB]))
    remove_domain(world.workspace, "example.com")
    recipients = world.api.get(f"waits/{wait_id(run)}").json()["recipients"]
    assert [each.get("revoked") for each in recipients] == ["not_allowed", None]
    assert [approve_link(who).press().status_code for who in (ANN, BOB)] == [404, 200]


def test_coming_back_restores_the_say_and_other_workspaces_are_untouched(world):
    other = World(world.clock, "other")
    add_member(world.workspace, ANN)
    remove_member(world.workspace, ANN)
    other.start(approval([ANN]))
    assert approve_link(ANN).press().status_code == 200
    add_member(world.workspace, ANN)
    world.start(approval([ANN]))
    assert approve_link(ANN).press().status_code == 200


def test_a_workspace_with_members_can_be_deleted(world):
    workspace = Workspace.objects.create(slug="gone", name="Gone")
    add_member(workspace, ANN)
    workspace.delete()
    assert not FormerMember.objects.exists()


def test_a_vote_cast_before_leaving_counts_and_is_pointed_out(world, leave):
    run = world.start(approval(quorum=2))
    approve_link(ANN).press()
    leave()
    assert "cast before that, and counts" in Console(world.workspace, "owner").read("job", run.id)
    approve_link(BOB).press()
    world.work()
    assert ran(run) == {"ask", "pay"}


def test_the_console_shows_the_wait_until_it_is_reassigned(world, leave):
    run, console = world.start(approval([ANN, CAT], quorum=2)), Console(world.workspace, "owner")
    assert "Lacks someone" not in console.read("overview")
    leave()
    assert "Lacks someone" in console.read("overview")
    page = console.read("job", run.id)
    assert "They can't answer, so reassign their request." in page
    assert "Then the step fails (delivery_failed)" in page

    operate(world, run, "reassign", {"from": ANN, "to": BOSS})
    world.work()
    assert "Lacks someone" not in console.read("overview")
    assert mail_counts(ANN, BOSS) == [1, 1]


def test_an_escalation_to_come_makes_up_for_them(world):
    add_member(world.workspace, ANN)
    run = world.start(approval([ANN], escalate={"after": "PT1H", "to": BOSS}))
    remove_member(world.workspace, ANN)
    assert "Then it goes on to “late”" in Console(world.workspace, "owner").read("job", run.id)
    world.skip(days=1)
    assert ran(run) == {"ask", "late"}


def test_their_silence_is_no_timeout(world, leave):
    alone, with_bob = (world.start(approval(people)) for people in ([ANN], [ANN, BOB]))
    leave()
    world.skip(days=1)
    assert alone.error["code"] == "delivery_failed"
    assert ran(with_bob) == {"ask", "late"}


def test_a_user_model_may_work_out_who_is_active(world, monkeypatch):
    monkeypatch.setattr("waits.recipients.revocations.has_active_column", lambda: False)
    for address in (ANN, BOB):
        user = User.objects.get_or_create(username=address)[0]
        world.workspace.members.update_or_create(email=address, defaults={"user": user})
    world.start(approval([ANN, BOB]))
    User.objects.filter(username=ANN).update(is_active=False)
    assert [approve_link(each).post().status_code for each in (ANN, BOB)] == [404, 200]
