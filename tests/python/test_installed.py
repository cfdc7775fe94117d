"""The built wheel, in projects that are not ours."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import requests
from celery import Celery

from ezflow.conf.datadir import new_keys
from tests.support.http import HttpServer, reply
from tests.support.processes import Process, free_port, wait_until

pytestmark = pytest.mark.processes

ROOT = Path(__file__).parents[2]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    return done.returncode, done.stdout + done.stderr


def succeeds(*arguments, **options):
    status, output = python(*arguments, **options)
    assert status == 0, output
    return output


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    succeeds("-m", "hatchling", "build", "-t", "wheel", "-d", site, cwd=ROOT)
    [wheel] = site.glob("*.whl")
    succeeds("-m", "pip", "install", "--no-index", "--no-deps", "--no-compile", "-t", site, wheel)
    return {"PATH": os.environ["PATH"], "PYTHONPATH": str(site)}


@pytest.fixture
def postmark():
    """The shop's own account, which it uses through anymail."""
    with HttpServer() as server:
        yield server


@pytest.fixture
def shop(environment, tmp_path, smtp_server, postmark):
    settings = {
        "SHOP_URL": f"http://127.0.0.1:{free_port()}",
        "SHOP_EMAIL_URL": smtp_server.url,
        "SHOP_POSTMARK_URL": postmark.url,
        "SHOP_KEYS": new_keys()["EZFLOW_ENCRYPTION_KEYS"],
    }
    directory = shutil.copytree(ROOT / "tests/host_project", tmp_path / "shop")
    return {"cwd": directory, "env": environment | settings}


def test_a_django_project_tests_its_workflow_with_the_kit(shop, smtp_server, postmark):
    accepted = {"ErrorCode": 0, "Message": "OK", "MessageID": "1", "To": "kim@example.com"}
    postmark.script(reply(200, accepted))

    assert "7 passed" in succeeds("-m", "pytest", **shop)

    [own] = postmark.requests
    assert own.headers["X-Postmark-Server-Token"] == "the-shops-token"
    assert [own.json[key] for key in ("Subject", "Tag", "MessageStream")] == [
        "Sale",
        "shop",
        "offers",
    ]
    assert smtp_server.attempts == []
    assert not (shop["cwd"] / "shop.sqlite3").exists()


@pytest.mark.slow
def test_a_django_project_runs_on_its_own_workers_which_outlive_redis(
    shop, smtp_server, redis_server
):
    shop["env"]["SHOP_BROKER_URL"], url = redis_server.url, shop["env"]["SHOP_URL"]
    for command in (
        "migrate --run-syncdb",
        "workspace create default --member ops@shop.example",
        "apply store/order.yaml",
    ):
        assert "ezflow.W" not in succeeds("manage.py", *command.split(), **shop)

    with ExitStack() as stack:

        def start(name, command):
            process = Process([sys.executable, *command.split()], shop["cwd"] / name, **shop)
            stack.callback(lambda: print(name, process.log))
            stack.callback(process.start().kill)
            return process

        web = start("web", f"-u manage.py runserver --noreload {url.removeprefix('http://')}")
        worker = "-m celery -A shop worker -c 1 --without-mingle"
        effects = f"{worker} -Q ezflow.effects -P threads --prefetch-multiplier 0 -n e"
        workers = [start("worker", worker), start("effects", effects)]
        kill_worker_under_a_task(redis_server, workers[0])
        web.wait_for_output("Quit the server")
        order = requests.post(f"{url}/orders/", {"total": "12.50"}).json()["id"]

        # With no beat yet, only a wake-up from the web server's thread can have caused this.
        approve = smtp_server.wait_for()[0].link_urls[0]
        kill_redis_under_held_tasks(redis_server, workers, shop["cwd"])
        start("beat", "-m celery -A shop beat")
        assert approve.startswith(f"{url}/flows/r/")
        assert [requests.post(approve).status_code for _ in range(2)] == [200, 404]

        wait_until(lambda: requests.get(f"{url}/orders/{order}/").json()["shipped"], "shipping")
        assert requests.get(f"{url}/flows/readyz").status_code == 200
        assert "/flows/r/[hidden]" in web.log
        assert approve.rpartition("/")[2] not in web.log
        assert all(worker.running for worker in workers)


def kill_worker_under_a_task(redis_server, worker):
    """The host's `acks_late` task must run again once the visibility timeout has passed."""
    with Celery(broker=redis_server.url, set_as_current=False, fixups=[]) as app:
        app.send_task("shop.restock")
    worker.wait_for_output("Restocking.")
    worker.kill()
    with redis_server.client() as client:
        [tag] = [tag for tag, held in client.hgetall("unacked").items() if b"shop.restock" in held]
        # As if it had been taken long ago, and no worker had just looked for such messages.
        client.zadd("unacked_index", {tag: 1})
        client.delete("unacked_mutex")
    worker.start().wait_for_output("Restocked.")


def kill_redis_under_held_tasks(redis_server, workers, directory):
    """Each worker runs one task of the host's and holds another. Redis must keep a copy of all."""
    with Celery(broker=redis_server.url, set_as_current=False, fixups=[]) as app:
        for queue in ("celery", "ezflow.effects"):
            app.send_task("shop.follow_up", countdown=600, queue=queue)
            app.send_task("shop.follow_up", queue=queue)
    for worker in workers:
        worker.wait_for_output("Following up.")
    with redis_server.client() as client:
        assert sum(b"shop.follow_up" in held for held in client.hvals("unacked")) == 4
    redis_server.stop()
    for worker in workers:
        worker.wait_for_output("Connection to broker lost")
    (directory / "followed-up").touch()
    redis_server.start()


def test_a_package_that_hides_one_of_ours_is_named(shop):
    (shop["cwd"] / "workflows").mkdir()
    (shop["cwd"] / "workflows/__init__.py").touch()

    status, output = python("manage.py", "check", **shop)

    assert status == 1
    assert "(ezflow.E004)" in output
    assert "myproject.workflows" in output


def test_a_missing_app_is_named(shop):
    with (shop["cwd"] / "shop/settings.py").open("a") as settings:
        settings.write('INSTALLED_APPS.remove("waits")\n')

    assert "(ezflow.E007) INSTALLED_APPS lacks waits." in python("manage.py", "check", **shop)[1]


PLAIN_TESTS = """
import sys

import ezflow

FLOW = '''
slug: trial
nodes:
  - {id: wait, type: DELAY, duration: P30D}
  - {id: charge, type: PYTHON, step: charge}
edges: [{from: wait, to: charge}]
'''


def test_the_plugin_is_inert_until_it_is_used():
    assert not {"django", "celery", "workflows", "ezflow.testing"} & set(sys.modules)


def test_a_month(flows):
    ezflow.step(name="charge")(lambda ctx: "charged")
    flows.load(FLOW)
    job = flows.start("trial")
    flows.skip(days=30)
    assert job.output("charge") == "charged"


def test_the_next_test_starts_afresh_and_is_told_where_its_job_stands(flows):
    assert flows.jobs() == []
    flows.load(FLOW)
    assert flows.start("trial").status == "COMPLETED"
"""


def test_the_kit_needs_no_django_project(environment, tmp_path):
    (tmp_path / "test_trial.py").write_text(PLAIN_TESTS)

    _, output = python("-m", "pytest", "-p", "no:cacheprovider", cwd=tmp_path, env=environment)

    assert "1 failed, 2 passed" in output, output
    assert "trial is WAITING\n  wait waits (delay) until 2027-02-03T09:00:00.000Z" in output
    assert {path.name for path in tmp_path.iterdir()} <= {"test_trial.py", "__pycache__"}
