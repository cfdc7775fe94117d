"""Ways round an exclusion, and people who had no time or are gone."""

import pytest
from django.contrib.auth.models import User

import ezflow
from tests.approvals.asking import BOSS, CAT, approval
from tests.approvals.test_approval import ANN, BOB, flow, ran, step
from tests.approvals.test_people import FINANCE, approve, delegate, put_group, staff  # noqa: F401
from tests.email.conftest import KIM, post  # noqa: F401
from tests.email.test_replies import reply_to
from workflows.workspaces.members import add_member

OLD, NEW = "old@host.test", "new@host.test"


def test_a_requester_given_by_address_stays_barred_when_they_change_it(world, staff):  # noqa: F811
    mover, other = staff("mover", OLD.upper()), staff("other", "other@host.test")
    run = world.start(approval(FINANCE, quorum="all"), requester=OLD, work=False)
    User.objects.filter(pk=mover.pk).update(email=NEW)
    world.work()
    assert [approve(world, user, run) for user in (mover, other)] == ["not_asked", None]
    assert "pay" in ran(run)
    # Having typed the address bars them, and does not make the Job theirs.
    assert list(ezflow.jobs(requester=mover)) == []


def test_an_excluded_user_who_changes_their_address_cannot_stand_in(world, staff):  # noqa: F811
    mover = staff("mover", OLD)
    run = world.start(approval([ANN], exclude=[OLD]))
    User.objects.filter(pk=mover.pk).update(email=NEW)
    delegate(world, ANN, f"user:{mover.pk}")
    assert approve(world, mover, run) == "not_asked"


@pytest.mark.parametrize("exclude", [[OLD], "{{ input.by }}", [BOB, "{{ input.by }}"]])
def test_an_excluded_user_stays_so_if_they_change_their_address_before_the_wait(
    world,
    staff,  # noqa: F811
    exclude,
):
    mover, other = staff("mover", OLD.upper()), staff("other", "other@host.test")
    run = world.start(approval(FINANCE, quorum="all", exclude=exclude), {"by": OLD}, work=False)
    User.objects.filter(pk=mover.pk).update(email=NEW)
    world.work()
    assert [approve(world, user, run) for user in (mover, other)] == ["not_asked", None]
    assert "pay" in ran(run)


def test_nobody_is_skipped_for_an_address_that_two_users_have(world, staff):  # noqa: F811
    users = [{"user": staff(name, OLD).pk} for name in ("boss", "impostor")]
    chain = approval([ANN, users[0]], order="sequential")
    assert world.start(chain, requester=OLD).error["code"] == "ambiguous_approver"
    by_key = approval([ANN, *users], order="sequential", exclude=users)
    assert world.start(by_key).status == "WAITING"


def test_a_respondent_who_has_no_address_can_be_excluded_next(world, staff):  # noqa: F811
    first, other = staff("first", ""), staff("other", "")
    document = approval(FINANCE)
    again = document["nodes"][0] | {"id": "again", "onTimeout": "fail"}
    document["nodes"].append(again | {"exclude": "{{ steps.ask.respondent }}"})
    document["edges"].append({"from": "ask", "to": "again", "label": "approved"})
    run = world.start(document)
    approve(world, first, run)
    assert (len(ezflow.pending(first)), len(ezflow.pending(other))) == (0, 1)


@pytest.mark.parametrize("notify", ["each", "digest", "none"])
@pytest.mark.parametrize(("minutes_left", "is_timeout"), [(60, True), (1, False)])
def test_a_turn_that_came_too_late_is_no_timeout(world, notify, minutes_left, is_timeout):
    for address in (ANN, BOB):
        add_member(world.workspace, address)
    run = world.start(approval([ANN, BOB], order="sequential", notify=notify))
    world.skip(minutes=2)
    world.skip(minutes=24 * 60 - 2 - minutes_left)
    approve(world, ANN, run)
    world.skip(seconds=minutes_left * 15)
    world.skip(hours=1)
    assert "late" in ran(run) if is_timeout else run.error["code"] == "delivery_failed"


def choice(buttons, *edges):
    mail = {"id": "mail", "type": "SEND_EMAIL", "connection": "mail", "to": KIM, "text": "Pay?"}
    mail |= {"subject": "Pay?", "buttons": [{"label": each, "action": each} for each in buttons]}
    nodes = [mail, {"id": "answer", "type": "DECISION", "timeout": "P1D"}, step("pay")]
    return flow(nodes, "mail answer", *edges)


def test_a_requester_in_copy_cannot_decide_by_replying(world, post):  # noqa: F811
    run = world.start(choice(["yes"], "answer pay yes"), requester=ANN)
    reply_to(post, "yes", From="Ann <Ann+x@example.com>")
    assert (run.status, run.history("event")[0]["verdict"]) == ("WAITING", "not_offered")
    reply_to(post, "Yes.")
    assert "pay" in ran(run)


def test_buttons_that_all_lead_to_default_are_not_left_to_the_requester(world, post):  # noqa: F811
    run = world.start(choice(["yes", "no"], "answer pay default"), requester=KIM)
    assert run.error["code"] == "excluded"


def test_erasing_an_address_takes_it_out_of_groups_and_delegations(world):
    put_group(world, ANN, BOB)
    for who, to in ((ANN, BOB), (BOB, ANN), (CAT, BOSS)):
        delegate(world, who, to)
    for dry_run in (True, False):
        erased = world.api.post("erasures", {"address": ANN, "dryRun": dry_run}).json()
        assert (erased["groups"], erased["delegations"]) == (1, 2)
    assert world.api.all("groups") == [{"name": "finance", "members": [BOB]}]
    assert [each["from"] for each in world.api.all("delegations")] == [CAT]
