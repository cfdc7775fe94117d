"""Socket Mode, with real WebSockets and with keepers that stand for effects processes."""

import ssl
import time
from uuid import uuid4

import pytest
from django.db import connection
from django.test import Client

from approvals.models import SlackSocket
from approvals.slack import socket_keeper, socket_listener
from approvals.slack.socket_keeper import LEASE, SocketKeeper
from approvals.slack.socket_status import SLACK_SOCKETS, socket_statuses
from tests.console.conftest import signed_in, url
from tests.slack.conftest import followed
from tests.support.api import Api, refusal
from tests.support.budget import spend_everything
from tests.support.processes import wait_until
from tests.support.slack_sockets import APP_TOKEN, SocketSlack
from workflows.models.pauses import Installation
from workflows.outbound.calls import tls_context
from workflows.queue import work_queue
from workflows.queue.sweep import sweep


@pytest.fixture
def slack(world, allow_loopback):
    with SocketSlack() as server:
        server.connect(world.api)
        yield server


@pytest.fixture
def keep(transactional_db, monkeypatch):
    """Starts a keeper, as an effects process does."""
    for name, seconds in {"_POLL": 0.02, "_MIN_PAUSE": 0.02, "_MAX_PAUSE": 0.05}.items():
        monkeypatch.setattr(socket_listener, name, seconds)
    monkeypatch.setattr(socket_listener, "_QUIET", 0.05)
    monkeypatch.setattr(socket_keeper, "_POLL_SECONDS", 0.03)
    monkeypatch.setattr("workflows.engine.effects.thread_pool._IDLE_SECONDS", 0.01)
    keepers = []

    def keep():
        keepers.append(keeper := SocketKeeper())
        keeper.start()
        return keeper

    yield keep
    for keeper in keepers:
        keeper.stop(timeout=60)


def wait_for_state(state, words=""):
    def is_reached():
        found = socket_statuses().values()
        return found and all(each.state == state and words in each.error for each in found)

    wait_until(is_reached, f"{state} {words}", 60, interval=0.01)


def test_a_click_is_committed_before_it_is_acknowledged_and_acts_once(keep, world, slack, ask):
    run, votes = ask(quorum=2), []
    slack.on_acknowledged = lambda _: votes.append(read_on_own_connection(run))
    keep()
    first = slack.send_click("UANN", "approve")
    slack.wait_for_acknowledgement(first)
    junk = [slack.send(each) for each in (None, {"type": "shortcut"}, {"type": "block_actions"})]
    slack.wait_for_acknowledgement(slack.send(first.payload), slack.send({}, "events_api"), *junk)
    assert (set(votes), run.history("vote_refused")) == ({1}, [])

    slack.add_user("gus", is_restricted=True)
    for user in ("UGUS", "UBOB"):
        slack.wait_for_acknowledgement(slack.send_click(user, "approve"))
    world.work()
    assert (followed(run), [user for user, _ in slack.private]) == ({"approved"}, ["UGUS"])


def read_on_own_connection(run):
    try:
        return len(run.history("vote_cast"))
    finally:
        connection.close()


def test_a_click_that_was_not_stored_is_not_acknowledged(keep, world, slack, ask):
    run = ask()
    spend_everything(world.workspace)
    slack.patience = 0.05
    keep()
    envelope = slack.send_click("UANN", "approve")
    wait_until(lambda: len(envelope.ids) > 1 and run.history("answer_over_budget"))
    assert not envelope.acknowledged

    world.skip(minutes=2, work=False)
    slack.wait_for_acknowledgement(envelope)
    assert len(run.history("vote_cast")) == 1


def test_a_socket_is_replaced_after_a_warning_a_refresh_or_a_cut(keep, slack, ask):
    run = ask(quorum=3)
    keep()
    slack.wait_for_sockets(1)
    for user, reason in {"UANN": "warning", "UBOB": "refresh_requested", "UCY": None}.items():
        greetings = slack.greetings
        slack.disconnect(reason) if reason else slack.drop()
        slack.wait_for_acknowledgement(slack.send_click(user, "approve"))
        slack.wait_for_sockets(1, greetings + 1)

    assert len(run.history("vote_cast")) == 3
    wait_for_state("connected")


def test_two_processes_hold_a_socket_each_and_a_third_takes_over(keep, slack):
    first = keep()
    slack.wait_for_sockets(1)
    keep()
    slack.wait_for_sockets(2)
    keep()
    first.stop(timeout=60)
    slack.wait_for_sockets(2, greetings=3)

    assert len(set(SlackSocket.objects.values_list("holder", flat=True)) - {None}) == 2


