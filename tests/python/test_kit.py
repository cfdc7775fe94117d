import socket

import pytest
from django.contrib.auth.models import Group
from django.db import transaction

import ezflow
from workflows.workspaces.connections import save_connection

EMAIL = {
    "type": "SEND_EMAIL",
    "connection": "mail",
    "to": "kim@far.example",
    "subject": "Hi",
    "text": "Hello",
}
WHATSAPP = {"type": "SEND_WHATSAPP", "connection": "wa", "to": "+4915112345678", "text": "Hello"}
PAY = {"type": "PYTHON", "step": "pay", "args": {"amount": 7}}
ASK = {
    "type": "WAIT_FOR_APPROVAL",
    "approvers": ["kim@far.example"],
    "message": "Go?",
    "timeout": "P1D",
    "onTimeout": "fail",
}


@pytest.fixture(autouse=True)
def no_name_is_looked_up(monkeypatch):
    """Every connection begins with this."""
    real = socket.getaddrinfo

    def look_up(host, *rest, **options):
        return real(host, *rest, **options) if host == "127.0.0.1" else pytest.fail(host)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)


@pytest.fixture
def run(flows):
    """Starts a chain of nodes, named a, b and so on."""

    def run(*nodes, **options):
        named = [node | {"id": id} for id, node in zip("abc", nodes, strict=False)]
        edges = [{"from": a, "to": b} for a, b in ("ab", "bc")[: len(nodes) - 1]]
        flows.load({"slug": "flow", "nodes": named, "edges": edges})
        return flows.start("flow", **options)

    return run


def awaiting(event):
    return {"type": "WAIT_FOR_EVENT", "event": event, "timeout": "P1D", "onTimeout": "fail"}


@pytest.mark.parametrize(
    ("node", "event", "act"),
    [
        (EMAIL, "delivered", lambda flows: flows.mail().deliver()),
        (EMAIL, "opened", lambda flows: flows.mail().open()),
        (EMAIL, "clicked", lambda flows: flows.mail().click("https://example.com")),
        (EMAIL, "replied", lambda flows: flows.mail().reply("Yes")),
        (EMAIL, "bounced", lambda flows: flows.mail().bounce()),
        (WHATSAPP, "delivered", lambda flows: flows.whatsapp().deliver()),
        (WHATSAPP, "read", lambda flows: flows.whatsapp("+4915112345678").read()),
        (WHATSAPP, "replied", lambda flows: flows.whatsapp().reply("Yes")),
        (WHATSAPP, "failed", lambda flows: flows.whatsapp().fail()),
    ],
)
def test_what_a_person_does_with_a_message_ends_the_wait_for_it(flows, run, node, event, act):
    job = run(node, awaiting(event), mode="test")
    assert job.waiting_at == ["b"]

    act(flows)

    assert job.output("b")["event"] == event
    assert job.status == "COMPLETED"


def test_a_whatsapp_button_carries_its_action(flows, run):
    job = run(WHATSAPP | {"buttons": [{"label": "Go on", "action": "go"}]}, awaiting("replied"))
    assert (flows.whatsapp().text, flows.whatsapp().buttons) == ("Hello", ["go"])

    flows.whatsapp().press("go")

    assert job.output("b")["payload"]["action"] == "go"


def test_a_bounce_suppresses_later_mail_as_it_really_would(flows, run):
    run(EMAIL)
    flows.mail().bounce()

    assert run(EMAIL).error["code"] == "suppressed"


def test_an_approval_with_a_form_and_a_login(flows, run):
    fields = [{"name": "amount", "label": "Amount", "type": "number", "max": 10}]
    job = run(ASK | {"requireLogin": True, "fields": fields})

    with pytest.raises(AssertionError, match=r"400\. Amount"):
        flows.mail().approve(amount=11)
    flows.mail().approve("Fine", amount=7)

    assert (job.output("a")["fields"], job.output("a")["comment"]) == ({"amount": 7}, "Fine")


def test_anyone_in_slack_can_reject(flows, run):
    ask = {"type": "SLACK_APPROVAL", "connection": "slack", "channel": "#ops", "message": "Go?"}
    job = run(ask | {"timeoutMinutes": 5})
    assert flows.slack("#ops").buttons == ["approve", "reject"]

    flows.slack().reject(by="U123")

    assert (job.output("a")["status"], job.output("a")["approvedBy"]) == ("rejected", "U123")


def test_callbacks_by_mail_and_by_request(flows, run):
    wait = {"type": "WAIT_FOR_CALLBACK", "timeout": "P1D", "onTimeout": "fail"}
    request = {"url": "https://vendor.example/jobs", "json": {"notify": "{{ resume.url }}"}}
    job = run(
        wait | {"recipients": ["kim@far.example"], "message": "?"}, wait | {"request": request}
    )

    flows.mail().call_back({"n": 1})
    flows.request("POST /jobs").call_back({"n": 2})

    assert [job.output(node)["payload"] for node in "ab"] == [{"n": 1}, {"n": 2}]


