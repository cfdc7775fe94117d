from collections import Counter

from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ezflow.conf.datadir import new_keys
from tests.console.conftest import signed_in
from tests.console.conftest import url as console_url
from tests.operations.test_erasure import ANN, erase
from tests.support.world import World
from tests.webhooks.vendors import SECRET, SHA256, TO_EVENT, Request, connect, logged, sha256
from workflows.api import webhook_log
from workflows.models import WebhookRequest

PAID = {"type": "paid", "order": "<i>order-1042"}


def test_it_says_what_became_of_each_request(world):
    url = connect(world, SHA256, **TO_EVENT, **{"if": "body.type != 'ping'"})
    cases = [
        (sha256(PAID), "taken", 202, 'the event "paid" for "<i>order-1042"'),
        (sha256(PAID), "ignored", 202, "It repeats"),
        (sha256({"type": "ping"}), "ignored", 202, "`if` was false"),
        (sha256({"type": "paid"}), "refused", 400, "`correlationId`"),
        (Request(b"{}"), "refused", 401, "no X-Sig header"),
        (sha256(PAID, secret="guess"), "refused", 401, "secret differs"),
        (sha256(PAID | {"order": SECRET}), "taken", 202, '"[hidden]"'),
    ]
    for request, *_ in cases:
        request.post(url)
    for entry, (_, outcome, status, said) in zip(reversed(logged(world)), cases, strict=True):
        assert (entry["outcome"], entry["status"]) == (outcome, status)
        assert said in entry["reason"]
    stored = WebhookRequest.objects.values_list("code", "sealed_reason")
    assert not any(b"order-1042" in code.encode() + bytes(reason) for code, reason in stored)

    address = console_url(world.workspace, "connection", "live", "vendor")
    page = signed_in(world.workspace, "owner").get(address).text
    assert ("&lt;i&gt;order-1042" in page, "<i>" in page, SECRET in page) == (True, False, False)
    assert "no X-Sig header" in page
    assert World(world.clock, "other").api.get("connections/vendor/requests").status_code == 404


def test_a_flood_writes_little_and_pushes_out_only_its_like(world, monkeypatch):
    monkeypatch.setattr(webhook_log, "KEPT_PER_CAUSE", 3)
    monkeypatch.setattr(webhook_log, "RECORDED_PER_MINUTE", 5)
    url = connect(world, SHA256, **TO_EVENT)
    sha256(PAID).post(url)
    sha256(PAID, secret="old").post(url)
    for _ in range(5):
        Request(b"{}").post(url)
    with CaptureQueriesContext(connection) as queries:
        assert Request(b"{}").post(url).status_code == 401
    assert len(queries) == 1
    sha256(PAID | {"order": 2}).post(url)
    kept = Counter(entry["code"] for entry in logged(world))
    assert kept == {"taken": 2, "wrong_credentials": 1, "header_missing": 3}


def test_it_is_rotated_erased_pruned_and_deleted(world, settings, tmp_path):
    url = connect(world, SHA256, **TO_EVENT)
    for order in (ANN, "7"):
        sha256(PAID | {"order": order}).post(url)
    before, new_key = logged(world), new_keys()["EZFLOW_ENCRYPTION_KEYS"]
    settings.EZFLOW_DATA_DIR = str(tmp_path)
    settings.EZFLOW_ENCRYPTION_KEYS = [new_key, *settings.EZFLOW_ENCRYPTION_KEYS]
    call_command("rotate-keys")
    settings.EZFLOW_ENCRYPTION_KEYS = [new_key]

    erase(world, dryRun=True)
    assert logged(world) == before
    erase(world)
    assert logged(world) == before[:1]

    world.skip(days=settings.EZFLOW_KEEP_EVENTS_DAYS + 1, work=False)
    Request(b"{}").post(url)
    call_command("prune")
    assert [entry["code"] for entry in logged(world)] == ["header_missing"]
    world.api.delete("connections/vendor")
    assert not WebhookRequest.objects.exists()
