"""What an unsubscribe does to the mail's waits, and undoing it."""

import pytest

from tests.email.conftest import MAIL, urls
from tests.email.incoming import KIM
from tests.email.test_unreached import ASKING, DECISION, EDGES, PAY, outcome
from tests.events.flows import flow, wait
from tests.support.mail import FORM, Link
from waits.channels.email.suppressions import Reason, suppress

SENDING = MAIL | {"text": "Hi"}


def unsubscribe(post):
    return post.visit(urls(post.last, "u")[0], "POST")


@pytest.mark.parametrize("stage", ["opened", "clicked", "replied"])
def test_it_ends_a_wait_for_progress_on_the_timeout_path(post, stage):
    nodes = [SENDING, wait("w", stage, key=None, onTimeout="branch"), "yes", "no"]
    run = post.world.start(flow(nodes, "mail>w w>yes w>no:timeout"))
    unsubscribe(post)
    output = run.output("w")
    assert (output["result"], output["event"]) == (False, "unsubscribed")
    assert output["reason"] == "The recipient unsubscribed."
    assert (run.steps["no"], run.steps["yes"]) == ("completed", "skipped")


def test_it_fails_a_wait_that_fails_on_a_timeout(post):
    run = post.world.start(flow([SENDING, wait("w", "replied", None, onTimeout="fail")], "mail>w"))
    unsubscribe(post)
    assert (run.error["code"], "unsubscribed" in run.error["message"]) == ("wait_timeout", True)


def test_a_rival_that_waits_for_it_wins(post):
    rivals = [wait("w", "replied", None), wait("left", "unsubscribed", None)]
    nodes = [SENDING, {"id": "race", "type": "FIRST_OF"}, *rivals]
    run = post.world.start(flow(nodes, "mail>race race>w race>left"))
    unsubscribe(post)
    assert (run.output("left")["result"], run.steps["w"]) == (True, "cancelled")


@pytest.mark.usefixtures("partner")
def test_it_does_not_pass_for_having_no_objection(post):
    run = post.world.start(flow([ASKING, DECISION | {"replies": []}, "keep", PAY], EDGES))
    unsubscribe(post)
    post.world.skip(hours=2)
    assert (outcome(run), "unsubscribed" in run.error["message"]) == ("delivery_failed", True)


def test_its_page_undoes_it_and_leaves_a_bounce(post, world):
    post.send()
    page = Link(urls(post.last, "u")[0])
    assert 'name="undo" value="1"' in unsubscribe(post).text
    for body in ("other=field&undo=1", "undo=1"):
        assert "You are subscribed again" in page.post(body, FORM).text
    assert post.send().status == "COMPLETED"

    page.post("List-Unsubscribe=One-Click", FORM)
    assert post.send().error["code"] == "suppressed"
    suppress(world.workspace.id, "live", KIM, Reason.BOUNCED)
    page.post("undo=1", FORM)
    assert [row["reason"] for row in world.api.all("suppressions")] == ["bounced"]


def test_it_holds_for_both_spellings_of_a_domain(post, world):
    post.send(to="Info@Bücher.example")
    assert post.last.recipients == ["info@xn--bcher-kva.example"]
    unsubscribe(post)
    assert post.send(to="info@xn--bcher-kva.example").error["code"] == "suppressed"
    assert len(world.api.all("suppressions?address=info@b%C3%BCcher.example")) == 1
