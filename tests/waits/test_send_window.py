"""A message leaves only within its `sendWindow`. The clock starts on a Monday, at 09:00 UTC."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.utils import timezone

from tests.console.conftest import Console
from tests.events.flows import flow
from tests.outbound.test_pushback import SLACK, WHATSAPP
from tests.support.slack import throttled
from waits.channels.email import send_effect
from workflows.definition.checks import check_definition
from workflows.definition.send_window import SendWindow, Window, within
from workflows.errors import EzFlowError
from workflows.models import Effect
from workflows.workspaces.connection_rates import Rate
from workflows.workspaces.connections import save_connection

MAIL = {"type": "SEND_EMAIL", "connection": "mail", "to": "kim@example.org", "subject": "Hi"}
MAIL |= {"text": "Hello"}
AFTERNOON = {"days": "mon-fri", "from": "14:00", "to": "15:00"}


def at(text):
    return datetime.fromisoformat(f"2027-{text}").replace(tzinfo=UTC)


def sending(node, window=AFTERNOON):
    return flow([{"id": "send", **node, "sendWindow": window}])


def test_the_window_follows_the_wall_clock():
    # Berlin's clocks skip 02:00 on 28 March, and repeat it on 31 October.
    cases = [
        ("mon-fri", "09:00", "17:00", "01-04 08:00", None),
        ("mon-fri", "09:00", "17:00", "01-08 16:00", "01-11 08:00"),
        ("mon-fri", "09:00", "17:00", "03-26 16:00", "03-29 07:00"),
        ("fri", "22:00", "06:00", "01-09 04:59", None),
        ("fri", "22:00", "06:00", "01-08 04:00", "01-08 21:00"),
        ("sat", "22:00", "06:00", "03-28 04:00", "04-03 20:00"),
        ("sat", "22:00", "06:00", "10-31 04:59", None),
        ("sun", "00:00", "24:00", "10-31 22:59", None),
        ("sun", "02:30", "03:15", "03-28 00:00", "03-28 01:00"),
        ("sun", "02:00", "03:00", "03-22 00:00", "04-04 00:00"),
        ("sun", "01:00", "02:30", "03-28 01:10", "04-03 23:00"),
        ("sun", "02:30", "05:00", "10-31 01:10", "10-31 01:30"),
    ]
    for days, opens, closes, now, expected in cases:
        written = SendWindow.model_validate({"days": days, "from": opens, "to": closes})
        window = Window.of(within(written, ZoneInfo("Europe/Berlin")))
        assert window.next_opening(at(now)) == (expected and at(expected)), (days, opens, now)


@pytest.mark.parametrize(
    ("node", "sent"), [(MAIL, "mails"), (SLACK, "slack_messages"), (WHATSAPP, "whatsapp_messages")]
)
def test_each_message_node_waits_in_the_recipients_zone(flows, node, sent):
    flows.load(sending(node, {"from": "09:00", "to": "17:00", "timezone": "{{ input.zone }}"}))
    run = flows.start("flow", {"zone": "America/New_York"})
    assert "waits for its send window until 2027-01-04T14:00" in run.describe()
    flows.skip(hours=4, minutes=59)
    assert not getattr(flows, sent)()
    flows.skip(minutes=1)
    assert (len(getattr(flows, sent)()), run.status) == (1, "COMPLETED")
    for zone in ("Atlantis", None):
        assert flows.start("flow", {"zone": zone}).error["code"] == "invalid_value"


def test_the_wait_behind_it_counts_from_the_real_send(world):
    save_connection(world.workspace, "live", "mail", "mailbox", {})
    wait = {"id": "wait", "type": "WAIT_FOR_EVENT", "event": "replied", "timeout": "PT2H"}
    run = world.start(flow([*sending(MAIL)["nodes"], wait], "send>wait"))
    world.skip(hours=7, work=False)
    world.work()
    page = Console(world.workspace, "operator").read("job", run.id)
    assert "“send” is waiting for its send window. It opens in 22 h" in page
    assert Effect.objects.values_list("attempt", "claim", "due_at").get() == (
        *(0, None),
        at("01-05 14:00"),
    )
    world.skip(hours=23)
    assert [each["expiresAt"] for each in world.api.all("waits")] == ["2027-01-05T16:00:00.000Z"]


def test_it_holds_after_a_pause(flows):
    flows.load(sending(MAIL))
    run = flows.start("flow")
    flows.pause("flow")
    flows.skip(days=5)
    flows.resume("flow")
    flows.skip(days=3)
    assert run.step("send").finished_at == at("01-11 14:00")


def test_it_holds_for_a_retry(world, slack):
    slack.fail("chat.postMessage", throttled(7200))
    run = world.start(sending(SLACK))
    world.skip(days=2)
    assert (run.status, run.step("send").finished_at) == ("COMPLETED", at("01-05 14:00"))


def test_it_holds_under_a_rate(world):
    rate = Rate.model_validate({"limit": 1, "per": "PT40M"})
    save_connection(world.workspace, "live", "mail", "mailbox", {}, rate)
    workflow = world.save(sending(MAIL))
    runs = [world.start(workflow) for _ in range(3)]
    world.skip(days=2)
    times = sorted(run.step("send").finished_at for run in runs)
    assert [(each.day, each.hour) for each in times] == [(4, 14), (4, 14), (5, 14)]


def test_it_is_judged_again_as_the_message_leaves(world, smtp_server, allow_loopback, monkeypatch):
    settings = {"host": "127.0.0.1", "port": smtp_server.port, "security": "none"}
    save_connection(world.workspace, "live", "mail", "smtp", settings | {"from": "a@example.com"})
    register = send_effect.register_message

    def slowly(*arguments):
        monkeypatch.setattr(send_effect, "register_message", register)
        world.clock.move_to(timezone.now() + timedelta(seconds=2))
        return register(*arguments)

    world.clock.move_to(at("01-04 14:59:59"))
    monkeypatch.setattr(send_effect, "register_message", slowly)
    run = world.start(sending(MAIL))
    assert [each["until"] for each in run.history("send_window_closed")] == [
        "2027-01-05T14:00:00.000Z"
    ]
    world.skip(days=1)
    assert len(smtp_server.wait_for()) == 1
    assert run.step("send").finished_at == at("01-05 14:00")


def test_saving_refuses_an_empty_window_and_warns_of_a_timer_before_one():
    with pytest.raises(EzFlowError, match="No time lies between"):
        check_definition(sending(MAIL, {"from": "09:00", "to": "09:00"}))
    timer = {"id": "timer", "type": "WAKEUP_TIMER", "duration": "P1D", "sleepImmediately": False}
    decision = {"id": "choice", "type": "DECISION", "replies": []}
    nodes = [timer, *sending(MAIL)["nodes"], decision]
    warnings = check_definition(flow(nodes, "timer>send send>choice")).warnings
    assert any('Put "timer" after "send"' in each.message for each in warnings)
