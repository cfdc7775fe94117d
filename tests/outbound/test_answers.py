"""What servers really answer: interim statuses, 303, charsets, files and failures with a body."""

import gzip
import json

import pytest
from urllib3 import HTTPHeaderDict

from tests.outbound.test_http_node import TOKEN, connect, flow  # noqa: F401
from tests.support.http import drop, endless, reply
from workflows.definition.checks import check_definition
from workflows.files.store import FileStore
from workflows.models import Step
from workflows.outbound.bodies import as_text, file_name

HINTS = b"HTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n"
PDF = b"%PDF-1.4 all of it ASCII"
XML = '<?xml version="1.0" encoding="ISO-8859-1"?><name>Jörg</name>'


def typed(content_type):
    return HTTPHeaderDict({"Content-Type": content_type})


def content(world, value):
    return FileStore(world.workspace.id, "live").get(value).read()


def test_the_final_answer_counts(world, http_server):
    def answer(request):
        request.peer.wfile.write(b"HTTP/1.1 102 Processing\r\n\r\n" + HINTS * 2)
        return reply(201, {"id": 1})

    http_server.script(answer, endless(HINTS, HINTS))
    output = world.start(flow(url=http_server.url, json={})).output("call")
    assert (output["status"], output["body"]) == (201, {"id": 1})
    assert "link" not in output["headers"]
    assert world.start(flow(url=http_server.url, json={})).error["code"] == "outcome_unknown"


def test_see_other_accepts_a_post_but_is_no_answer_to_a_get(world, http_server):
    http_server.default = reply(303, headers={"Location": "/result"})
    output = world.start(flow(url=http_server.url, json={}, retry={})).output("call")
    world.skip(hours=1)
    assert (output["status"], output["headers"]["location"]) == (303, "/result")
    assert len(http_server.requests) == 1
    assert world.start(flow(url=http_server.url)).error["code"] == "http_error"


def test_text_is_decoded_by_what_names_its_charset():
    html = "<html><meta charset=shift_jis>日本"
    cases = [
        (XML, "latin-1", "application/xml"),
        (XML, "latin-1", "text/xml; charset=utf-8"),
        (XML, "utf-8", 'application/soap+xml; charset="UTF-8"'),
        (XML, "utf-16", "application/octet-stream"),
        (html, "shift_jis", "text/html"),
        ('"Zoë"', "utf-8", "application/json; charset=ISO-8859-1"),
        ('"Zoë"', "latin-1", "application/json; charset=ISO-8859-1"),
        ('"ok"', "utf-16-le", "application/json; charset=utf-16le"),
        ("Привет", "cp1251", "text/csv; header=present; Charset=windows-1251"),
        ("Zoë", "utf-8", ""),
    ]
    assert [as_text(typed(t), text.encode(c)) for text, c, t in cases] == [c[0] for c in cases]


def test_other_bytes_are_no_text():
    cases = [(PDF, "text/html"), (b"GIF89a", "image/gif"), (b"\0\1", ""), (b"Zo\xeb", "text/plain")]
    assert [as_text(typed(t), body) for body, t in cases] == [None] * len(cases)


def test_a_file_is_named_by_the_answer_or_the_url():
    def name(disposition, url="/invoices/7"):
        return file_name({"Content-Disposition": disposition, "Content-Type": "image/png"}, url)

    assert name('attachment; filename="../a b.pdf"') == "a b.pdf"
    assert name("attachment; filename=x.pdf; filename*=UTF-8''J%C3%B6rg.pdf") == "Jörg.pdf"
    assert name('inline; filename="JÃ¶rg.pdf"') == "Jörg.pdf"
    assert name('attachment; filename=".."', "/a/logo%202.png?sig=1") == "logo 2.png"
    assert name("") == name("; ;=*'") == "response.png"


@pytest.mark.parametrize("body", [PDF, PDF + bytes(3_000_000)], ids=["small", "large"])
def test_bytes_become_a_file(world, http_server, body):
    headers = {"Content-Type": "application/pdf", "Content-Encoding": "gzip"}
    http_server.script(reply(200, gzip.compress(body), headers))
    value = world.start(flow(url=f"{http_server.url}/7.pdf")).output("call")["body"]
    assert (value["name"], value["contentType"]) == ("7.pdf", "application/pdf")
    assert content(world, value) == body


def test_what_cant_be_read_whole_fails(world, http_server):
    http_server.script(
        endless(b"HTTP/1.1 200 OK\r\n\r\n" + PDF),
        reply(200, PDF + bytes(2_000_000), {"Content-Length": 3_000_000}),
        reply(200, b"\x0b\x01\x80", {"Content-Encoding": "dcb"}),
    )
    workflow = world.save(flow(url=http_server.url, json={}, headers={"Accept-Encoding": "dcb"}))
    codes = [world.start(workflow).error["code"] for _ in range(3)]
    assert codes == ["response_too_large", "response_incomplete", "response_incomplete"]
    assert http_server.requests[0].headers["Accept-Encoding"] == "gzip"


