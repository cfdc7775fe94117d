from pathlib import Path

import pytest
from django.test import Client

from tests.email.conftest import urls
from tests.email.providers import BROWSER
from tests.support.mail import mails
from tests.support.whatsapp import KIM

EXAMPLE = Path(__file__).parents[2] / "examples" / "onboarding.yaml"


@pytest.fixture
def run(world, whatsapp):
    world.api.put("connections/mail", {"kind": "mailbox"})
    newcomer = {"name": "Kim", "email": "kim@example.org", "phone": f"+{KIM}"}
    return world.start(EXAMPLE.read_text(), newcomer)


def test_someone_who_clicks_in_the_mail_hears_nothing_on_whatsapp(world, whatsapp, run):
    world.skip(hours=47)
    Client().get(urls(mails()[0], "c")[0], headers={"User-Agent": BROWSER})
    world.skip(days=3)

    assert (run.output("engaged"), whatsapp.requests) == ({"reachedBy": "email"}, [])


@pytest.mark.parametrize(("status", "end"), [("read", "nudged"), ("failed", "unreached")])
def test_two_days_without_a_click_fall_back_to_whatsapp(world, whatsapp, run, status, end):
    world.skip(days=2)
    [sent] = whatsapp.sent
    assert (sent["to"], sent["template"]["name"]) == (f"+{KIM}", "finish_setup")

    whatsapp.report(whatsapp.status(status))
    world.work()
    assert (run.status, run.steps[end]) == ("COMPLETED", "completed")
