"""Requests generated from the OpenAPI document. No worker runs, so no effect is performed."""

import json
import re
from collections import defaultdict
from types import SimpleNamespace

import pytest
import schemathesis
from django.core.signals import request_finished, request_started
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from ezflow.testing.chats import slack_settings
from tests.approvals.asking import approval, approve_link, wait_id
from tests.approvals.test_approval import ANN
from tests.channels.test_whatsapp_contract import CloudApi
from tests.email.providers import Mailgun, Postmark, Ses
from tests.events.flows import flow, paid
from tests.fuzz.mutations import SCALE, SEED, mutated, trying, unstorable
from tests.outbound.test_webhook_connection import HMAC, SECRET, TO_EVENT

CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]


@pytest.fixture
def schema(existing):
    # Or each request would close the test's transaction. Django's test client connects them
    # again, so this comes after `existing`.
    for signal in (request_started, request_finished):
        signal.disconnect(close_old_connections)
    schema = schemathesis.openapi.from_wsgi("/api/v1/openapi.json", get_wsgi_application())
    schema.config.generation.update(with_security_parameters=False)
    yield schema
    for signal in (request_started, request_finished):
        signal.connect(close_old_connections)


@pytest.fixture
def existing(world):
    """For each collection, what its paths can name."""
    world.start(approval([ANN]))
    approve_link(ANN).press(comment="Fine")
    waiting = world.start(approval())
    failed = world.start(flow([{"id": "stop", "type": "FAIL"}], slug="broken"))
    world.api.put("connections/mail", {"kind": "mailbox", "settings": {}})
    world.api.put("domains/example.org")
    return {
        "workflows": ["flow"],
        "jobs": [str(waiting.id), str(failed.id)],
        "waits": [wait_id(waiting)],
        "connections": ["mail"],
        "domains": ["example.org"],
        "suppressions": [ANN],
    }


def test_any_request_gets_an_answer_that_the_document_describes(world, schema, existing):
    statuses = defaultdict(set)

    def fuzz(operation):
        cases = st.one_of(operation.as_strategy(generation_mode=mode) for mode in GenerationMode)
        names = existing.get(operation.path.split("/")[1], [])

        @seed(SEED)
        @settings(
            max_examples=6 * SCALE,
            database=None,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(cases, st.sampled_from([*names * 3, None]))
        def call(case, name):
            if name and case.path_parameters:
                case.path_parameters = dict.fromkeys(case.path_parameters, name)
            with trying((operation.label, case.path_parameters, case.query, case.body)):
                response = case.call(headers={"Authorization": f"Bearer {world.api.key}"})
                case.validate_response(response, checks=CHECKS)
            statuses[operation.label].add(response.status_code)

        call()

    for result in schema.get_all_operations():
        fuzz(result.ok())
    assert sum(min(seen) < 300 for seen in statuses.values()) > len(statuses) / 2


def test_nul_in_any_path_or_query_is_refused_or_matches_nothing(world, existing):
    for path, item in world.api.get("openapi.json").json()["paths"].items():
        name = existing.get(path.split("/")[1], [""])[0]
        real, odd = (re.sub(r"{\w+}", each, path[1:]) for each in (name, "a%00"))
        for method, call in item.items():
            queries = [p["name"] for p in call.get("parameters", ()) if p["in"] == "query"]
            for target in (odd, *(f"{real}?{query}=a%00" for query in queries)):
                with trying((method, target)):
                    assert world.api.call(method.upper(), target).status_code < 500


def test_a_changed_copy_of_a_valid_call_is_refused_or_done(world, existing, random):
    """For the calls whose bodies the document can't describe well enough to get past checking."""
    wait, nowhere = f"waits/{existing['waits'][0]}", SimpleNamespace(url="https://api.invalid")
    kinds = {kind.kind: kind(nowhere).settings() for kind in (Postmark, Mailgun, Ses, CloudApi)}
    kinds["slack"] = slack_settings("live", "new")
    kinds["http"] = {"baseUrl": nowhere.url, "headers": {"X-Key": "k"}}
    kinds["smtp"] = {"host": "mail.invalid", "port": 587, "from": "Shop <shop@example.com>"}
    kinds["webhook"] = {"signature": HMAC, "secret": SECRET, **TO_EVENT}
    calls = [
        *(("PUT", "connections/new", {"kind": k, "settings": v}) for k, v in kinds.items()),
        ("POST", "workflows/flow/jobs", {"input": {"a": 1}, "context": {"b": 2}, "session": "t"}),
        ("POST", "events", [paid({"a": 1}, id="e1"), paid(key="order-8")]),
        ("POST", "erasures", {"address": ANN}),
        ("POST", f"{wait}/extend", {"by": "P1D"}),
        ("POST", f"{wait}/resend", {"to": ANN}),
        ("POST", f"{wait}/reassign", {"from": ANN, "to": "dan@example.com"}),
    ]
    for method, path, valid in calls:
        changed = [mutated(valid, random) for _ in range(8 * SCALE)]
        for body in (valid, *unstorable(valid), *changed):
            with trying((path, body)):
                response = world.api.call(method, path, json.dumps(body))
                assert response.status_code < (300 if body is valid else 500), response.content