def test_http_calls_are_kept_and_answered_by_the_latest_stub_under_the_real_retry_rules(flows, run):
    flows.stub_http("GET /orders/*", status=503)
    job = run(
        {"type": "HTTP", "connection": "shop", "url": "/orders/7?full=1"},
        {"type": "HTTP", "connection": "shop", "url": "https://shop.example/pay", "json": {"n": 1}},
    )
    assert (
        "a is tried again at 2027-01-04T09:00:02.000Z: shop.example answered 503" in job.describe()
    )

    flows.stub_http("/orders/7", {"total": 5})
    flows.skip(seconds=2)

    assert [job.output(node)["body"] for node in "ab"] == [{"total": 5}, {}]
    assert [request.method for request in flows.requests()] == ["GET", "GET", "POST"]
    assert flows.request("/pay").json == {"n": 1}


def test_a_real_connection_saved_by_hand_reaches_nothing(flows, run, smtp_server, settings):
    settings.EZFLOW_ALLOWED_NETWORKS = ["127.0.0.0/8"]
    smtp = {
        "host": "127.0.0.1",
        "port": smtp_server.port,
        "security": "none",
        "from": "a@a.example",
    }
    save_connection(flows.workspace, "live", "mail", "smtp", smtp)

    assert "out of reach" in run(EMAIL).error["message"]
    assert smtp_server.attempts == []


def test_a_stub_may_be_a_value_an_exception_or_a_function(flows, run):
    flows.stub("pay", ezflow.PermanentError("declined", "No."))
    job = run(PAY)
    assert job.error["code"] == "declined"

    calls = flows.stub("pay", lambda ctx, amount: amount * 2)
    flows.retry(job)
    assert (job.output("a"), calls) == (14, [{"amount": 7}])

    flows.stub("pay", {"id": 1})
    assert run(PAY).output("a") == {"id": 1}


def test_a_stub_keeps_the_real_steps_rules(flows, run):
    ezflow.step(name="pay")(lambda ctx, cents: None)
    flows.stub("pay")

    with pytest.raises(AssertionError, match='takes no argument "amount"'):
        run(PAY)


def test_a_misspelt_stub_does_not_let_the_real_step_run(flows, run):
    ezflow.step(name="pay")(lambda ctx, amount: pytest.fail("It ran."))
    flows.stub("payy")

    with pytest.raises(AssertionError, match='Did you mean "pay"'):
        run(PAY)


@pytest.mark.parametrize("go_on", [lambda flows: flows.work(), lambda flows: flows.skip(days=1)])
def test_a_misspelt_stub_is_caught_when_the_projects_own_code_starts_the_job(flows, go_on):
    ezflow.step(name="pay")(lambda ctx, amount: pytest.fail("It ran."))
    flows.load({"slug": "flow", "nodes": [PAY | {"id": "a"}]})
    flows.stub("payy")
    ezflow.start("flow")

    with pytest.raises(AssertionError, match='Did you mean "pay"'):
        go_on(flows)


def test_a_misspelt_stub_is_caught_while_a_job_waits(flows, run):
    run(ASK)

    with pytest.raises(AssertionError, match="stands for no step"):
        flows.stub("payy")


def test_a_steps_failed_query_fails_the_step_and_not_the_test(run):
    ezflow.step(name="pay")(lambda ctx, amount: [Group.objects.create(name="a") for _ in "12"])

    assert run(PAY).error["message"].startswith("IntegrityError")


def test_what_a_step_commits_stands_and_its_callbacks_run_though_it_fails(run):
    called = []

    @ezflow.step
    def pay(ctx, amount):
        with transaction.atomic(durable=True):
            Group.objects.create(name="paid")
            transaction.on_commit(lambda: called.append(amount))
        raise ezflow.PermanentError("declined", "No.")

    assert (run(PAY).error["code"], called, Group.objects.count()) == ("declined", [7], 1)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]"])
def test_a_private_address_is_refused_as_in_production(run, settings, host):
    call = {"type": "HTTP", "url": f"http://{host}/orders"}
    settings.EZFLOW_ALLOWED_NETWORKS = []
    assert run(call).error["code"] == "address_not_allowed"

    settings.EZFLOW_ALLOWED_NETWORKS = ["127.0.0.0/8", "::1/128"]
    assert run(call).status == "COMPLETED"


def test_a_miss_says_what_was_sent_and_where_the_job_stands(flows, run):
    job = run(ASK)

    with pytest.raises(AssertionError) as miss:
        flows.mail(to="lee@far.example")

    assert "<mail to kim@far.example" in str(miss.value)
    assert "a waits (approval" in str(miss.value)
    assert repr(job) == "<flow WAITING at a>"
    with pytest.raises(AssertionError, match=r"There is no step b\.\nflow is WAITING"):
        job.output("b")
