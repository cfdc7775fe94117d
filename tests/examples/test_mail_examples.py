from pathlib import Path

import pytest

from tests.email.conftest import urls
from tests.support.mail import Link, links_in, mails

EXAMPLES = Path(__file__).parents[2] / "examples"
INPUT = {"email": "kim@example.org", "number": 1042, "amount": 250}


def start(world, name):
    world.api.put("connections/mail", {"kind": "mailbox"})
    return world.start((EXAMPLES / f"{name}.yaml").read_text(), INPUT)


def subjects():
    return [mail.message["Subject"].partition(":")[0] for mail in mails()]


@pytest.mark.parametrize(("button", "end"), [(0, "confirmed"), (1, "declined"), (None, "declined")])
def test_the_opt_in_confirms_only_on_yes(world, button, end):
    run = start(world, "double-opt-in")
    links = links_in(mails()[0])
    world.skip(hours=47)
    if button is not None:
        links[button].press()
    world.skip(hours=1)
    assert (run.status, run.output(end)) == ("COMPLETED", {"list": end})
    assert links[0].press().status_code == 404


def test_an_invoice_that_was_opened_gets_a_week_and_payment_stops_its_reminders(world):
    run = start(world, "invoice-reminders")
    Link(urls(mails()[0], "o")[0]).open()
    world.skip(days=6)
    assert subjects() == ["Invoice 1042"]
    world.skip(days=2)
    world.api.post("events", {"event": "paid", "correlationId": "invoice-1042"})
    world.skip(days=60)
    assert (run.status, subjects()) == ("COMPLETED", ["Invoice 1042", "Reminder"])
    assert "overdue" not in run.steps


def test_an_invoice_that_is_ignored_gets_three_reminders_and_is_overdue(world):
    run = start(world, "invoice-reminders")
    world.skip(days=24)
    assert subjects() == ["Invoice 1042", "Reminder", "Second reminder", "Last reminder"]
    assert run.output("overdue") == {"overdue": True}
