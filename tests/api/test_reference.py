from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.settings import patched_settings
from drf_spectacular.validation import validate_schema
from jsonschema import Draft202012Validator

from tests.api.conftest import BROKEN
from tests.support.accessibility import find_barriers
from workflows.api.api_docs import generate_document


def test_the_document_is_valid_and_is_made_without_warnings():
    GENERATOR_STATS.reset()
    document = generate_document()
    assert not GENERATOR_STATS
    validate_schema(document)
    names = [call["operationId"] for path in document["paths"].values() for call in path.values()]
    assert len(names) == len(set(names))


def test_answers_have_the_fields_that_the_document_promises(api, start, client):
    document = client.get("/api/v1/openapi.json").json()
    assert document["servers"] == [{"url": "http://testserver/api/v1"}]
    start("broken")
    values = {"id": start().removeprefix("jobs/"), "slug": "broken", "name": "example.com"}
    values["address"] = "ann@example.com"
    calls = [
        ("put", "/workflows/{slug}", BROKEN),
        ("put", "/domains/{name}", {}),
        ("post", "/workflows/{slug}/jobs", {}),
        ("post", "/workflows/{slug}/jobs", {"imput": 1}),
        *(("get", path, b"") for path, item in document["paths"].items() if "get" in item),
    ]
    for method, path, body in calls:
        response = api.call(method.upper(), path[1:].format(**values), body)
        answers = document["paths"][path][method]["responses"]
        answer = answers.get(str(response.status_code), answers["default"])
        schema = answer["content"][response["Content-Type"].partition(";")[0]]["schema"]
        validator = Draft202012Validator({**schema, "components": document["components"]})
        validator.validate(response.getvalue().decode() if response.streaming else response.json())


def test_the_page_sends_a_sample_and_loads_nothing_from_other_hosts(page, live_server, world):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{live_server.url}/api/v1/docs/")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.get_by_label("auth-bearer-value").fill(world.api.key)
    page.get_by_role("button", name="Apply credentials").click()
    page.get_by_role("button", name="Close").last.click()
    page.get_by_text("Save a definition").click()
    page.get_by_role("button", name="Try it out").click()
    with page.expect_response("**/workflows/*") as saved:
        page.get_by_role("button", name="Execute").click()
    assert saved.value.status == 201
    page.get_by_text("Server response").wait_for()
    assert find_barriers(page) == []
    assert all(url.startswith((live_server.url, "data:")) for url in requested)


def test_a_host_projects_schema_settings_change_nothing():
    with patched_settings({"SCHEMA_PATH_PREFIX": "/api", "SCHEMA_PATH_PREFIX_TRIM": True}):
        in_host = generate_document()
    assert in_host == generate_document()


def test_the_document_names_every_field_of_a_callback_wait(world, http_server):
    request = {"url": http_server.url, "json": "{{ resume.url }}"}
    node = {"id": "ask", "type": "WAIT_FOR_CALLBACK", "timeout": "P1D", "request": request}
    world.start({"slug": "flow", "nodes": [node | {"recipients": ["ann@example.com"]}]})
    [wait] = world.api.get("waits").json()["results"]
    assert wait["recipients"][0]["delivery"] == wait["request"]["delivery"] == "sent"
    components = generate_document()["components"]
    for schema in components["schemas"].values():
        schema["additionalProperties"] = False
    Draft202012Validator({"$ref": "#/components/schemas/Wait", "components": components}).validate(
        wait
    )
