import json

import pytest
from django.http import JsonResponse
from django.test import Client

from tests.support.api import refusal
from workflows.workspaces import connection_kinds
from workflows.workspaces.connection_kinds import ConnectionKind, Secret
from workflows.workspaces.connections import settings_of
from workflows.workspaces.models import Connection

BILLING = {
    "kind": "http",
    "settings": {"baseUrl": "https://billing.example.com", "headers": {"X-Key": "sesame"}},
}
VENDOR = {"kind": "vendor", "settings": {"token": "sesame\n"}}


class Vendor(ConnectionKind):
    token: Secret
    region: str = "eu"

    webhook_methods = ("POST",)
    challenge = "Basic"

    def is_authentic(self, incoming):
        return incoming.request.headers["X-Token"] == self.token.get_secret_value()

    def receive(self, incoming):
        return JsonResponse({"length": len(json.loads(incoming.request.body)["text"])})


@pytest.fixture
def hook(api, monkeypatch):
    monkeypatch.setitem(connection_kinds._kinds, "vendor", Vendor)
    return api.put("connections/vendor", VENDOR).json()["webhookUrl"]


def deliver(url, body, token="sesame"):
    headers = {"X-Token": token} if token else {}
    return Client(enforce_csrf_checks=True).post(url, body, "application/json", headers=headers)


def test_a_connection_is_saved_listed_and_deleted_without_showing_its_settings(api):
    shown = {"name": "billing", "kind": "http", "rate": None, "webhookUrl": None}
    answers = [api.put("connections/billing", BILLING) for _ in range(2)]
    assert [(a.status_code, a.json()) for a in answers] == [(201, shown), (200, shown)]
    unused = {"usedBy": {"workflows": [], "subscriptions": []}}
    assert api.get("connections/billing").json() == shown | unused
    assert api.all("connections") == [shown]
    row = Connection.objects.get()
    assert b"sesame" not in bytes(row.sealed_settings)
    assert "sesame" not in f"{row!r} {settings_of(row)!r} {settings_of(row)}"
    assert api.delete("connections/billing").status_code == 204
    assert refusal(api.get("connections/billing")) == (404, "connection_not_found")


def test_other_modes_and_workspaces_see_nothing_of_it(api, test_mode, rival):
    api.put("connections/billing", BILLING)
    for other in (test_mode, rival):
        assert other.all("connections") == []
        assert other.delete("connections/billing").status_code == 404
        assert other.put("connections/billing", BILLING).status_code == 201


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("sesame", "settings: Expected a mapping"),
        ({"baseURL": "sesame"}, 'Did you mean "baseUrl"'),
        ({"baseUrl": "sesame"}, "must begin with https://"),
        ({"baseUrl": "https://me:sesame@example.com"}, "can't hold a login"),
        ({"baseUrl": "https://example.com?key=sesame"}, "ends with its path"),
        ({"baseUrl": "https://example.com:sesame"}, "host or port"),
        ({"headers": "X-Key: sesame"}, "settings.headers: Expected a mapping"),
        ({"headers": {"X-Key": ["sesame"]}}, "settings.headers.X-Key"),
        ({"headers": {"X-Key": "sesame\r\nX: y"}}, "line breaks"),
        ({"headers": {"X-Key: sesame": "x"}}, "name of header 1"),
        ({"headers": {"Host": "sesame"}}, "sets the Host header"),
    ],
)
def test_bad_settings_are_named_but_never_quoted(api, settings, said):
    response = api.put("connections/billing", {"kind": "http", "settings": settings})
    assert refusal(response) == (400, "invalid_connection")
    assert said in response.json()["detail"]
    assert b"sesame" not in response.content
    assert not Connection.objects.exists()


def test_a_bad_name_and_an_unknown_or_unavailable_kind_are_refused(api, hook, monkeypatch):
    assert "can't be a connection's name" in api.put("connections/a b", BILLING).json()["detail"]
    assert 'Did you mean "http"' in api.put("connections/a", {"kind": "https"}).json()["detail"]
    monkeypatch.setattr(Vendor, "unavailable", lambda: "Embedded only.")
    assert refusal(api.put("connections/a", VENDOR)) == (400, "connection_unavailable")


def test_the_webhook_url_survives_a_new_secret_but_not_a_deletion(api, hook):
    renewed = api.put("connections/vendor", {"kind": "vendor", "settings": {"token": "new"}})
    assert renewed.json()["webhookUrl"] == hook
    assert deliver(hook, {"text": "hi"}).status_code == 401
    assert deliver(hook, {"text": "hi"}, "new").json() == {"length": 2}
    api.delete("connections/vendor")
    api.put("connections/vendor", VENDOR)
    assert refusal(deliver(hook, {"text": "hi"})) == (404, "not_found")


def test_a_webhook_refuses_strangers_other_methods_and_malformed_bodies(hook):
    stranger = deliver(hook, {"text": "hi"}, token=None)
    assert refusal(stranger) == (401, "unauthenticated")
    assert stranger["WWW-Authenticate"] == "Basic"
    assert refusal(Client().get(hook)) == (405, "method_not_allowed")
    for body in (b"{", b"[]", b"{}", b"\xff", b"[" * 100_000):
        assert refusal(deliver(hook, body)) == (400, "invalid_webhook")


def test_a_webhook_takes_10_mb_whatever_djangos_limit_is(hook, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 1000
    fits = 10 * 1024 * 1024 - len('{"text": ""}')
    assert deliver(hook, {"text": "x" * fits}).json() == {"length": fits}
    assert refusal(deliver(hook, {"text": "x" * (fits + 1)})) == (413, "too_large")
