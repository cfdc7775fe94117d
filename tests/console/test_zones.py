"""Times are shown and read in the zone that the viewer's browser reports."""

from datetime import UTC, datetime

import pytest
from django.test import Client
from django.utils import timezone

from tests.console.conftest import Console, words
from tests.console.stories import BROKEN, ORDER, REFUND
from tests.support.mail import mails
from waits.models import CommWaitPool, Delegation
from workflows.workspaces.members import add_member

IN_TOKYO = f"{ORDER}timezone: Asia/Tokyo"


def living_in(zone, client):
    client.cookies["ezflow_zone"] = zone
    return client


@pytest.fixture
def owner(world):
    console = Console(world.workspace, "owner")
    living_in("America/New_York", console.client)
    return console


def test_a_deadline_is_shown_and_extended_in_the_viewers_zone_not_the_workflows(world, owner):
    run = world.start(IN_TOKYO, REFUND)
    wait = CommWaitPool.objects.get()
    page = owner.read("job", run.id)
    assert "Deadline2027-01-06 04:00:00 EST" in page
    assert "Times are in America/New_York." in page
    early = words(owner.post("wait-extend", wait.id, when="2027-01-06 03:00"))
    assert "no later than its deadline, 2027-01-06 04:00:00 EST." in early
    assert "17:00. Times are in America/New_York." in early
    owner.post("wait-extend", wait.id, when="2027-01-06 17:00")
    assert CommWaitPool.objects.get().expires_at == datetime(2027, 1, 6, 22, tzinfo=UTC)
    assert timezone.get_current_timezone_name() == "UTC"


def test_days_are_the_viewers_in_filters_and_delegations(world, owner):
    world.skip(hours=17)  # Tuesday in UTC, and still Monday in New York.
    world.start(BROKEN)
    totals = [owner.get("jobs", until=f"2027-01-0{day}").context["found"].total for day in (3, 4)]
    assert totals == [0, 1]
    people = {"person": "kim@example.com", "delegate": "ann@example.com", "mode": "live"}
    owner.post("delegation-new", **people, ends="2027-01-08T18:00")
    assert Delegation.objects.get().ends == datetime(2027, 1, 8, 23, tzinfo=UTC)


def test_the_charts_days_begin_at_midnight_across_a_clock_change(world):
    world.skip(days=75)
    owner = Console(world.workspace, "owner")
    living_in("America/New_York", owner.client)
    bars = owner.get("overview", period="month").context["activity"].bars
    assert {bar.start.hour for bar in bars} == {5, 4}
    assert [bar.end for bar in bars[:-1]] == [bar.start for bar in bars[1:]]
    assert (bars[0].label, bars[-1].label) == ("19 Feb", "20 Mar")


def test_the_inbox_follows_the_viewer_and_a_mail_the_workflow(world):
    dana = living_in("Asia/Calcutta", Client())
    dana.force_login(add_member(world.workspace, "dana@example.com").user)
    world.start(IN_TOKYO, REFUND)
    wait = CommWaitPool.objects.get()
    for address in ("/inbox/", f"/inbox/{wait.id}/"):
        assert "6 January 2027, 14:30 (Asia/Calcutta)" in words(dana.get(address))
    assert "Last day (Asia/Calcutta)" in words(dana.get("/inbox/delegation/"))
    assert "<script" not in dana.post(f"/inbox/{wait.id}/", {"decision": "approve"}).text
    assert "4 January 2027, 14:30 (Asia/Calcutta)" in words(dana.get("/inbox/decided/"))
    assert "18:00 (Asia/Tokyo)" in mails("dana@example.com")[0].text


def test_a_zone_that_the_host_has_activated_stands(owner):
    with timezone.override("Europe/Oslo"):
        assert "Times are in Europe/Oslo." in owner.read("jobs")
        assert timezone.get_current_timezone_name() == "Europe/Oslo"


@pytest.mark.parametrize("cookie", ["undefined", "Etc/Unknown", "America", ""])
def test_an_unknown_zone_leaves_the_servers(owner, cookie):
    living_in(cookie, owner.client)
    assert "Times are in UTC." in owner.read("jobs")
