"""Stores each kind of wait and data that came with 0.2.0, and checks them after an upgrade.

They have a workspace of their own, so that the checks of older kinds serve every version.
"""

import json
import re
from pathlib import Path

from django.test import Client
from standardwebhooks import Webhook

import ezflow
from ezflow.accounts.invitations import invite
from tests.upgrade.write import link_in, load_workflows
from waits.models import MailboxMessage
from workflows.engine import delete_job, start_bulk_action
from workflows.models import BulkAction, Job
from workflows.workspaces import look_settings
from workflows.workspaces.keys import new_key
from workflows.workspaces.logos import Logo
from workflows.workspaces.members import add_member

WORKSPACE = "acme"
INVOICE = b"%PDF-1.7 \xff\x00 an invoice"
FIELDS = {"price": "650.00", "day": "2027-01-31", "extra": {"rows": 7}}
RESULTS = {
    "parent": ["ida@example.com", "jo@example.com"],
    "group": [["kit@example.com", "lou@example.com"], FIELDS],
    "chain": ["max@example.com", "ned@example.com", "oda@example.com"],
    "delegated": ["quin@example.com", "pam@example.com"],
    "digest": "ops@example.com",
    "file": "invoice.pdf",
    "window": "sent",
    "until": "signed",
    "upgraded": "tom@example.com",
    "paused": "uma@example.com",
    "retried": 200,
}
WEBHOOK = {"signature": {"scheme": "token", "header": "X-Token"}, "secret": "the-vendor's-token"}


def store(flows):
    """Returns what people and partners hold by then."""
    flows.use_workspace(WORKSPACE)
    workspace = flows.workspace
    look_settings.set_name(workspace, "Acme GmbH")
    look_settings.set_logo(workspace, Logo.read(b"GIF89a"))
    owner = add_member(workspace, "ops@example.com", "owner").user
    invite(workspace, "new@example.com", "operator", sender=owner)
    invitation = MailboxMessage.objects.get(address="new@example.com").body("plain")
    flows.group("buyers", "kit@example.com", "lou@example.com")
    flows.delegate("pam@example.com", "quin@example.com", days=7)
    flows.connect("vendor", "webhook", settings=WEBHOOK | {"event": "stock.low"})
    secret = flows.subscribe("audit", "job.failed", url="https://partner.invalid/audit")
    flows.stub_http("/audit", status=503)
    flows.stub_http("/refunds", status=400)
    sources = load_workflows(flows, Path(__file__).with_suffix(".yaml"))

    inputs = {"file": {"invoice": ezflow.File(INVOICE, "invoice.pdf")}}
    jobs = {
        slug: flows.start(slug, inputs.get(slug), subject=slug, requester="vic@example.com")
        for slug in RESULTS
    }
    ask = flows.ask("wes@example.com", "Löschen?", language="de", timeout="P2D")
    flows.mail(to="ida@example.com").approve()
    flows.mail(to="kit@example.com").approve(**FIELDS)
    flows.mail(to="max@example.com").approve()
    flows.request("/envelopes").call_back({"status": "viewed"})
    flows.load(sources["upgraded"].replace("first", "wait"))
    assert flows.upgrade("upgraded", rename={"first": "wait"}) == {}
    flows.pause("paused")
    flows.mail(to="uma@example.com").approve()
    flows.webhook("vendor", '{"id": 1}', {"X-Token": WEBHOOK["secret"]})
    deleted = flows.start("child", {"approver": "xia@example.com"})
    flows.mail(to="xia@example.com").reject("Too dear")
    delete_job(deleted.job)
    texts = {mail.to.partition("@")[0]: mail.text for mail in flows.mails()}
    texts["partner"] = flows.request("/envelopes").text

    # No worker gets to these two.
    ezflow.emit("stock.low", correlation_id="B7", workspace=WORKSPACE)
    failed = Job.objects.filter(id=jobs["retried"].id)
    start_bulk_action(workspace, "retry", failed, user=owner, actor="ops", shown_at=flows.now)
    return {
        "runKey": new_key(workspace, "live", ["run"], "Shop"),
        "ask": str(ask.id),
        "invitation": re.search(r"/invitations/\w+/", invitation)[0],
        "links": {who: link_in(text) for who, text in texts.items()},
        "subscriptionSecret": secret,
    }


def resume(flows, outside):
    client = Client()

    def post(who, **body):
        return client.post(outside["links"][who], body, "application/json").status_code

    flows.use_workspace(WORKSPACE)
    _check_what_was_owed(flows, outside)

    assert [post("ida"), post("kit"), post("max")] == [404, 404, 404]
    assert [post("jo"), post("lou", fields=FIELDS), post("ned"), post("quin")] == [200] * 4
    assert post("pam") == 404
    assert 'lang="de"' in client.get(outside["links"]["wes"]).text
    assert [post("rex"), post("tom"), post("wes")] == [200] * 3
    assert [post("partner", status="sent"), post("partner", status="signed")] == [200, 200]
    flows.work()
    flows.mail(to="oda@example.com").approve()
    (approval,) = flows.pending("ops@example.com")
    flows.decide(approval, "ops@example.com", "approve")
    assert flows.jobs("paused")[0].status != "COMPLETED"
    flows.resume("paused")

    assert {slug: flows.jobs(slug)[0].output()["got"] for slug in RESULTS} == RESULTS
    assert ezflow.get_ask(outside["ask"], workspace=WORKSPACE).approved
    (job,) = ezflow.jobs(subject="until", workspace=WORKSPACE)
    assert (job.requester, job.response.body) == ("vic@example.com", {"queued": True})
    mail = flows.mail(to="books@example.com")
    assert [each.read() for each in mail.attachments] == [INVOICE]
    assert "Acme GmbH" in flows.mail(to="oda@example.com").html
    _check_access(flows, client, outside)


def _check_what_was_owed(flows, outside):
    flows.skip(minutes=2)
    (sent,) = flows.requests("/audit")
    Webhook(outside["subscriptionSecret"]).verify(sent.text, dict(sent.headers), json_parse=False)
    assert json.loads(sent.text)["type"] == "job.failed"
    flows.skip(days=1)
    assert len(flows.mails(to="ops@example.com")) == 1
    assert f"{flows.mail(to='sam@example.com').sent_at:%F %H}" == "2027-01-04 13"
    # One run before the upgrade, one for the stored event, and one by the schedule.
    assert sorted(job.output()["got"] for job in flows.jobs("counter")) == [1, 2, 3]
    assert BulkAction.objects.get().counts == {"done": 1}


def _check_access(flows, client, outside):
    def get(path, key):
        return client.get(f"/api/v1/{path}", headers={"Authorization": f"Bearer {key}"})

    limited = [get(path, outside["runKey"]).status_code for path in ("jobs", "connections")]
    assert limited == [200, 403]
    # Its Job was deleted.
    assert "Too dear" in get("decisions", new_key(flows.workspace, "live")).text
    flows.webhook("vendor", '{"id": 2}', {"X-Token": WEBHOOK["secret"]})
    assert flows.stored("counter") == {"runs": 4}

    page = client.get(outside["invitation"]).url
    client.post(page, dict.fromkeys(["new_password1", "new_password2"], "a long new password"))
    assert flows.workspace.members.get(email="new@example.com").role == "operator"
