import json
from unittest.mock import Mock

import pytest
from django.db import OperationalError

from tests.support.http import drop, endless, hang, reply
from tests.support.processes import free_port
from workflows.errors import EzFlowError
from workflows.models import Effect
from workflows.workspaces.connections import save_connection

JSON = {"Content-Type": "application/json"}
TOKEN = "sk/live+4f9a77c1"


def flow(**fields):
    return {"slug": "flow", "nodes": [{"id": "call", "type": "HTTP", **fields}]}


@pytest.fixture
def connect(world, http_server):
    def connect(token=TOKEN, mode="live", url=http_server.url):
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json"}
        settings = {"baseUrl": f"{url}/api", "headers": headers}
        save_connection(world.workspace, mode, "billing", "http", settings)

    connect()
    return connect


def test_a_call_sends_its_data_and_outputs_the_answer(world, http_server, connect):
    http_server.script(reply(201, {"id": 7, "as": "application/json"}, {"X-Trace": "t"}))
    run = world.start(
        flow(
            connection="billing",
            url="/refunds/{{ input.name }}?by={{ input.name }}&off=5%",
            headers={"X-Name": "{{ input.name }}", "authorization": "{{ job.id }}"},
            json={"amount": "{{ input.amount }}"},
        ),
        {"name": "Zoë/a?b&c#", "amount": 7.5},
    )
    [request] = http_server.requests
    name = "Zo%C3%AB%2Fa%3Fb%26c%23"
    assert (request.method, request.path) == ("POST", f"/api/refunds/{name}?by={name}&off=5%25")
    assert (request.json, request.headers["Content-Type"]) == ({"amount": 7.5}, "application/json")
    assert request.headers["X-Name"].encode("latin-1").decode() == "Zoë/a?b&c#"
    assert request.headers.get_all("Authorization") == [f"Bearer {TOKEN}"]
    output = run.output("call")
    assert (output["status"], output["headers"]["x-trace"]) == (201, "t")
    assert output["body"] == {"id": 7, "as": "application/json"}


def test_a_post_that_a_database_outage_kept_from_leaving_is_made_later(
    world, http_server, connect, monkeypatch
):
    with monkeypatch.context() as patch:
        outage = Mock(side_effect=OperationalError("too many clients already"))
        patch.setattr("workflows.outbound.http.load_connection", outage)
        run = world.start(flow(connection="billing", url="/refunds", json={}))
    world.skip(minutes=1)
    assert (run.status, len(http_server.requests)) == ("COMPLETED", 1)


def test_data_cannot_add_a_header(world, http_server):
    definition = flow(url=http_server.url, headers={"X-Name": "{{ input }}"})
    run = world.start(definition, "a\r\nX-Admin: yes")
    assert run.error["code"] == "invalid_value"
    assert http_server.requests == []


@pytest.mark.parametrize(
    ("fields", "first", "requests", "code"),
    [
        ({"method": "get"}, reply(503), 2, ""),
        ({"method": "PUT"}, drop, 2, ""),
        ({"method": "DELETE"}, reply(408), 2, ""),
        ({"method": "GET"}, reply(404), 1, "http_error"),
        ({"method": "POST"}, reply(429), 2, ""),
        ({"method": "POST"}, reply(503), 1, "http_error"),
        ({"method": "PATCH"}, drop, 1, "outcome_unknown"),
        ({"method": "POST", "timeout": "PT0.3S"}, hang, 1, "outcome_unknown"),
        ({"method": "POST", "retry": {}}, drop, 2, ""),
        ({"method": "POST", "retry": {}}, endless(), 1, "response_too_large"),
        ({"method": "GET"}, reply(200, bytes(500_000), JSON), 1, "response_too_large"),
    ],
)
def test_a_call_is_repeated_only_where_that_is_safe(
    world, http_server, fields, first, requests, code
):
    http_server.script(first)
    run = world.start(flow(url=http_server.url, **fields))
    world.skip(hours=1)
    assert (run.status, run.error["code"]) == ("FAILED" if code else "COMPLETED", code)
    keys = [request.headers["Idempotency-Key"] for request in http_server.requests]
    assert keys == [str(run.step("call").id)] * requests
    assert ("The call succeeded" in (run.error["message"] or "")) == (code == "response_too_large")


def test_the_key_differs_by_loop_item_and_outlives_a_retry_of_the_job(world, http_server):
    body = flow(url=http_server.url, json="{{ item }}")["nodes"]
    loop = {"id": "each", "type": "FOR_EACH", "items": [1, 2], "nodes": body}
    http_server.script(reply(200), drop)
    run = world.start({"slug": "flow", "nodes": [loop]})
    assert run.error["code"] == "outcome_unknown"
    world.api.post(f"jobs/{run.id}/retry")
    world.work()
    first, second, again = (request.headers["Idempotency-Key"] for request in http_server.requests)
    assert first != second == again
    assert run.status == "COMPLETED"


