"""What every provider of tracked messages must do, against a local stand-in for its API.

class TestAcme(ProviderContract):
    provider_class = Acme  # A `Provider`.
"""

import json
from dataclasses import dataclass, field, replace

import pytest
from django.db import connections
from django.test import Client

from tests.events.flows import flow, wait
from tests.support.api import Api, refusal
from tests.support.http import reply

TEXT = "Your parcel is on its way."


@dataclass(frozen=True)
class Sent:
    """A message as the provider saw it."""

    to: str
    text: str
    # The provider's own id for it.
    id: str
    # What the provider was asked to repeat in its reports.
    echo: object = None


@dataclass(frozen=True)
class Webhook:
    body: bytes
    headers: dict = field(default_factory=dict)
    content_type: str = "application/json"

    def post(self, url):
        client = Client(enforce_csrf_checks=True)
        return client.generic("POST", url, self.body, self.content_type, headers=self.headers)


class Provider:
    """Plays one provider. A subclass sets these attributes and fills in the methods that raise."""

    kind: str
    # The stages that it reports, each proving the first, and its stage for a permanent failure.
    stages: tuple[str, ...]
    failure: str
    # Two different recipients.
    recipients: tuple[str, str]
    # Every credential in `settings`.
    secrets: tuple[str, ...]

    def __init__(self, server):
        self.server = server
        self.sent = []
        server.default = self.take

    def take(self, request):
        sent = self.read(request, f"provider-id-{len(self.sent)}")
        self.sent.append(sent)
        return self.acceptance(sent)

    def settings(self):
        """The connection's settings, aimed at `self.server.url`."""
        raise NotImplementedError

    def node(self, to, text):
        """The sending node, without `id` and `connection`."""
        raise NotImplementedError

    def read(self, request, id):
        """The `Sent` that an API request stands for."""
        raise NotImplementedError

    def is_authorized(self, request):
        """Whether an API request carries the connection's credential."""
        raise NotImplementedError

    def acceptance(self, sent):
        """The API's answer to a good request: see `tests.support.http.reply`."""
        raise NotImplementedError

    def error(self, status, words, headers=None):
        """The API's answer to a request that it refuses."""
        return reply(status, {"message": words}, headers)

    def report(self, sent, stage):
        """The authentic `Webhook` that tells of a stage. The same each time."""
        raise NotImplementedError

    def batch(self, reports):
        """As few webhooks as the provider would use for these pairs of `Sent` and stage."""
        return [self.report(sent, stage) for sent, stage in reports]

    def authentic(self, body):
        """A `Webhook` with these bytes as its body, and good credentials."""
        raise NotImplementedError

    def forgeries(self, webhook):
        """Copies of an authentic webhook with wrong credentials."""
        raise NotImplementedError


class Line:
    """A connection to a provider, and Jobs that send one message over it."""

    def __init__(self, world, provider):
        self.world, self.provider, self.server = world, provider, provider.server
        self.url = self.connect("main")

    def connect(self, name, api=None, **changes):
        body = {"kind": self.provider.kind, "settings": self.provider.settings() | changes}
        response = (api or self.world.api).put(f"connections/{name}", body)
        assert response.status_code in (200, 201), response.content
        return response.json()["webhookUrl"]

    def send(self, *stages, recipient=0, **fields):
        """Starts a Job that sends, and then waits for each stage in a node of that name."""
        node = self.provider.node(self.provider.recipients[recipient], TEXT)
        nodes = [{"id": "send", "connection": "main", **node, **fields}]
        nodes += [wait(stage, stage, key=None) for stage in stages]
        return self.world.start(flow(nodes, " ".join(f"send>{stage}" for stage in stages)))

    def post(self, *webhooks, url=None):
        for webhook in webhooks:
            response = webhook.post(url or self.url)
            assert 200 <= response.status_code < 300, response.content
        self.world.work()

    def report(self, stage, url=None):
        self.post(self.provider.report(self.provider.sent[-1], stage), url=url)