@pytest.mark.usefixtures("connect")
def test_a_file_of_undecodable_text_holds_no_credential(world, http_server):
    http_server.script(reply(200, b"\xeb " + TOKEN.encode(), {"Content-Type": "text/plain"}))
    value = world.start(flow(connection="billing", url="/a")).output("call")["body"]
    assert content(world, value) == b"\xeb [hidden]"


def test_an_accepted_status_is_a_result_and_is_not_retried(world, http_server):
    http_server.script(reply(404, {"why": "gone"}), reply(503), reply(403))
    workflow = world.save(flow(url=http_server.url, accept=[404, 503]))
    gone, down, refused = (world.start(workflow) for _ in range(3))
    assert (gone.output("call")["status"], gone.output("call")["body"]) == (404, {"why": "gone"})
    assert (down.output("call")["status"], refused.error["code"]) == (503, "http_error")


def test_an_accepted_conflict_doesnt_hide_that_an_attempt_may_be_running(world, http_server):
    http_server.script(drop, reply(409), reply(201))
    run = world.start(flow(url=http_server.url, json={}, retry={}, accept=409))
    world.skip(hours=1)
    assert run.output("call")["status"] == 201


def test_saving_warns_of_a_call_that_follows_an_accepted_refusal_untested():
    def warnings(between, **fields):
        definition = flow(url="https://example.com", **{"accept": [404]} | fields)
        pay = {"id": "pay", "type": "HTTP", "url": "https://example.com", "json": {}}
        definition["nodes"] += [{"id": "test", "type": "IF", "condition": between}, pay]
        definition["edges"] = [
            {"from": "call", "to": "test"},
            {"from": "test", "to": "pay", "label": "true"},
        ]
        return [each.message for each in check_definition(definition).warnings]

    [warning] = warnings("input.urgent")
    assert warning.startswith('"pay" runs after a 404')
    assert warnings("steps.call.status == 200") == warnings("input.urgent", method="DELETE") == []


def handled(url, **fields):
    definition = flow(url=url, json={}, **fields)
    values = {"status": "{{ steps.call.error.status }}", "body": "{{ steps.call.error.body }}"}
    definition["nodes"].append({"id": "note", "type": "SET", "values": values})
    return definition | {"edges": [{"from": "call", "to": "note", "label": "error"}]}


def test_a_failure_has_the_status_and_the_body(world, http_server):
    declined = {"error": {"code": "card_declined", "more": "x" * 3000}}
    http_server.script(reply(402, declined), reply(500, "y" * 5000), reply(400, PDF), drop)
    workflow = world.save(handled(http_server.url))
    assert [world.start(workflow).output("note") for _ in range(4)] == [
        {"status": 402, "body": declined},
        {"status": 500, "body": "y" * 2000 + "…"},
        {"status": 400, "body": None},
        {"status": None, "body": None},
    ]


@pytest.mark.usefixtures("connect")
def test_a_failures_body_is_sealed_and_holds_no_credential(world, http_server):
    said = {"got": f"Bearer {TOKEN} and own-key-1", "password": "theirs", "word": "marmalade"}
    http_server.script(reply(401, said))
    definition = handled("/a", connection="billing", headers={"X-Api-Key": "{{ input.k }}"})
    run = world.start(definition, {"k": "own-key-1"})
    assert run.output("note")["body"] == said | {"got": "[hidden] and [hidden]"}
    shown = world.api.get(f"jobs/{run.id}").json()["steps"][0]["error"]
    assert (shown["status"], shown["body"]["password"]) == (401, "[hidden]")
    assert "own-key-1" not in json.dumps(run.history())
    assert b"marmalade" not in bytes(Step.objects.get(node_id="call").sealed_error)


def test_the_nodes_secret_hides_a_failures_body_too(world, http_server):
    http_server.script(reply(409, {"code": "exists", "pin": "tiger-lily"}))
    run = world.start(flow(url=http_server.url, secret="body.pin"))
    shown = world.api.get(f"jobs/{run.id}")
    assert shown.json()["steps"][0]["error"]["body"] == {"code": "exists", "pin": "[hidden]"}
    assert "tiger-lily" not in shown.text + world.api.get(f"jobs/{run.id}/history").text


def test_a_loops_results_have_the_status_of_a_failed_item(world, http_server):
    http_server.script(reply(402, {"code": "declined"}))
    loop = {"id": "each", "type": "FOR_EACH", "items": [1], "onItemError": "continue"}
    loop["nodes"] = flow(url=http_server.url)["nodes"]
    output = "{{ steps.each.results | map: 'error.body.code' }}"
    assert world.start({"slug": "flow", "nodes": [loop], "output": output}).output() == ["declined"]


def test_a_stub_can_answer_with_a_file(flows):
    flows.load(flow(url="https://example.com/7.pdf"))
    flows.stub_http("/7.pdf", PDF)
    assert flows.start("flow").output("call")["body"]["size"] == len(PDF)
