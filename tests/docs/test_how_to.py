"""Each guide is followed as printed, and has the result that it promises."""

import json
import re
import runpy
import subprocess
import sys
from io import StringIO
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import requests
from django.core.management import call_command
from django.test import Client

from ezflow.conf import environment
from ezflow.conf.datadir import new_keys
from tests.docs.pages import ROOT, section
from tests.docs.reader import Reader
from tests.support.installations import clean_environment
from tests.support.mail import links_for, mails
from tests.webhooks import vendors
from workflows.queue.work_queue import run_due_work


@pytest.fixture(autouse=True)
def in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def approve(address):
    assert links_for(address)[0].press(decision="approve").status_code < 400


def test_tutorial(world):
    # The demo's database is the test's, so nothing needs activating or finding.
    idle = dict.fromkeys((".", "mkdir", "cd"), lambda *arguments: "")
    reader = Reader("tutorial.md", world.work, **idle)
    reader.variables["PWD"] = "."

    assert "WAITING" in reader.follow("Write a workflow")
    approve("ops@example.com")
    world.work()
    assert "COMPLETED" in reader.run("ezflow jobs --workflow expense")


def test_ask_from_an_agent(world, capsys, monkeypatch):
    def request(method, url, headers, timeout, json=None):
        if method == "GET":
            world.work()
            approve("ops@example.com")
            world.work()
        send = getattr(Client(headers=headers), method.lower())
        path = urlsplit(url)._replace(scheme="", netloc="").geturl()
        answer = send(path, json, content_type="application/json") if json else send(path)
        assert answer.status_code < 300, answer.text
        return SimpleNamespace(headers=answer.headers, json=answer.json, ok=True)

    def python(script):
        capsys.readouterr()
        monkeypatch.setenv("KEY", reader.variables["KEY"])
        monkeypatch.setattr(requests, "request", request)
        runpy.run_path(script)
        return "".join(re.findall(r"^[A-Z].*\n", capsys.readouterr().out, re.MULTILINE))

    reader = Reader("how-to/ask-from-an-agent.md", python=python)
    reader.follow("Ask, and wait for the answer")

    assert reader.follow("See that it works") == "Approved by ops@example.com\n"


def test_stripe_webhook(world):
    def send(id, type, **fields):
        event = {"id": id, "type": type, "data": {"object": {"amount_received": 2000, **fields}}}
        return vendors.stripe(event).post(reader.variables["WEBHOOK_URL"]).json()

    def stripe(command, *arguments):
        if command == "trigger":
            key, value = arguments[-1].removeprefix("payment_intent:metadata.").split("=")
            assert send("evt_1", "charge.succeeded", metadata={key: value})["ignored"] == 1
            assert send("evt_2", arguments[0], metadata={})["ignored"] == 1
            assert send("evt_3", arguments[0], metadata={key: value})["accepted"] == 1
        return vendors.SECRET

    reader = Reader("how-to/stripe-webhook.md", world.work, stripe=stripe)
    job = reader.follow("Wait for the payment").split()[-1]
    saved = reader.follow("Turn Stripe's webhook into that event")
    reader.variables["WEBHOOK_URL"] = json.loads(saved)["webhookUrl"]

    assert "COMPLETED" in reader.follow("See that it works")
    assert re.search(r'ship +completed +\{"cents": ?2000\}', reader.run(f"ezflow jobs {job}"))


def test_run_monthly(world):
    reader = Reader("how-to/run-monthly.md", world.work)
    reader.follow("Add a cron trigger")

    assert "2027-01-31 17:00, Sun 2027-02-28 17:00" in reader.follow("See that it works")
    world.skip(days=28)
    assert "books for 2027-01 complete" in mails("finance@example.com")[0].text


def test_fix_waiting_jobs(world):
    reader = Reader("how-to/fix-waiting-jobs.md", world.work)
    job = reader.follow("Start a Job with a bug").split()[-1]
    Path("payout.yaml").write_text(Path("payout.yaml").read_text().replace("USD", "EUR"))

    reader.follow("Upgrade the waiting Jobs")
    approve("ops@example.com")
    world.work()

    assert re.search(r"(?s)version 2.*COMPLETED.*pay .*EUR", reader.run(f"ezflow jobs {job}"))


def test_send_email(db, smtp_server, settings):
    def ezflow(command, *arguments):
        if command != "serve":
            return manage(command, *arguments)
        settings.EZFLOW_EMAIL_URL = environment.parse(reader.variables)["EMAIL_URL"]
        settings.EZFLOW_MAIL_FROM = reader.variables["EZFLOW_MAIL_FROM"]
        settings.EZFLOW_MAILBOX, settings.EZFLOW_ALLOWED_NETWORKS = False, ["127.0.0.1"]
        return ""

    reader = Reader("how-to/send-email.md", run_due_work)
    manage, reader.programs["ezflow"] = reader.programs["ezflow"], ezflow
    reader.own_values = {
        "smtp+tls://USER:PASSWORD@smtp.example.com:587": smtp_server.url,
        '"smtp.example.com", "port": 587': f'"127.0.0.1", "port": {smtp_server.port}',
        '"username": "USER", "password": "PASSWORD"': '"security": "none"',
    }
    reader.follow("Send approval requests")
    reader.follow("Send mail from a workflow")

    question, welcome = smtp_server.messages
    assert question.recipients == welcome.recipients == ["you@example.com"]
    assert "Did this arrive?" in question.text
    assert (question.sender, welcome.message["Subject"]) == ("approvals@example.com", "Welcome")


def test_deploy_gives_all_settings_and_starts_all_processes():
    page = ROOT / "docs/how-to/deploy.md"
    [configure] = section(page, "Install and configure")
    call_command("keygen", stdout=(keys := StringIO()))
    variables = dict(re.findall(r"^(\w+)=(.+)", keys.getvalue() + configure.code, re.MULTILINE))

    assert environment.parse(variables, required=["REDIS_URL"])["DATABASE_URL"]
    [start] = section(page, "Start the four processes")
    in_procfile = re.findall(r"^(\w+):", (ROOT / "Procfile").read_text(), re.MULTILINE)
    assert {"release", *re.findall(r"ezflow@(\w+)", start.code)} == set(in_procfile)


@pytest.mark.processes
def test_approve_a_model():
    call_command("startproject", "mysite", ".")
    call_command("startapp", "expenses")
    Path("ezflow.key").write_text(f"{new_keys()['EZFLOW_ENCRYPTION_KEYS']}\n")
    done_above = dict.fromkeys(("pip", "django-admin", "python", "ezflow", "sed"), lambda *_: "")
    reader = Reader("how-to/approve-a-model.md", **done_above)
    reader.own_values = {"redis://127.0.0.1:6379": "memory://"}
    reader.follow("Create the project")
    reader.follow("Add the model and its workflow")

    done = subprocess.run(
        [sys.executable, "-m", "tests.docs.new_django_project"],
        env=clean_environment(DJANGO_SETTINGS_MODULE="mysite.settings"),
        capture_output=True,
        text=True,
    )

    assert done.stdout.endswith("The expense is approved.\n"), done.stdout + done.stderr