def test_retry_after_is_honoured(world, http_server):
    http_server.script(reply(429, headers={"Retry-After": 60}))
    run = world.start(flow(url=http_server.url, body="x"))
    world.skip(seconds=59)
    assert len(http_server.requests) == 1
    world.skip(seconds=1)
    assert run.status == "COMPLETED"


def test_a_corrected_connection_serves_the_next_attempt(world, http_server, connect):
    connect(url=f"http://127.0.0.1:{free_port()}")
    run = world.start(flow(connection="billing", url="pay", method="POST"))
    assert TOKEN not in json.dumps([Effect.objects.get().request, run.step("call").input])
    connect("corrected")
    world.skip(seconds=2)
    assert run.status == "COMPLETED"
    assert http_server.requests[0].headers["Authorization"] == "Bearer corrected"


def test_a_url_stays_under_the_base_url(world, http_server, connect):
    workflow = world.save(flow(connection="billing", url="{{ input.url }}"))
    here, host = http_server.url, http_server.url.removeprefix("http://")
    for url in [
        *("..", "../x", "/a/../../x", "%2e%2e/x", "%252e%252e/x", "a%2f..%2f..%2fx", "..;/x"),
        *("..\\x", f"//{host}/x", f"\\\\{host}/x", f"{here}/apix", f"{here}/api/../x", here),
        *(f"https://{host}/api", f"http://localhost:{http_server.port}/api", f"ftp://{host}/api"),
        *(f"http://{host}@{host}/api", f"http://127.0.0.1:{free_port()}/api"),
    ]:
        assert world.start(workflow, {"url": url}).error["code"] == "url_not_allowed", url
    for url in ("?a=1", "a", "/a..b", "@b", f"{here}/api/c"):
        world.start(workflow, {"url": url})
    world.start(flow(connection="billing", url=""))
    paths = [request.path for request in http_server.requests]
    assert paths == ["/api?a=1", "/api/a", "/api/a..b", "/api/@b", "/api/c", "/api"]


def test_test_mode_needs_a_connection_of_its_own(world, http_server, connect):
    bare = world.start(flow(url=http_server.url), mode="test")
    assert bare.error["code"] == "connection_required"
    workflow = world.save(flow(connection="billing", url="/"))
    assert 'no connection "billing" in test' in world.start(workflow, mode="test").error["message"]
    assert http_server.requests == []
    connect(mode="test")
    assert world.start(workflow, mode="test").status == "COMPLETED"


@pytest.mark.parametrize(
    ("body", "content_type", "output"),
    [
        ("[1]", "application/problem+json; charset=utf-8", [1]),
        (b"\xef\xbb\xbf[1]", "application/json", [1]),
        ("[1]", "text/plain", "[1]"),
        (b"Zo\xeb", "text/plain; charset=ISO-8859-1", "Zoë"),
        (b"\xc3\xa9\x00", "text/plain; charset=nonsense", "é\x00"),
        (b"\\ud800", "text/plain; charset=unicode_escape", "\\ud800"),
        *(
            pytest.param(text, "application/json", text, id=text[:9])
            for text in ("", "NaN", "[1e999]", '"\\ud800"', "[" * 64 + "]" * 64, "[" * 99_999)
        ),
    ],
)
def test_json_is_parsed_and_anything_else_is_text(world, http_server, body, content_type, output):
    http_server.script(reply(200, body, {"Content-Type": content_type}))
    assert world.start(flow(url=http_server.url)).output("call")["body"] == output


@pytest.mark.parametrize("status", [200, 400])
def test_an_echoed_credential_is_hidden(world, http_server, connect, status):
    spelled = "".join(f"\\u{ord(letter):04x}" for letter in TOKEN)
    body = f'{{"{TOKEN}": ["Bad key {spelled}", "?key=sk%2Flive%2B4f9a77c1"]}}'
    http_server.script(reply(status, body, JSON | {"X-Echo": f"Bearer {TOKEN}"}))
    run = world.start(flow(connection="billing", url="/"))
    seen = json.dumps([run.output("call"), run.error, run.history()])
    assert "Bad key [hidden]" in seen
    assert "4f9a77c1" not in seen


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"url": "/refunds"}, "must begin with https://"),
        ({"json": None, "body": "x"}, "not both"),
        ({"method": "TRACE"}, "method"),
        ({"timeout": "PT11M"}, "at most PT10M"),
        ({"headers": {"Content-Length": 1}}, "sets the Content-Length header"),
        ({"jsn": {}}, 'Did you mean "json"'),
    ],
)
def test_saving_refuses_a_call_that_could_never_be_made(world, fields, said):
    with pytest.raises(EzFlowError, match=said):
        world.save(flow(**{"url": "https://example.com", **fields}))
