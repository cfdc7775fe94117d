"""Each example, started in the demo by the command in its own comment."""

import json
import re
import shlex
from pathlib import Path

import pytest
from django.core.management import call_command
from django.test import Client

from ezflow.management.commands import demo
from tests.support.api import Api
from tests.support.mail import BROWSER
from workflows.models import Job

# Other examples start these.
HELPERS = {"get-approval", "temporary-access-clean-up"}


def commands_in(example):
    comments = re.findall(r"^#(.*)", Path(example).read_text(), re.MULTILINE)
    lines = "\n".join(comments).replace("\\\n", "").splitlines()
    return [shlex.split(line) for line in lines if re.match(" +(ezflow run|curl) ", line)]


def send(api, url, *options):
    """Do as curl would."""
    pairs = list(zip(options[::2], options[1::2], strict=True))
    headers = dict(value.split(": ") for name, value in pairs if name == "-H")
    del headers["Authorization"]
    path = re.sub(r"^(\$API|.*/api/v1)/", "", url)
    response = api.post(path, json.loads(dict(pairs)["--json"]), headers=headers)
    assert response.status_code < 300, response.text


@pytest.mark.parametrize("mode", ["live", "test"])
def test_it_runs_and_asks_only_people_who_can_log_in(world, slack, settings, tmp_path, mode):
    settings.EZFLOW_DATA_DIR = tmp_path
    password = re.search(r"Password +(\S+)", demo.Command().prepare())[1]
    api = Api(world.workspace, mode)
    # The comment of production-access.yaml asks for this.
    slack.connect(api)
    for name in ("dev", "lead", "head"):
        slack.add_user(name)
    for example in demo.examples():
        for program, *arguments in commands_in(example):
            if program == "curl":
                send(api, *arguments)
            else:
                # Ten grants show as much as 200.
                arguments = [each.replace('"count": 200', '"count": 10') for each in arguments]
                call_command(*arguments, *(["--test"] if mode == "test" else []))
            world.work()
    jobs = Job.objects.filter(mode=mode)
    slugs = {example.stem for example in demo.examples()}
    assert set(jobs.values_list("workflow__slug", flat=True)) | HELPERS == slugs

    by_mail = [wait for wait in api.all("waits?status=open") if wait["kind"] == "approval"]
    asked = {each["address"] for wait in by_mail for each in wait["recipients"]}
    assert demo.LOGIN in asked
    for address in sorted(asked):
        browser = Client(headers=BROWSER)
        assert browser.login(username=address, password=password), address
        waits = re.findall(r'name="wait" value="([^"]+)"', browser.get("/inbox/").text)
        decided = browser.post("/inbox/confirm/", {"wait": waits, "decision": "approve"})
        assert "You approved" in decided.text
    world.skip(minutes=5)
    assert [job["error"] for job in api.all("jobs?status=FAILED")] == []
    assert not {wait["id"] for wait in by_mail} & {w["id"] for w in api.all("waits?status=open")}