class ProviderContract:
    provider_class: type[Provider]

    @pytest.fixture
    def provider(self, http_server):
        return self.provider_class(http_server)

    @pytest.fixture
    def line(self, world, provider):
        return Line(world, provider)

    def test_a_message_is_sent_once_with_the_connections_credential(self, line, provider):
        run = line.send()
        [request], [sent] = line.server.requests, provider.sent
        assert provider.is_authorized(request)
        assert (sent.to, TEXT in sent.text) == (provider.recipients[0], True)
        assert (run.status, list(run.output("send"))) == ("COMPLETED", ["correlationId"])

    def test_each_stage_ends_the_wait_for_it(self, line, provider):
        for stage in (*provider.stages, provider.failure):
            run = line.send(stage)
            assert run.status == "WAITING"
            line.report(stage)
            assert (run.output(stage)["result"], run.output(stage)["event"]) == (True, stage)

    def test_a_permanent_failure_ends_the_wait_for_a_later_stage(self, line, provider):
        stage = provider.stages[-1]
        run = line.send(stage)
        line.report(provider.failure)
        assert run.output(stage)["result"] is False
        assert run.output(stage)["reason"]

    def test_a_repeated_report_is_acknowledged_and_stored_once(self, line, provider):
        for stage in (*provider.stages, provider.failure):
            run = line.send(stage)
            line.report(stage)
            line.world.skip(minutes=2)
            line.report(stage)
            assert [entry["event"] for entry in run.history("event")] == [stage]

    def test_a_batch_reaches_each_of_its_messages_and_no_other(self, line, provider):
        first, last = provider.stages[0], provider.stages[-1]
        runs = [line.send(first, last, recipient=n) for n in (0, 1, 1)]
        stranger = Sent(provider.recipients[0] + "9", TEXT, "unknown-id")
        reports = [(provider.sent[0], first), (stranger, first), (provider.sent[2], last)]
        line.post(*provider.batch(reports))
        assert [(run.steps[first], run.steps[last]) for run in runs] == [
            ("completed", "waiting"),
            ("waiting", "waiting"),
            ("completed", "completed"),
        ]

    def test_stages_may_come_in_any_order(self, line, provider):
        run = line.send(*provider.stages)
        for stage in reversed(provider.stages):
            line.report(stage)
            assert run.steps[provider.stages[0]] == run.steps[stage] == "completed"
        assert all(run.output(stage)["result"] for stage in provider.stages)

    @pytest.mark.django_db(transaction=True)
    def test_a_report_that_comes_before_the_send_has_returned_counts(self, line, provider):
        stage = provider.stages[1]

        def report_first(request):
            answer = provider.take(request)
            provider.report(provider.sent[0], stage).post(line.url)
            connections.close_all()
            return answer

        line.server.script(report_first)
        assert line.send(stage).output(stage)["result"] is True

    def test_a_report_with_bad_or_missing_credentials_is_refused(self, line, provider):
        for stage in provider.stages:
            run = line.send(stage)
            good = provider.report(provider.sent[-1], stage)
            for webhook in (replace(good, headers={}), *provider.forgeries(good)):
                assert refusal(webhook.post(line.url)) == (401, "unauthenticated")
            line.world.work()
            assert (run.status, run.history("event")) == ("WAITING", [])

    def test_a_webhook_concerns_only_its_own_connections_messages(self, line, provider):
        others = [line.connect("other"), line.connect("main", Api(line.world.workspace, "test"))]
        run = line.send(provider.stages[0])
        for url in others:
            for stage in (*provider.stages, provider.failure):
                line.report(stage, url)
        assert (run.status, run.history("event")) == ("WAITING", [])

    def test_a_malformed_body_is_refused_and_costs_nothing(self, line, provider):
        stage = provider.stages[0]
        run = line.send(stage)
        whole = provider.report(provider.sent[0], stage).body
        for body in (b"", b"\xff\x00", b"[1]", b'"text"', b"null", b"[" * 100_000, whole[:-9]):
            # Where the signature is part of the body, there is none to be read.
            assert refusal(provider.authentic(body).post(line.url))[0] in (400, 401), body[:20]
        line.report(stage)
        assert run.status == "COMPLETED"

    def test_throttling_is_waited_out(self, line, provider):
        line.server.script(provider.error(429, "Slow down", {"Retry-After": "90"}))
        run = line.send()
        line.world.skip(seconds=89)
        assert len(line.server.requests) == 1
        line.world.skip(seconds=2)
        assert (run.status, len(provider.sent)) == ("COMPLETED", 1)

    def test_a_passing_fault_is_retried_until_the_attempts_run_out(self, line, provider):
        line.server.script(provider.error(500, "Oops"), reply(503, "<h1>Away</h1>"))
        run = line.send()
        line.world.skip(minutes=1)
        assert (run.status, len(line.server.requests), len(provider.sent)) == ("COMPLETED", 3, 1)

        line.server.default = provider.error(502, "Down")
        run = line.send(retry={"attempts": 2})
        line.world.skip(minutes=1)
        assert (run.status, len(line.server.requests)) == ("FAILED", 5)

    def test_a_refused_credential_fails_at_once_and_is_shown_nowhere(self, line, provider, caplog):
        line.server.default = provider.error(401, f"Unknown key: {' '.join(provider.secrets)}")
        run = line.send()
        line.world.skip(minutes=1)
        assert (run.status, len(line.server.requests)) == ("FAILED", 1)
        assert "Unknown key" in run.error["message"]
        api = line.world.api
        paths = ("connections", f"jobs/{run.id}", f"jobs/{run.id}/history")
        shown = json.dumps([api.get(path).json() for path in paths]) + caplog.text
        assert [secret for secret in provider.secrets if secret in shown] == []

    def test_an_api_at_an_address_that_is_not_allowed_is_not_called(self, line, settings):
        settings.EZFLOW_ALLOWED_NETWORKS = []
        assert (line.send().error["code"], line.server.requests) == ("address_not_allowed", [])
