import io
import json
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from workflows.engine.turns import take_turns
from workflows.models import Job, Workflow

GREET = """\
slug: greet
name: Greet
nodes:
  - {id: hello, type: SET, values: {text: "Hello {{ input.name }}"}}
"""
BROKEN = GREET.replace("values", "valus")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("greet.yaml").write_text(GREET)
    Path("broken.yaml").write_text(BROKEN)


@pytest.fixture
def workspace(ezflow):
    ezflow("workspace", "create", "default")


@pytest.fixture
def greet(ezflow, workspace):
    ezflow("apply", "greet.yaml")


def test_validate_names_file_node_field_and_cause_for_every_file():
    Path("huge.yaml").write_bytes(b"#" * 2**21)
    output = io.StringIO()

    with pytest.raises(CommandError, match="3 of 4"):
        call_command(
            "validate", "gone.yaml", "broken.yaml", "huge.yaml", "greet.yaml", stdout=output
        )

    gone, *broken, huge, good = output.getvalue().splitlines()
    assert gone == "gone.yaml: No such file or directory."
    assert all(part in broken[0] for part in ("broken.yaml", "line 4", "hello", "valus", "values"))
    assert "limit of 1,048,576 bytes" in huge
    assert good == "greet.yaml: ok"


def test_schema_describes_the_registered_nodes(ezflow):
    assert '"SET"' in json.dumps(json.loads(ezflow("schema"))["$defs"])


@pytest.mark.usefixtures("workspace")
def test_apply_makes_a_version_only_for_a_change(ezflow):
    assert ezflow("apply", "greet.yaml") == "greet is at version 1.\n"
    assert ezflow("apply", "greet.yaml") == "greet is at version 1.\n"
    Path("greet.yaml").write_text(GREET.replace("Hello", "Hi"))

    assert ezflow("apply", "greet.yaml", "--json") == [
        {"slug": "greet", "version": 2, "warnings": []}
    ]


@pytest.mark.usefixtures("workspace")
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["broken.yaml"], "broken.yaml: line 4"),
        (["twin.yaml"], "both have the slug 'greet'"),
        (["--test"], "would change live Jobs"),
        (["--workspace", "nope"], "no workspace 'nope'"),
    ],
)
def test_a_refused_apply_saves_nothing(ezflow, arguments, cause):
    Path("twin.yaml").write_text(GREET.replace("Hello", "Hi"))

    with pytest.raises(CommandError, match=cause):
        ezflow("apply", "greet.yaml", *arguments)

    assert not Workflow.objects.exists()


@pytest.mark.usefixtures("greet")
def test_a_job_is_started_and_then_shown_with_its_steps(ezflow):
    Path("input.json").write_text('{"name": "Zoë"}\r\n', encoding="utf-8-sig")
    job = ezflow("run", "greet", "--input", "@input.json", "--session", "s1", "--json")
    take_turns()

    shown = ezflow("jobs", job["id"], "--json")

    assert (job["status"], shown["status"], shown["session"]) == ("QUEUED", "COMPLETED", "s1")
    assert shown["steps"][0]["output"] == {"text": "Hello Zoë"}
    assert 'hello  completed  {"text":"Hello Zoë"}' in ezflow("jobs", job["id"])


@pytest.mark.usefixtures("greet")
def test_the_list_is_newest_first_filtered_and_of_one_mode(ezflow):
    good = ezflow("run", "greet", "--input", '{"name": "Ann"}', "--json")["id"]
    failed = ezflow("run", "greet", "--json")["id"]
    trial = ezflow("run", "greet", "--test", "--json")["id"]
    take_turns()

    def listed(*options):
        return [job["id"] for job in ezflow("jobs", *options, "--json")]

    assert listed() == [failed, good]
    assert listed("--limit", 1) == [failed]
    assert listed("--status", "completed", "--workflow", "greet") == [good]
    assert listed("--test") == [trial]
    assert ezflow("jobs").splitlines()[1].endswith("template_error")
    assert "template_error: " in ezflow("jobs", failed)
    with pytest.raises(CommandError, match="There is no Job"):
        ezflow("jobs", trial)


@pytest.mark.usefixtures("greet")
def test_run_data_cannot_steer_the_terminal(ezflow):
    job = ezflow("run", "greet", "--input", r'{"name": "\u009b2J\u202e"}', "--json")
    take_turns()

    assert r"Hello \x9b2J\u202e" in ezflow("jobs", job["id"])


@pytest.mark.usefixtures("greet")
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["greet", "--input", "{name: Ann}"], "--input is not valid JSON: .* column 2"),
        (["greet", "--input", "@gone.json"], "gone.json: No such file"),
        (["greet", "--context", "[]"], "context must be an object"),
        (["nope"], "no workflow 'nope'"),
    ],
)
def test_a_refused_run_starts_nothing(ezflow, arguments, cause):
    with pytest.raises(CommandError, match=cause):
        ezflow("run", *arguments)

    assert not Job.objects.exists()


def test_a_wait_in_a_loop_is_shown_with_its_item(world, ezflow):
    nap = {"id": "nap", "type": "DELAY", "duration": "P1D"}
    loop = {"id": "each", "type": "FOR_EACH", "items": [1], "nodes": [nap]}
    run = world.start({"slug": "naps", "nodes": [loop]})

    assert ezflow("jobs", run.id).splitlines()[-1].startswith("nap[0] ")
