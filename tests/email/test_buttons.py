from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connections

from tests.email.incoming import KIM
from tests.support.mail import Link, links_in

INVENTED = Link("http://testserver/r/invented")


def test_only_a_post_presses_and_the_first_press_ends_every_button(post, world):
    run = post.ask()
    yes, no = links_in(post.last)
    for link in (yes, no):
        assert link.call("HEAD").status_code == link.open().status_code == 200
    assert "<script" not in no.open().text
    world.work()
    assert run.steps["answer"] == "waiting"

    assert "Answer sent" in no.press().text
    assert yes.press().content == no.open().content == INVENTED.open().content
    world.work()
    assert run.output("answer") == {
        "action": "no",
        "timedOut": False,
        "payload": {"action": "no", "label": "No"},
    }
    assert [entry["actor"] for entry in run.history("event")] == [KIM]


@pytest.mark.parametrize("path", ["jobs/{id}/cancel", "workflows/flow/disable"])
def test_buttons_die_with_the_job_and_on_disable(post, world, path):
    run = post.ask()
    world.api.post(path.format(id=run.id))
    world.api.post("workflows/flow/enable")
    assert {link.press().status_code for link in links_in(post.last)} == {404}


def test_a_refused_body_leaves_the_button_good(post):
    post.ask()
    yes, _ = links_in(post.last)
    assert [yes.post(body).status_code for body in ("{", "x" * 70_000, "{}")] == [400, 413, 200]


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_of_presses_that_race_one_is_taken(post, world):
    def press(link):
        try:
            return link.press().status_code
        finally:
            connections.close_all()

    run = post.ask()
    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(press, links_in(post.last) * 4))
    world.work()
    assert sorted(statuses) == [200] + [404] * 7
    assert run.output("answer")["action"] == ("yes", "no")[statuses.index(200) % 2]
