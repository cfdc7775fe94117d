from tests.support.http import hang, reply

HANGING = 20


def test_hanging_calls_hold_up_no_timer_no_other_call_and_no_callback(embedded, http_server):
    embedded.env["EZFLOW_ALLOWED_NETWORKS"] = "127.0.0.1"
    embedded.start()
    key = embedded.cli_json("workspace", "create", "acme")["liveKey"]

    def start(slug, nodes, edges=()):
        path, definition = f"/api/v1/workflows/{slug}", {"nodes": nodes, "edges": edges}
        embedded.request("PUT", path, key=key, data={"slug": slug, **definition})
        return embedded.request("POST", f"{path}/jobs", key=key).json()["id"]

    def call_back_first(request):
        return reply(embedded.request("POST", request.json, data={"signed": True}).status)

    http_server.script(*[hang] * HANGING, call_back_first)
    call = {"type": "HTTP", "url": http_server.url, "timeout": "PT10M"}
    stuck = start("stuck", [{"id": f"call{n}", **call} for n in range(HANGING)])
    http_server.wait_for(HANGING)

    request = {"url": http_server.url, "json": "{{ resume.url }}"}
    nodes = [
        {"id": "pause", "type": "DELAY", "duration": "PT0.2S"},
        {"id": "sign", "type": "WAIT_FOR_CALLBACK", "timeout": "PT1H", "request": request},
    ]
    other = start("other", nodes, [{"from": "pause", "to": "sign"}])
    job = embedded.wait_for_job(other, "COMPLETED", key=key)
    assert job["steps"][1]["output"]["payload"] == {"signed": True}
    steps = embedded.wait_for_job(stuck, "RUNNING", key=key)["steps"]
    assert [step["status"] for step in steps] == ["running"] * HANGING

    token = http_server.requests[-1].json.rpartition("/")[2].encode()
    files = [path for path in embedded.directory.rglob("*") if path.is_file()]
    assert {".log", ".sqlite3"} <= {path.suffix for path in files}
    assert [path for path in files if token in path.read_bytes()] == []
