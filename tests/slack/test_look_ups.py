"""Looking people up: the cache, excluded people whom Slack can't find, and Enterprise Grid."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from approvals.slack.user_cache import cached
from tests.slack.conftest import flow, followed
from tests.support.inbox import SignedIn
from tests.support.slack import PEOPLE, refused, throttled

ANN, BOB, EVE = (f"{name}@example.com" for name in ("ann", "bob", "eve"))


def look_ups(slack):
    return sum(
        len(slack.calls(name)) for name in ("users.info", "users.lookupByEmail", "auth.test")
    )


def refusals(run):
    return [entry["reason"] for entry in run.history("vote_refused")]


def test_people_are_looked_up_once_in_ten_minutes(world, slack):
    workflow = world.save(flow(approvers=[ANN, BOB, "UCY"], exclude=EVE))
    slack.fail("users.info", throttled(1))
    for _ in range(3):
        world.start(workflow, {"what": 1})
    world.skip(minutes=1)
    assert (len(slack.messages), look_ups(slack)) == (3, 6)

    world.skip(minutes=10)
    world.start(workflow, {"what": 1})
    assert look_ups(slack) == 11


def test_threads_that_miss_together_ask_once(clock, monkeypatch):
    monkeypatch.setattr("approvals.slack.user_cache._SHARING_SECONDS", 60)
    key, together, calls = object(), threading.Barrier(8), []

    def look_up(_):
        together.wait()
        return cached(key, lambda: calls.append(1) or threading.Event().wait(0.02))

    with ThreadPoolExecutor(8) as threads:
        reused = [is_reused for _, is_reused in threads.map(look_up, range(8))]
    assert (calls, reused.count(True)) == ([1], 7)


def deactivate(user):
    user["deleted"] = True


def move_to(address):
    return lambda user: user["profile"].update(email=address)


@pytest.mark.parametrize(
    ("named", "change", "reasons"),
    [
        (ANN, deactivate, ["not_asked"]),
        ("UANN", deactivate, ["not_asked"]),
        (ANN, move_to("other@example.com"), ["not_asked"]),
        ("UANN", move_to(EVE), ["excluded"]),
        ("UANN", move_to("other@example.com"), []),
        (ANN, lambda user: user.update(is_restricted=True), []),
    ],
)
def test_someone_from_the_cache_is_judged_as_they_are_now(
    slack, ask, click, named, change, reasons
):
    ask(approvers=[named], exclude=EVE)
    change(slack.users["UANN"])
    run = ask(approvers=[named], exclude=EVE)
    click("UANN", "approve")

    assert (refusals(run), run.status) == (reasons, "WAITING" if reasons else "COMPLETED")


def test_a_cached_person_waits_for_the_check_and_a_stale_entry_is_dropped(world, slack, ask, click):
    ask(approvers=[ANN])
    deactivate(slack.users["UANN"])
    run = ask(approvers=[ANN])
    slack.fail("users.info", throttled(1))
    click("UANN", "approve")

    assert (run.status, refusals(run)) == ("WAITING", ["not_asked"])
    assert ask(approvers=[ANN]).error["code"] == "slack_user_not_found"


def test_a_cached_person_is_checked_even_if_their_turn_comes_while_their_click_waits(
    world, slack, ask
):
    ask(approvers=[ANN, BOB])
    deactivate(slack.users["UBOB"])
    run = ask(approvers=[ANN, BOB], order="sequential")
    slack.fail("users.info", throttled(1))
    slack.click("UANN", "approve")
    slack.click("UBOB", "approve")
    world.skip(minutes=1)

    assert (run.status, len(run.history("vote_cast")), refusals(run)) == (
        "WAITING",
        1,
        ["not_asked"],
    )


def test_the_inbox_lets_no_stale_entry_in_either(world, slack, ask, click):
    ann = SignedIn(world.workspace, ANN)
    ask(approvers=["UANN"])
    click("UANN", "approve")
    run = ask(approvers=["UANN"])
    [wait] = ann.waiting()

    slack.fail("users.info", throttled(1))
    assert "could not be looked up" in ann.decide(wait).text
    move_to("other@example.com")(slack.users["UANN"])
    assert "may no longer decide" in ann.decide(wait).text
    assert run.history("vote_cast") == []

    move_to(ANN)(slack.users["UANN"])
    ann.decide(wait)
    world.work()
    assert followed(run) == {"approved"}


def test_someone_who_joins_slack_is_found_at_once(slack, ask):
    assert ask(approvers=["kim@example.com"]).error["code"] == "slack_user_not_found"
    slack.add_user("kim")
    assert ask(approvers=["kim@example.com"]).status == "WAITING"


@pytest.mark.parametrize("listing", [[], [refused("unknown_method")]])
def test_an_excluded_person_may_be_deactivated_and_stays_excluded_on_their_return(
    slack, ask, click, listing
):
    slack.page_size = len(PEOPLE) - 1
    slack.fail("users.list", *listing)
    deactivate(slack.users["UEVE"])
    run = ask(exclude="Eve@example.com")
    del slack.users["UEVE"]["deleted"]
    click("UEVE", "approve")
    click("UANN", "approve")

    assert (refusals(run), run.output("ask")["approvedBy"]) == (["excluded"], "UANN")


@pytest.mark.parametrize("people", [{}, {"approvers": ["UEVE"]}])
def test_nobody_whose_address_is_hidden_passes_an_exclusion_by_address_alone(
    world, slack, ask, click, people
):
    slack.users["UEVE"]["profile"] = {}
    slack.fail("users.list", refused("missing_scope"))
    run = ask(exclude=EVE, **people)
    click("UEVE", "approve")
    world.skip(hours=2)

    assert (refusals(run), run.error["code"]) == (["not_checked"], "delivery_failed")


def test_nothing_is_posted_until_an_excluded_person_has_been_looked_up(world, slack, ask, click):
    slack.fail("users.lookupByEmail", refused("internal_error"))
    run = ask(exclude=EVE)
    assert not slack.messages
    world.skip(minutes=1)
    click("UEVE", "approve")

    assert refusals(run) == ["excluded"]


@pytest.mark.parametrize("named", [True, False])
def test_a_member_of_the_grid_counts_and_someone_from_another_organisation_does_not(
    slack, ask, click, named
):
    slack.grid = "EACME"
    ours, theirs = {"enterprise_id": "EACME"}, {"enterprise_id": "EOTHER"}
    slack.add_user("sis", team_id="TSISTER", enterprise_user=ours)
    slack.add_user("org", team_id="EACME", enterprise_user=ours)
    slack.add_user("far", team_id="TSISTER", enterprise_user=ours)
    slack.add_user("out", team_id="TOTHER")
    slack.add_user("big", team_id="TOTHER", enterprise_user=theirs)
    slack.add_user("str", team_id="TOTHER", is_stranger=True)
    everyone = ["UOUT", "UBIG", "USTR", "USIS", "UORG", "UFAR"]
    run = ask(quorum=3, **({"approvers": everyone} if named else {}))
    for user in everyone[:-1]:
        click(user, "approve")
    click("UFAR", "approve", team="TSISTER")

    assert refusals(run) == ["other_team"] * 3
    assert (followed(run), run.output("ask")["approvedBy"]) == ({"approved"}, "UFAR")
