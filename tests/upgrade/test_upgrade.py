"""Each version's stored database is migrated to this one, and its waiting Jobs are resumed."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest
from django.apps import apps
from django.core.management import call_command
from django.db import connection

from ezflow.operations.sqlite_import import copy_database
from ezflow.testing.chats import SlackMessage
from ezflow.testing.clock import stopped_clock
from ezflow.testing.flows import running_flows
from ezflow.testing.standalone import fresh_database
from tests.support.templates import copy_data_directory
from tests.upgrade import since_0_2
from tests.upgrade.write import DATABASES, ROOT, is_unreleased
from waits.models import Recipient
from workflows.models.pauses import RESTORED, why_all_paused
from workflows.workspaces.connections import get_connection
from workflows.workspaces.keys import authenticate

VERSIONS = sorted(path.stem for path in DATABASES.glob("*.sql"))
RESULTS = {
    "quorum": ["ann@example.com", "bob@example.com"],
    "callback": True,
    "slack": "U0000000007",
    "event": ["late", "early"],
    "delay": ["Zoë", "2027-01-05T09:00:00.000Z"],
    "timer": "wake",
    "decision": "confirm",
    "race": "2027-01-04T21:00:00.000Z",
    "loop": [1, 2, 3],
}


def advice(version):
    if is_unreleased(version):
        return (
            f"{version} is unreleased. If you changed a model or how data is stored, rewrite its "
            "database with `make upgrade-fixture`."
        )
    return (
        f"People run {version}. Add a migration, or go on reading the old form: its migrations "
        "and its database in tests/upgrade/databases must stay as they are."
    )


def migrated(version, keys, directory):
    """The stored database in a data directory, after `ezflow migrate`."""
    file = directory / "ezflow.sqlite3"
    with closing(sqlite3.connect(file)) as database:
        database.executescript((DATABASES / f"{version}.sql").read_text())
    (directory / "keys.json").write_text(json.dumps(keys))
    env = {"PATH": os.environ["PATH"], "EZFLOW_DATA_DIR": str(directory)}
    subprocess.run([sys.executable, "-m", "ezflow", "migrate"], cwd=ROOT, env=env, check=True)
    return file


def differences_from_the_models(database):
    schema = " ".join(sql or "" for (sql,) in database.execute("SELECT sql FROM sqlite_master"))
    for options in (model._meta for model in apps.get_models(include_auto_created=True)):
        table = options.db_table
        stored = {column[1] for column in database.execute(f'PRAGMA table_info("{table}")')}
        wanted = {field.column for field in options.concrete_model._meta.local_concrete_fields}
        yield from (f"{table}.{column}" for column in sorted(stored ^ wanted))
        named = (*options.indexes, *options.constraints)
        yield from (each.name for each in named if f'"{each.name}"' not in schema)


@pytest.fixture(params=VERSIONS)
def outside(request, transactional_db, settings, tmp_path, made_once):
    """Makes the migrated database the test's own. Gives the keys and links that go with it."""
    version = request.param
    print(advice(version))  # pytest shows this if the test fails.
    outside = json.loads((DATABASES / f"{version}.json").read_text())
    settings.EZFLOW_ENCRYPTION_KEYS = [outside["keys"]["EZFLOW_ENCRYPTION_KEYS"]]
    upgraded = made_once(f"upgraded-{version}", partial(migrated, version, outside["keys"]))
    file = copy_data_directory(upgraded, tmp_path / "upgraded").database
    with closing(sqlite3.connect(file)) as database:
        if differences := ", ".join(differences_from_the_models(database)):
            message = f"Once migrated, it differs from the models in {differences}."
            pytest.fail(f"{message} {advice(version)}", pytrace=False)
        if connection.vendor == "postgresql":
            copy_database(file, lambda *progress: None)
            yield outside
        else:
            connection.ensure_connection()
            with fresh_database():
                database.backup(connection.connection)
                assert why_all_paused() == RESTORED
                with stopped_clock():
                    call_command("resume", "--all")
                assert why_all_paused() is None
                yield outside


def move_to_a_new_version(flows):
    """Moves each Job to a version in which its wait has another id, and its end says more."""
    for slug in RESULTS:
        text = json.dumps(flows.jobs(slug)[0].job.definition.document)
        new = json.loads(re.sub(r"\bwait\b", "pause", text))
        next(node for node in new["nodes"] if node["id"] == "end")["values"]["moved"] = True
        if slug == "loop":
            new["edges"][0]["label"] = "done"  # Saving now asks for this.
        flows.load(new)
        assert flows.upgrade(slug, rename={"wait": "pause"}) == {}


@pytest.mark.parametrize("moved", [{}, {"moved": True}], ids=["in place", "moved"])
def test_every_waiting_job_resumes_after_an_upgrade(outside, client, moved):
    def post(who, **body):
        return client.post(outside["links"][who], body, "application/json").status_code

    with running_flows([]) as flows:
        if moved:
            move_to_a_new_version(flows)
        flows.skip(hours=5)
        assert {job.status for job in flows.jobs()} == {"WAITING"}
        # The reminder was owed when the database was written.
        mails = [len(flows.mails(to=f"{who}@example.com")) for who in ("ann", "bob")]
        assert mails == [1, 2]
        listed = Recipient.objects.filter(wait__already_executed=False).order_by("id")
        copies = list(listed.values_list("open_until", "workflow_id"))
        assert copies == list(listed.values_list("wait__closes_at", "wait__workflow_id"))
        assert [each.workflow for each in flows.pending("bob@example.com")] == ["quorum"]

        assert [post("ann"), post("bob"), post("cy")] == [404, 200, 404]
        assert [post("partner", signed=True), post("dee")] == [200, 200]
        slack = get_connection(flows.workspace.id, "live", "slack")
        question = SlackMessage(**outside["slack"], _slack=flows._slack, _connection=slack)
        flows._slack.messages.append(question)
        question.approve(by="U0000000007")
        flows.emit("paid", correlation_id="order-7", payload="late")
        flows.emit(session="timer", action="wake")
        flows.emit("counted", correlation_id="b", payload=2)
        flows.emit("counted", correlation_id="c", payload=3)
        flows.skip(days=1)

        assert post("eve") == 404
        assert question.buttons == []
        key = {"Authorization": f"Bearer {outside['apiKey']}"}
        assert authenticate(outside["apiKey"]).scopes == {"admin", "ask", "run"}
        for slug, id in outside["jobs"].items():
            assert client.get(f"/api/v1/jobs/{id}", headers=key).json()["status"] == "COMPLETED"
            (job,) = flows.jobs(slug)
            assert job.output("end") == {"got": RESULTS[slug]} | moved


@pytest.mark.parametrize("outside", [each for each in VERSIONS if each != "0.1.0"], indirect=True)
def test_the_waits_and_data_that_came_with_0_2_outlive_an_upgrade(outside):
    with running_flows([]) as flows:
        since_0_2.resume(flows, outside["since0.2"])