def test_a_connection_is_followed_as_it_changes_and_its_troubles_show(
    keep, world, slack, settings, caplog
):
    settings.EZFLOW_METRICS_TOKEN = "for-prometheus"
    slack.max_sockets = 0
    keeper = keep()
    wait_for_state("down", "as many sockets as Slack allows")
    slack.max_sockets = 10
    wait_for_state("connected")
    places = set(SlackSocket.objects.values_list("id"))
    slack.connect(world.api)
    assert set(SlackSocket.objects.values_list("id")) == places

    slack.settings["appToken"] = "xapp-revoked"
    slack.connect(world.api)
    wait_for_state("refused", "invalid_auth")
    slack.wait_for_sockets(0)
    metrics = Client().get("/metrics", headers={"Authorization": "Bearer for-prometheus"}).text
    assert 'ezflow_slack_sockets{mode="live",state="refused"} 1.0' in metrics
    assert Client().get("/readyz").json()["slackSockets"]["refused"] == 1
    assert world.api.get("connections/slack").json()["socket"]["state"] == "refused"
    owner = signed_in(world.workspace, "owner")
    assert "refused the appToken: invalid_auth." in owner.get(url(world.workspace, "overview")).text
    wait_until(lambda: "refused the appToken" in caplog.text)
    assert "xapp-revoked" not in caplog.text

    slack.settings["appToken"] = APP_TOKEN
    slack.connect(world.api)
    slack.wait_for_sockets(1)
    world.api.delete("connections/slack")
    slack.wait_for_sockets(0)
    assert keeper._idle.wait(60)
    assert "slackSockets" not in Client().get("/readyz").json()


def test_connections_of_one_app_take_each_others_clicks_and_no_other_apps(
    keep, world, slack, ask, caplog
):
    slack.apps |= {"xapp-second": "AEZFLOW", "xapp-other": "AOTHER"}
    for name, token in {"slack": "xapp-second", "other": "xapp-other"}.items():
        slack.settings["appToken"] = token
        slack.connect(Api(world.workspace, "test"), name)
    run = ask(quorum=5)
    keep()
    slack.wait_for_sockets(3)
    wait_for_state("connected")
    # The stand-in takes the three sockets in turn, whichever app they are.
    slack.patience = 600
    for user in ("UANN", "UBOB", "UCY"):
        slack.send_click(user, "approve")
    # This one is on a question of another installation.
    stray = slack.click_payload("UANN", "approve")
    stray["actions"][0]["value"] = str(uuid4())
    slack.send(stray)

    def acknowledged():
        return sorted(each.payload["user"]["id"] for each in slack.envelopes if each.acknowledged)

    wait_until(lambda: caplog.text.count("not acknowledged") == len(acknowledged()) == 2)
    assert sorted(entry["actor"] for entry in run.history("vote_cast")) == acknowledged()


def test_the_socket_goes_through_the_guard_and_checks_its_certificate(
    localhost_certificate, keep, world, settings, monkeypatch
):
    allowed = {"127.0.0.1"}

    def resolve(host, port):
        """The API is at 127.0.0.1 and the socket at localhost, which are allowed separately."""
        settings.EZFLOW_ALLOWED_NETWORKS = ["127.0.0.1/32"] * (host in allowed)
        return ["127.0.0.1"]

    monkeypatch.setattr("workflows.outbound.guard.resolver", resolve)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(localhost_certificate)
    with SocketSlack(tls) as slack:
        slack.connect(world.api)
        keeper = keep()
        wait_for_state("down", "localhost is not a public address")
        allowed.add("localhost")
        wait_for_state("down", "certificate is not trusted")
        tls_context().load_verify_locations(localhost_certificate)
        wait_for_state("connected")
        keeper.stop(timeout=60)


def test_a_restored_copy_opens_no_socket(keep, slack):
    installation = list(Installation.objects.all())
    Installation.objects.update(identity="elsewhere")
    try:
        assert keep()._idle.wait(60)
        wait_for_state("down", "this database is a copy")
        assert slack.requests == []
    finally:
        Installation.objects.all().delete()
        Installation.objects.bulk_create(installation)


def test_a_dead_holder_shows_and_the_sweep_calls_for_another(world, slack, monkeypatch):
    woken = {}
    monkeypatch.setattr(work_queue, "notify", woken.__setitem__)
    place = SlackSocket.objects.first()
    held = {"holder": place.id, "state": "connected", "due_at": place.due_at + LEASE}
    SlackSocket.objects.filter(id=place.id).update(**held)
    wait_for_state("connected")
    world.skip(seconds=11)
    wait_for_state("down", "No effects process")
    sweep()
    assert SLACK_SOCKETS in woken

    slack.settings = {"botToken": "xoxb-1", "signingSecret": "for-http"}
    slack.connect(world.api)
    woken.clear()
    sweep()
    assert (SLACK_SOCKETS in woken, socket_statuses()) == (False, {})


def test_without_a_signing_secret_no_request_is_taken(world, slack, ask):
    run = ask()
    body, headers = slack.signed_click("UANN", "approve", secret=APP_TOKEN)
    stamp = {"X-Slack-Request-Timestamp": str(int(time.time()))}
    for each in ({}, headers, stamp | {"X-Slack-Signature": ""}):
        assert refusal(slack.deliver(body, each)) == (401, "unauthenticated")
    assert run.history("vote_cast") == []

    neither = world.api.put("connections/x", {"kind": "slack", "settings": {"botToken": "xoxb-1"}})
    assert (neither.status_code, "`appToken` for Socket Mode" in neither.text) == (400, True)
