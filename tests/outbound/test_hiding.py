"""What is hidden in answers, in stored data, and by the console, the API and the CLI."""

import json
from io import StringIO

import pytest
from django.core.management import call_command

from tests.console.conftest import operator  # noqa: F401
from tests.events.flows import flow, loop
from tests.support.api import Api
from tests.support.http import reply
from workflows.link_tokens import new_token
from workflows.models import Job, WorkflowVersion
from workflows.redaction.credentials import hide_credentials
from workflows.workspaces.connections import save_connection

CODE = "s3/cr3t+" + "Zq9" * 40


def setting(id, **values):
    return {"id": id, "type": "SET", "values": values}


@pytest.fixture
def shown(world, operator):  # noqa: F811
    """Everything that the console, the API and the CLI show of a Job."""

    def shown(job, *, but_api_outputs=False):
        pages = [operator.read(page, job.id) for page in ("job", "job-input", "job-history")]
        pages += [operator.read("job-step", job.id, step.id) for step in job.steps.all()]
        paths = ["jobs", "waits", *(f"jobs/{job.id}{end}" for end in ("", "/steps", "/history"))]
        if but_api_outputs:
            paths = [path for path in paths if not path.endswith((str(job.id), "/steps"))]
        answers = [world.api.get(path) for path in paths]
        assert {answer.status_code for answer in answers} == {200}
        call_command("jobs", str(job.id), stdout=(printed := StringIO()))
        return " ".join([*pages, *(answer.text for answer in answers), printed.getvalue()])

    return shown


def test_only_a_connections_credentials_are_hidden_in_an_answer(world, http_server):
    settings = {
        "baseUrl": http_server.url,
        "headers": {"X-Environment": "production", "X-Partner-Key": "by-its-name"},
        "secretHeaders": {"X-Magic": "by-its-mark"},
    }
    save_connection(world.workspace, "live", "crm", "http", settings)
    http_server.script(reply(200, {"tier": "production", "echo": "by-its-name by-its-mark"}))
    run = world.start(flow([{"id": "call", "type": "HTTP", "connection": "crm", "url": "/"}]))
    assert run.output("call")["body"] == {"tier": "production", "echo": "[hidden] [hidden]"}
    assert http_server.requests[0].headers["X-Magic"] == "by-its-mark"


def test_a_header_cannot_be_both_plain_and_secret(world):
    settings = {"baseUrl": "https://a.example", "headers": {"X-A": 1}, "secretHeaders": {"x-a": 2}}
    response = world.api.put("connections/crm", {"kind": "http", "settings": settings})
    assert (response.status_code, "in both" in response.text) == (400, True)


@pytest.mark.parametrize(
    "underscore",
    ["-5F", "%255F", "%25255f", "-255F", "=5F", "*5F", "*", "\\_", "&#95;", "\\u005f", "_Ab=\r\n"],
)
def test_a_link_that_a_gateway_rewrote_is_not_stored(world, underscore):
    secret = new_token().removeprefix("ezlink_")
    quote = f"https://gateway.example/?u=https-3A__ez_r_ezlink{underscore}{secret}&d=1"
    run = world.start(flow([setting("keep", text="{{ input }}")]), quote)
    stored = json.dumps([run.job.start, run.output("keep")])
    assert "[hidden]" in stored
    assert secret[:12] not in stored


