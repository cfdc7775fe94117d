"""Every number that a page links from is followed to its list, which must count the same."""

import html
import re
from urllib.parse import urljoin

import pytest
from django.utils import timezone
from django.utils.html import strip_tags

from ezflow.console.jobs.problems import KINDS
from tests.console.conftest import Console, url
from tests.console.stories import BROKEN, ORDER, PAYMENT, REFUND
from waits.models import Recipient
from workflows.catalog import disable_workflow, drain_workflow, enable_workflow
from workflows.models import Job
from workflows.workspaces.members import add_member, remove_member

LATE = """
slug: late
nodes: [{id: nap, type: DELAY, duration: P9D}, {id: stop, type: FAIL, message: Late}]
edges: [{from: nap, to: stop}]
"""
LONG = "{slug: long, nodes: [{id: nap, type: DELAY, duration: P300D}]}"
QUICK = "{slug: quick, nodes: [{id: set, type: SET, values: {}}]}"


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr("ezflow.console.jobs.listing.PAGE_SIZE", 4)
    monkeypatch.setattr("ezflow.console.jobs.overview.ROWS", 2)


def numbers_on(response):
    """The number and the address of each link that begins with a count or ends with one."""
    main = re.search("<main.*</main>", response.text, re.S)[0]
    for attributes, content in re.findall(r"<a\b([^>]*)>(.*?)</a>", main, re.S):
        label = re.search('aria-label="(.*?)"', attributes)
        text = label[1] if label else strip_tags(content.replace("><", "> <"))
        address = html.unescape(re.search('href="(.*?)"', attributes)[1])
        number = re.search(r"^([\d,]+)(?: |$)| ([\d,]+)$", text.strip())
        # Not a period, a version or a Job's session.
        if number and not address.startswith("?") and "?" in address:
            yield int((number[1] or number[2]).replace(",", "")), address


def total_and_rows(console, address):
    """The total that a list gives, and the rows on all its pages."""
    totals, rows = set(), 0
    while address:
        page = console.client.get(address).text
        totals.add(int(re.search(r'class="total">([\d,]+)', page)[1].replace(",", "")))
        rows += page.count('name="job"') + len(re.findall(r"<li>", page))
        link = re.search(r'href="([^"]*)">(?:Older|Next)<', page)
        address = link and urljoin(address, html.unescape(link[1]))
    [total] = totals
    return total, rows


def follow_all(console, page, *args, **query):
    found = list(numbers_on(console.get(page, *args, **query)))
    for number, address in found:
        assert total_and_rows(console, address) == (number, number), address
    return found


def test_every_number_on_the_overview_opens_what_it_counts(world):
    long, broken, quick, late = map(world.save, (LONG, BROKEN, QUICK, LATE))
    for hours in (20 * 24, 7 * 24, 6 * 24, 4 * 24, 30, 3, 0):
        for workflow in (long, broken, quick, late):
            world.start(workflow)
        world.skip(hours=hours)
    world.start(broken, mode="test")
    for invoice in "123":
        world.start(PAYMENT, {"invoice": invoice})
    world.start(quick, work=False)
    operator = Console(world.workspace, "operator")

    found = {
        (period, mode): follow_all(operator, "overview", period=period, mode=mode)
        for period, mode in [("day", "live"), ("week", "live"), ("month", "live"), ("day", "test")]
    }

    def counted(period, part):
        return [number for number, address in found[period, "live"] if part in address]

    assert [counted(each, "=WAITING") for each in ("day", "week", "month")] == [[7], [11], [13]]
    # One of these started 11 days ago.
    assert counted("day", "ended_from") == [5]
    assert counted("day", "/waits/") == [14, 3]
    assert sum(counted("month", "started_before")) == 28


def test_the_numbers_hold_in_another_time_zone_and_where_the_chart_stops(
    world, operator, monkeypatch
):
    monkeypatch.setattr("ezflow.console.jobs.activity.MAX_COUNTED", 3)
    for _ in range(5):
        world.start(BROKEN)
        world.skip(hours=9)
    with timezone.override("Asia/Kolkata"):
        found = follow_all(operator, "overview", period="week")
    assert [number for number, address in found if "status=FAILED" in address] == [3, 5]


def test_each_kind_of_problem_says_how_many_there_are(world, operator):
    drain_workflow(world.save(QUICK))
    for number in range(3):
        member = add_member(world.workspace, f"gone{number}@else.org")
        world.start(ORDER, REFUND | {"approvers": [member.email, "dana@example.com"]})
        remove_member(world.workspace, member.email)
    Recipient.objects.filter(address="dana@example.com").update(delivery="failed")
    enable_workflow(quick := world.save(QUICK))
    tidy = world.save(f"{BROKEN}onAbort: quick")
    drain_workflow(quick)
    for _ in range(4):
        world.start(tidy)
    Job.objects.filter(status="WAITING").update(failed_turns=1)

    found = follow_all(operator, "overview")

    kinds = {re.search("kind=(.*?)&", to)[1]: number for number, to in found if "kind=" in to}
    assert kinds == {"stalled": 3, "clean-ups": 4, "people": 3, "requests": 3}
    assert "Show all 4" in operator.read("overview")
    for kind in KINDS.keys() - kinds.keys():
        assert total_and_rows(operator, f"{url(world.workspace, 'problems')}?kind={kind}") == (0, 0)


def test_the_numbers_of_workflows_and_versions_open_what_they_count(world, operator):
    flow = LATE.replace("P9D", "'{{ input.nap }}'")
    stopped = world.start(flow, {"nap": "P9D"}).job.workflow
    disable_workflow(stopped)
    enable_workflow(stopped)
    for source, naps in ((flow, ["PT1S", "P9D"]), (flow.replace("Late", "Later"), ["P9D"] * 5)):
        for nap in naps:
            world.start(source, {"nap": nap})
    world.start(stopped, {"nap": "P9D"}, mode="test")
    world.skip(minutes=1)
    assert [number for number, _ in follow_all(operator, "workflows")] == [6, 1]
    assert [number for number, _ in follow_all(operator, "workflow-versions", "late")] == [6, 2, 2]


def test_a_search_says_how_many_match_in_full(world, operator):
    for session in ("7", *(f"order-7{number}" for number in range(5))):
        world.start(LONG, session=session)
    assert total_and_rows(operator, f"{url(world.workspace, 'jobs')}?q=7") == (6, 6)
    assert [number for number, _ in follow_all(operator, "jobs", q="7")] == [1]


def test_a_list_stops_counting_unless_a_number_opened_it(world, operator, monkeypatch):
    monkeypatch.setattr("ezflow.console.jobs.listing.MAX_COUNTED", 5)
    for workflow in map(world.save, (LONG, BROKEN)):
        for _ in range(5):
            world.start(workflow)
    assert "Over 5 Jobs" in operator.read("jobs")
    assert total_and_rows(operator, f"{url(world.workspace, 'jobs')}?workflow=long") == (5, 5)
    world.start(LONG)
    world.start(BROKEN)
    for page in (["overview"], ["workflows"], ["workflow-versions", "long"]):
        assert 6 in [number for number, _ in follow_all(operator, *page)]
