"""In a long loop, trouble comes first and every wait can be reached."""

import html
import re

from tests.console.conftest import url, words
from tests.console.stories import BATCH
from tests.events.conftest import post  # noqa: F401
from waits.models import CommWaitPool
from workflows.engine.effects.kinds import FailureKind
from workflows.workspaces.members import add_member, remove_member


def loop(node, **options):
    each = {"id": "each", "type": "FOR_EACH", "items": "{{ input }}", "batchSize": 200}
    each |= {"allowWaits": True, "nodes": [{"id": "ask"} | node]}
    return {"slug": "loop", "nodes": [each | options]}


ASK = {"type": "WAIT_FOR_APPROVAL", "approvers": ["{{ item }}"], "message": "?", "timeout": "P1D"}


def first_items(page):
    return [each.wait.index[0] for each in page.context["waits"]]


def test_an_undelivered_mail_and_someone_who_left_come_first(
    world, operator, smtp_server, settings
):
    settings.EZFLOW_EMAIL_URL = smtp_server.url
    smtp_server.refuse("451 Mailbox busy", to="p8@example.com")
    add_member(world.workspace, "gone@else.org")
    run = world.start(loop(ASK), [*(f"p{n}@example.com" for n in range(9)), "gone@else.org"])
    remove_member(world.workspace, "gone@else.org")
    page = operator.get("job", run.id)
    assert first_items(page) == [8, 9, 0, 1, 2]
    assert re.search("Item 8: waiting for p8@example.com.*Mailbox busy", words(page))
    listed = operator.read("job-waits", run.id)
    assert re.search("item 8 .*Mailbox busy.*item 9 .*reassign.*item 0 ", listed)


def test_every_wait_of_200_can_be_reached(world, operator, post):  # noqa: F811
    decision = {"type": "DECISION", "timeout": "P1D"}
    definition = loop(decision, edges=[{"from": "ask", "to": "go", "label": "yes"}])
    definition["nodes"][0]["nodes"].append({"id": "go", "type": "SET", "values": {}})
    run = world.start(definition, list(range(200)))
    wait = CommWaitPool.objects.get(index=(177,))
    post(internalCorrelationId=str(wait.id), action="yse")
    page = operator.get("job", run.id)
    assert first_items(page)[0] == 177
    assert "Show all 200 open waits" in words(page)
    links = [
        html.unescape(link)
        for number in range(1, 9)
        for link in re.findall(
            r'href="([^"]*item=\d+)"', operator.get("job-waits", run.id, page=number).text
        )
    ]
    assert sorted(int(link.rpartition("=")[2]) for link in links) == list(range(200))
    assert url(world.workspace, "wait-expire", wait.id) in operator.client.get(links[0]).text


def test_a_failed_item_shows_while_others_wait_and_after_the_job_has_completed(world, operator):
    run = world.start(BATCH, {"items": ["hold"] * 60 + ["bad"]})
    said = "1 step in a loop has failed. It is “refuse”, item 60. Bad item Show item 60"
    assert said in operator.read("job", run.id)
    world.skip(days=2)
    assert re.search(f"Completed in .*{said}", operator.read("job", run.id))


def test_calls_that_are_being_retried_show_with_their_item(world, operator, partner):
    partner.script["pay"] = [FailureKind.TRANSIENT] * 2
    run = world.start(loop({"type": "CALL", "name": "pay", "retry": {"attempts": 3}}), [1, 2, 3])
    said = r"2 calls in loops are being retried. One is “ask”, item \d. Attempt 1 failed: pay did"
    assert re.search(said, operator.read("job", run.id))
    world.skip(minutes=1)
    assert "being retried" not in operator.read("job", run.id)


def test_an_item_that_could_take_anothers_answer_is_offered_no_retry(world, operator, partner):
    partner.script["pay"] = [FailureKind.PERMANENT]
    edges = [{"from": "ask", "to": "paid"}]
    definition = loop(
        {"type": "CALL", "name": "pay"}, batchSize=1, onItemError="continue", edges=edges
    )
    wait = {"type": "WAIT_FOR_EVENT", "event": "paid", "correlationId": "7", "timeout": "P1D"}
    definition["nodes"][0]["nodes"].append({"id": "paid"} | wait)
    run = world.start(definition, [1, 2])
    failed = run.job.steps.get(status="failed")
    assert "Start a new Job" in words(operator.post("step-retry", run.id, failed.id))
    page = operator.read("job", run.id)
    assert ("1 step in a loop has failed" in page, "Retry this item" in page) == (True, False)
