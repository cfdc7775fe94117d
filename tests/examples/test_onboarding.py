import pytest

PHONE = "+4915112345678"


@pytest.fixture
def job(flows):
    flows.load("examples/onboarding.yaml")
    return flows.start("onboarding", {"name": "Kim", "email": "kim@example.org", "phone": PHONE})


def test_someone_who_clicks_in_the_mail_hears_nothing_on_whatsapp(flows, job):
    flows.skip(hours=47)
    flows.mail().click()
    flows.skip(days=3)

    assert (job.output("engaged"), flows.whatsapp_messages()) == ({"reachedBy": "email"}, [])


@pytest.mark.parametrize(("fate", "end"), [("read", "nudged"), ("fail", "unreached")])
def test_two_days_without_a_click_fall_back_to_whatsapp(flows, job, fate, end):
    flows.skip(days=2)
    [sent] = flows.whatsapp_messages(to=PHONE)
    assert sent.template["name"] == "finish_setup"

    getattr(sent, fate)()
    assert (job.status, job.steps[end]) == ("COMPLETED", "completed")
