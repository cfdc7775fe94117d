"""The command, the embedded server and the Procfile's lines, as real processes."""

import re
import signal
import socket

import pytest

from tests.project.test_job_commands import GREET
from tests.support.installations import Embedded
from tests.support.processes import free_port, wait_until

TOKEN = "Zq3vN8xK_1mB7wYtL5-cR0aHd9PeG2sJuF6oXiC4nVk"


def error_line(installation, *arguments):
    result = installation.cli(*arguments, check=False)
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    return line


def run_greeting(installation, key):
    """Start a Job from another process, and see the server finish it."""
    (installation.directory / "greet.yaml").write_text(GREET)
    installation.cli("apply", "greet.yaml")
    job = installation.cli_json("run", "greet", "--input", '{"name": "Ann"}')
    return installation.wait_for_job(job["id"], "COMPLETED", key=key)


def send_mangled_links(installation):
    for line in (f"GET /r/{TOKEN}?q={TOKEN[:20]} HTTP/1.1", f"GET /r/{TOKEN} x y", f"/r/{TOKEN}"):
        with socket.create_connection(("127.0.0.1", installation.port), timeout=10) as connection:
            connection.sendall(f"{line}\r\nHost: x\r\nReferer: /r/{TOKEN}\r\n\r\n".encode())
            assert connection.recv(12)[9:10] == b"4"
    mangled = {"Content-Type": "text/plain; a*=unknown'en'%ff"}
    assert installation.request("POST", f"/r/{TOKEN}", body="x", headers=mangled).status == 400


def send_chunked_definition(installation, key, ending):
    head = "PUT /api/v1/workflows/greet HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n"
    head += f"Authorization: Bearer {key}\r\nContent-Type: application/yaml\r\n\r\n"
    with socket.create_connection(("127.0.0.1", installation.port), timeout=10) as connection:
        connection.sendall(f"{head}{len(GREET):x}\r\n{GREET}\r\n{ending}".encode())
        connection.shutdown(socket.SHUT_WR)
        return int(connection.recv(12)[9:])


def test_help_and_validate_need_no_settings_and_write_nothing(blank_embedded):
    embedded = blank_embedded
    (embedded.directory / "greet.yaml").write_text(GREET)
    embedded.env["REDIS_URL"] = "nonsense"

    assert re.search(r"Commands:\n  apply .*\n(  .*\n)*  demo ", embedded.cli("--help").stdout)
    assert embedded.cli("validate", "greet.yaml").stdout == "greet.yaml: ok\n"
    assert [file.name for file in embedded.directory.iterdir()] == ["greet.yaml"]


def test_serve_runs_work_from_other_processes_and_stops_on_ctrl_c(embedded, tmp_path_factory):
    embedded.cli("createsuperuser", "--no-input", "--username=root", "--email=root@example.com")
    key = embedded.cli_json("workspace", "create", "default")["liveKey"]
    embedded.start().wait_ready()

    job = run_greeting(embedded, key)

    assert job["steps"][0]["output"] == {"text": "Hello Ann"}
    shown = embedded.cli(
        "shell", "-v0", "-c", "from django.conf import settings as s; print(s.EZFLOW_BASE_URL)"
    )
    assert shown.stdout.strip() == embedded.base_url
    assert embedded.base_url in error_line(embedded, "serve", "--port", free_port())
    neighbour = Embedded(tmp_path_factory.mktemp("neighbour"))
    assert "Address already in use" in error_line(neighbour, "serve", "--port", embedded.port)
    send_mangled_links(embedded)
    assert embedded.server.stop(signal.SIGINT) == 0
    assert TOKEN[:10] not in embedded.server.log
    assert not re.search("WARNING|ERROR|celery", embedded.server.log)


@pytest.mark.slow
def test_the_procfile_serves_under_a_prefix_and_outlives_redis(blank_stack):
    stack = blank_stack
    stack.env["EZFLOW_BASE_URL"] += "/flows"
    assert "Run `ezflow migrate`" in error_line(stack, "jobs")
    stack.start().wait_ready()
    key = stack.cli_json("workspace", "create", "default")["liveKey"]
    quiet = {name: stack.logs()[name] for name in ("worker", "effects", "beat")}
    assert "Address already in use" in error_line(stack, "web")

    for prefix in ("", "/flows"):
        assert stack.request("GET", f"{prefix}/").headers["Location"] == "/flows/admin/"
        page = stack.request("GET", f"{prefix}/admin/login/").text
        style = re.search(r'href="/flows(/static/.*?\.css)"', page)[1]
        assert stack.request("GET", prefix + style).status == 200
    send_mangled_links(stack)
    # What came before the cut is a valid definition, so only the server can tell.
    assert send_chunked_definition(stack, key, ending="") == 400
    assert send_chunked_definition(stack, key, ending="0\r\n\r\n") == 201
    run_greeting(stack, key)
    assert {name: stack.logs()[name] for name in quiet} == quiet

    stack.redis.stop()
    assert stack.request("GET", "/readyz").json()["checks"]["broker"] != "ok"
    job = stack.request(
        "POST", "/api/v1/workflows/greet/jobs", key=key, data={"input": {"name": 1}}
    )
    wait_until(lambda: "Cannot connect" in stack.processes["worker"].log)
    stack.redis.start()
    stack.wait_for_job(job.json()["id"], "COMPLETED", key=key)

    assert [stack.processes[name].stop() for name in stack.LONG_RUNNING] == [0, 0, 0, 0]
    assert not re.search(f"{TOKEN[:10]}|{key[8:]}|Traceback", "".join(stack.logs().values()))


@pytest.mark.parametrize("process", ["release", "web", "worker", "effects", "beat"])
def test_a_procfile_process_names_the_urls_that_it_lacks(blank_embedded, process):
    embedded = blank_embedded
    result = embedded.cli(process, check=False)

    assert result.returncode == 1
    assert [line.split()[1] for line in result.stderr.splitlines()] == ["DATABASE_URL", "REDIS_URL"]
    assert not list(embedded.directory.iterdir())


def test_an_error_at_start_up_is_one_line(blank_stack):
    stack = blank_stack
    stack.env["PORT"] = "http"
    assert "PORT must be a number" in error_line(stack, "web")
    stack.env |= {"PORT": str(stack.port), "WEB_CONCURRENCY": "many"}
    assert "WEB_CONCURRENCY must be a number" in error_line(stack, "web")
    assert "Unset that" in error_line(stack, "demo")

    stack.env["DATABASE_URL"] = stack.postgres.url("absent")
    assert re.search('DATABASE_URL.*"absent" does not exist', error_line(stack, "release"))

    stack.env["EZFLOW_ENCRYPTION_KEYS"] = "short"
    assert "EZFLOW_ENCRYPTION_KEYS has a key" in error_line(stack, "jobs")


def test_a_command_in_the_wrong_directory_does_not_act_on_a_new_database(blank_embedded):
    line = error_line(blank_embedded, "pause", "--all")
    assert f"not set up in {blank_embedded.directory / '.ezflow'}" in line
    assert "EZFLOW_DATA_DIR or DATABASE_URL" in line

    (blank_embedded.directory / "manage.py").touch()
    assert "`python manage.py`" in error_line(blank_embedded, "jobs")