@pytest.mark.parametrize(
    "text",
    [
        "https://example.com:8443/a@b?page=2&token_type=x&key=7",
        "https://www.ezlink.com.sg/abcdefghijklmnopqrstuvwxyz",
        "Basic understanding. The bearer acknowledges.",
        "Basic health-insurance, Basic subscription/month",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert hide_credentials({"note": text, "pass": True}) == {"note": text, "pass": True}


def test_credentials_are_hidden_by_their_name_or_form(world, shown):
    given = {
        "secret_key": "leak1",
        "deep": [{"passphrase": "leak2"}],
        "database": "postgres://app:le@k3@db.example/shop",
        "cache": "redis://:leak4@cache.example",
        "next": "https://a.example/?to=/b?secret_key=leak5&user[password]=leak6&page=2",
        "said": 'It said: {"client_secret":"leak7","ok":"plain"}',
        "header": "Bearer leak8leak8leak8",
        "login": "Basic leak9leak9leak==",
    }
    run = world.start(flow([setting("keep", copy="{{ input }}")]), given)
    everything = shown(run.job, but_api_outputs=True)
    trial = world.start(run.job.workflow, given, mode="test")
    everything += Api(world.workspace, "test").get(f"jobs/{trial.id}").text
    assert "leak" not in everything
    assert "k3@" not in everything
    assert all(kept in everything for kept in ("app:[hidden]@db.example", "page=2", "plain"))
    assert run.output("keep")["copy"] == given


def test_a_program_reads_a_live_jobs_outputs_as_they_are(world):
    given = {
        "token": "USDC",
        "authorization": {"id": "auth_7", "amount": 1200},
        "receipt": "https://pay.example/receipt?id=7&sig=abc",
    }
    run = world.start(flow([setting("keep", copy="{{ input }}")]), given)
    [step] = world.api.get(f"jobs/{run.id}").json()["steps"]
    assert (step["output"], world.api.all(f"jobs/{run.id}/steps")) == ({"copy": given}, [step])


def test_pruning_a_job_does_not_uncover_its_secrets_in_its_clean_up(world):
    nap = {"id": "nap", "type": "DELAY", "duration": "P30D"}
    world.save(flow([setting("note", got="{{ input.context.code }}"), nap]) | {"slug": "undo"})
    keep = setting("keep", code="{{ input }}") | {"secret": "code"}
    run = world.start(flow([keep, nap], onAbort="undo"), CODE)
    world.api.post(f"jobs/{run.id}/cancel")
    world.skip(days=91)
    clean_up = run.job.clean_up.run
    call_command("prune")
    assert "Zq9" not in Api(world.workspace).get(f"jobs/{clean_up.id}").text
    world.skip(days=30)
    call_command("prune")
    assert not Job.objects.exists()


def test_a_secret_output_is_hidden_wherever_it_goes(world, http_server, shown):
    body = {"grants": [{"code": CODE, "pin": 907, "vip": True, "name": "visible"}]}
    http_server.script(reply(200, body, {"X-Grant": "Zq9-header"}), reply(200), reply(400, CODE))
    paths = ["body.grants.code", "body.grants.0.pin", "body.grants.vip", "headers.X-Grant"]
    issue = {"id": "issue", "type": "HTTP", "url": http_server.url, "secret": paths}
    grant = "steps.each.results[0].issue.body.grants[0]"
    use = {"type": "HTTP", "url": f"{http_server.url}/?c={{{{ context.kept }}}}"}
    nodes = [
        loop("each", [1], [issue]),
        setting("keep", kept=f"{{{{ {grant}.code }}}}", text=f"PIN {{{{ {grant}.pin }}}}"),
        use | {"id": "use"},
        {"id": "ask", "type": "WAIT_FOR_CALLBACK", "timeout": "P1D", "onTimeout": "fail"}
        | {"recipients": "ann@example.com", "message": "Is {{ context.kept }} yours?"},
        {"id": "nap", "type": "DELAY", "duration": "PT1H"},
        use | {"id": "refused"},
    ]
    world.save({"slug": "undo", "nodes": [setting("note", got="{{ input.context.kept }}")]})
    edges = "each>keep keep>use use>ask use>nap nap>refused"
    run = world.start(flow(nodes, edges, onAbort="undo"))
    while_waiting = shown(run.job)
    world.skip(hours=2)

    assert CODE in run.error["message"]
    assert http_server.requests[1].path.endswith("Zq9")
    for everything in (while_waiting, shown(run.job)):
        assert "Zq9" not in everything
        assert all(kept in everything for kept in ("visible", "Is [hidden] yours", "PIN [hidden]"))
        assert '"vip": true' not in everything.replace('":true', '": true')
    assert "Zq9" not in shown(run.job.clean_up.run)


def test_an_error_that_quotes_the_start_of_a_secret_hides_it(world, shown):
    keep = setting("keep", code="{{ input }}") | {"secret": "code"}
    nap = {"id": "nap", "type": "DELAY", "duration": "{{ context.code }}"}
    run = world.start(flow([keep, nap], "keep>nap"), CODE)
    assert "Zq9" in run.error["message"]
    assert "Zq9" not in shown(run.job)


def test_a_test_key_reads_no_credential_in_a_stored_definition(world):
    call = {"id": "call", "type": "HTTP", "url": "https://a.example/?api_key=leak1"}
    call |= {"json": {"password": "leak2", "token": "{{ input.t }}"}, "secret": ["body"]}
    workflow = world.save(flow([call]))
    # As 0.1.0 could store it.
    stored = flow([call | {"headers": {"Authorization": "Bearer leak3"}}])
    WorkflowVersion.objects.filter(workflow=workflow).update(document=json.dumps(stored))

    answer = Api(world.workspace, "test").get("workflows/flow")

    assert "leak" not in answer.text
    [node] = answer.json()["definition"]["nodes"]
    assert (node["json"]["token"], node["secret"]) == ("{{ input.t }}", ["body"])
    assert world.api.get("workflows/flow").json()["definition"] == stored
