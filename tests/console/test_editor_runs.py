"""Test runs that start in the editor."""

import html
import re

import pytest
from django.core.management import call_command

from tests.console.conftest import Console, words
from tests.support.api import refusal
from tests.support.world import Run
from workflows.models import Job, Workflow, WorkflowVersion
from workflows.workspaces.connections import save_connection

SAVED = """\
slug: flow
inputs: [{name: amount, type: money, required: true}]
nodes: [{id: note, type: SET, values: {by: saved, amount: "{{ input.amount }}"}}]
"""
EDITED = SAVED.replace("by: saved", "by: draft") + (
    'startForm: true\ntriggers: [{id: night, cron: "0 0 * * *", input: {amount: 1}}]\n'
)
FILLED_IN = {"announced": "", "input.amount": "12.50"}


@pytest.fixture
def owner(world):
    return Console(world.workspace, "owner")


def run_of(world, answer):
    world.work()
    return Run(answer.context["job"])


def test_unsaved_text_runs_in_test_mode_and_changes_nothing_for_live_jobs(world, owner):
    workflow = world.save(SAVED)
    before = Workflow.objects.values().get(), world.api.all("workflows")

    form = owner.post("editor-test", slug="flow", source=EDITED)
    assert 'name="input.amount"' in form.text
    assert not Job.objects.exists()
    answer = owner.post("editor-test", slug="flow", source=EDITED, **FILLED_IN)

    run = run_of(world, answer)
    assert (run.job.mode, run.output("note")) == ("test", {"by": "draft", "amount": "12.50"})
    progress = owner.get("editor-run", run.id)
    assert "Test run of unsaved text Completed" in words(progress)
    assert progress.context["graph"]["nodes"][0]["state"] == "completed"
    assert "unsaved text" in owner.read("job", run.id)

    world.skip(days=2)
    assert Job.objects.count() == 1
    assert (Workflow.objects.values().get(slug="flow"), world.api.all("workflows")) == before
    assert workflow.versions.count() == 1
    live = world.start(workflow, {"amount": 1})
    assert live.output("note")["by"] == "saved"
    assert owner.get("editor-run", live.id).status_code == 404
    started = world.api.post(f"workflows/{run.job.workflow.slug}/jobs", {"input": {"amount": 1}})
    assert refusal(started)[0] == 404


def test_a_workflow_that_was_never_saved_runs_and_each_run_keeps_its_text(world, owner):
    answers = [
        owner.post("editor-test", source=text, **FILLED_IN) for text in (SAVED, EDITED, EDITED)
    ]
    runs = [run_of(world, answer) for answer in answers]
    assert [run.output("note")["by"] for run in runs] == ["saved", "draft", "draft"]
    assert runs[1].job.version_id == runs[2].job.version_id
    assert world.api.all("workflows") == []


def test_an_unsaved_text_is_pruned_once_no_job_is_on_it(world, owner):
    saved = world.save(SAVED).latest_id
    waits = "slug: flow\nnodes: [{id: pause, type: DELAY, duration: P1000D}]"
    run_of(world, owner.post("editor-test", source=EDITED, **FILLED_IN))
    waiting = run_of(world, owner.post("editor-test", source=waits, announced=""))

    world.skip(days=91, work=False)
    call_command("prune")
    call_command("prune")  # The first deleted the finished Job.

    kept = WorkflowVersion.objects.values_list("id", flat=True)
    assert set(kept) == {saved, waiting.job.version_id}


def test_text_that_differs_only_in_comments_runs_as_the_saved_version(world, owner):
    workflow = world.save(SAVED)
    answer = owner.post("editor-test", slug="flow", source=f"# New\n{SAVED}", **FILLED_IN)
    assert run_of(world, answer).job.version_id == workflow.latest_id
    assert "Test run of version 1" in words(answer)


def test_an_operator_runs_only_the_saved_version_that_was_announced(world, operator):
    world.save(SAVED)
    assert "runs version 1" in words(operator.post("editor-test", slug="flow", source=EDITED))
    assert operator.post("editor-test", source=EDITED, **FILLED_IN).status_code == 404
    fields = FILLED_IN | {"slug": "flow", "source": EDITED, "announced": "version 1"}

    assert run_of(world, operator.post("editor-test", **fields)).output("note")["by"] == "saved"

    world.save(EDITED)
    assert operator.post("editor-test", **fields).status_code == 409


def test_faults_in_the_text_or_the_form_start_nothing(world, owner):
    broken = owner.post("editor-test", source=SAVED.replace("SET", "SAT"), **FILLED_IN)
    assert "Fix the faults" in words(broken)
    mistyped = owner.post("editor-test", source=SAVED, **FILLED_IN | {"input.amount": "lots"})
    assert "Correct the marked fields" in words(mistyped)
    assert 'value="lots"' in mistyped.text
    assert not Workflow.objects.exists()


def test_the_form_warns_of_a_connection_that_only_live_mode_has(world, owner):
    save_connection(world.workspace, "live", "crm", "http", {"baseUrl": "https://crm.example"})
    text = "slug: a\nnodes: [{id: call, type: HTTP, connection: crm, url: /}]"
    assert 'no connection "crm" in test mode' in words(owner.post("editor-test", source=text))


def test_a_draft_holds_no_credential_makes_no_live_call_and_its_links_open(world, owner, operator):
    text = """
slug: flow
nodes:
  - {id: paid, type: WAIT_FOR_EVENT, event: paid, correlationId: "7", timeout: P1D,
     onTimeout: continue}
  - {id: call, type: HTTP, url: "https://example.com/", headers: {Authorization: Bearer s3cr3t-9}}
edges: [{from: paid, to: call}]
"""
    assert "Fix the faults" in words(owner.post("editor-test", source=text, announced=""))
    text = text.replace("Authorization: Bearer s3cr3t-9", "Accept: text/plain")
    run = run_of(world, owner.post("editor-test", source=text, announced=""))

    def open_each_link():
        page = operator.get("job", run.id).text
        links = set(re.findall(r'<a [^>]*href="(/admin/ezflow/[^"]*)"', page))
        opened = [operator.client.get(html.unescape(link), follow=True) for link in links]
        assert {each.status_code for each in opened} == {200}

    open_each_link()
    operator.post("job-event", run.id, event="paid", correlation_id="7")
    world.work()
    assert (run.status, run.job.error_code) == ("FAILED", "connection_required")
    open_each_link()
