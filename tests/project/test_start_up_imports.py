"""A process keeps all that it imports, so what few need is imported where it is used."""

import json
import subprocess
import sys

from tests.support.installations import clean_environment

# Only for a channel, a kind of login or a kind of data that an installation may never use.
ON_FIRST_USE = {
    *("authlib", "boto3", "botocore", "dkim", "dns", "email_validator", "joserfc"),
    *("jsonschema_rs", "phonenumbers", "slack_sdk", "websockets"),
}
FOR_PAGES = {"ezflow.console", "ezflow.urls", "prometheus_client", "rest_framework.serializers"}

# Loads as the first process does, and then as the second.
SCRIPT = """
import json, sys
import ezflow.server.celery
from celery import current_app
from django.dispatch import Signal
from ezflow.server import procfile

def registered():
    sizes = {"tasks": len(current_app.tasks)}
    for name, module in list(sys.modules.items()):
        ours = name.partition(".")[0] in ("ezflow", "approvals", "waits", "workflows")
        for key, value in vars(module).items() if ours or name.endswith(".signals") else ():
            if issubclass(type(value), Signal) and key != "setting_changed":
                sizes[f"{name}.{key}"] = len(value.receivers)
            elif ours and issubclass(type(value), dict | list | set) and key[:2] != "__":
                sizes[f"{name}.{key}"] = len(value)
    return sizes

for process in sys.argv[1:]:
    procfile.load(process)
    print(json.dumps([list(sys.modules), registered()]))
"""


def load(directory, *processes):
    command = [sys.executable, "-c", SCRIPT, *processes]
    output = subprocess.check_output(command, cwd=directory, env=clean_environment(), text=True)
    return [json.loads(line) for line in output.splitlines()]


def test_a_worker_loads_no_page_and_lacks_nothing_that_pages_register(tmp_path):
    (worker, in_worker), (web, in_web) = load(tmp_path, "worker", "web")

    assert {*web} & (ON_FIRST_USE | FOR_PAGES) == FOR_PAGES
    assert not {*worker} & FOR_PAGES
    # A kind, queue or hook that only a view's import registered would be missing in a worker.
    assert in_worker == {name: in_web[name] for name in in_worker}


def test_beat_loads_no_app(tmp_path):
    [(beat, _)] = load(tmp_path, "beat")

    assert not {*beat} & {"workflows.models", "django.contrib.admin", "rest_framework"}
