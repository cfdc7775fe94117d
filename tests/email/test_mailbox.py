from django.test import Client

from tests.email.conftest import MAIL
from tests.events.flows import flow, wait
from tests.project.test_demo import printed
from tests.support.processes import wait_until
from waits.models import MailboxMessage


def test_only_the_operator_replies_from_the_mailbox(world, admin_user, django_user_model):
    world.api.put("connections/mail", {"kind": "mailbox"})
    run = world.start(flow([MAIL | {"text": "Hi"}, wait("w", "replied", key=None)], "mail>w"))
    path = f"/mailbox/{MailboxMessage.objects.get().id}/reply/"
    for user, checks_csrf, status in [
        (django_user_model.objects.create_user("kim"), False, 403),
        (admin_user, True, 403),
        (admin_user, False, 302),
    ]:
        assert run.status == "WAITING"
        client = Client(enforce_csrf_checks=checks_csrf)
        client.force_login(user)
        assert client.post(path, {"text": "Schön\r\nso"}).status_code == status
        world.work()
    assert run.output("w")["payload"]["text"] == "Schön\nso"


def test_in_the_demo_a_mail_is_opened_pressed_and_answered_on_the_mailbox_page(embedded, page):
    demo = printed(embedded.start("demo"))
    key = demo["API key"]

    def open_mail(workflow, subject, **more):
        input = {"email": "kim@example.org", **more}
        started = embedded.request(
            "POST", f"/api/v1/workflows/{workflow}/jobs", data={"input": input}, key=key
        ).json()
        embedded.wait_for_job(started["id"], "WAITING", key=key)
        page.goto(demo["Mailbox"])
        page.get_by_role("link", name=subject).first.click()
        return started["id"]

    def outputs(job_id):
        job = embedded.request("GET", f"/api/v1/jobs/{job_id}", key=key).json()
        return {step["nodeId"]: step["output"] for step in job["steps"]}

    page.goto(demo["Mailbox"])
    page.get_by_label("Email address").fill(demo["Login"])
    page.get_by_label("Password").fill(demo["Password"])
    page.get_by_role("button", name="Log in").click()

    invoice = open_mail("invoice-reminders", "Invoice 7", number=7, amount=5)
    wait_until(lambda: outputs(invoice)["opened"], "the open")
    assert outputs(invoice)["opened"]["result"] is True

    pressed = open_mail("double-opt-in", "Please confirm")
    page.frame_locator("iframe").get_by_role("link", name="Yes, subscribe me").click()
    page.get_by_role("button", name="Yes, subscribe me").click()
    embedded.wait_for_job(pressed, "COMPLETED", key=key)
    assert outputs(pressed)["confirmed"] == {"list": "confirmed"}

    answered = open_mail("double-opt-in", "Please confirm")
    page.get_by_label("Reply").fill("No!")
    page.get_by_role("button", name="Send reply").click()
    embedded.wait_for_job(answered, "COMPLETED", key=key)
    assert outputs(answered)["declined"] == {"list": "declined"}
