"""Where `ezflow web` tells gunicorn to listen."""

import sys

import pytest
from gunicorn.app.wsgiapp import WSGIApplication

from ezflow.server.procfile import PROCESSES
from tests.support.processes import free_port


@pytest.mark.parametrize(
    ("arguments", "variable"),
    [(["--bind", "127.0.0.1:9000"], ""), (["--threads=2"], "-b 127.0.0.1:9000")],
)
def test_a_bind_of_the_users_own_is_the_only_address(monkeypatch, arguments, variable):
    addresses = []
    monkeypatch.setattr(WSGIApplication, "run", lambda app: addresses.extend(app.cfg.address))
    monkeypatch.setattr(sys, "argv", ["ezflow"])
    monkeypatch.setenv("EZFLOW_HOST", "127.0.0.1")
    monkeypatch.setenv("PORT", str(free_port()))
    monkeypatch.setenv("WEB_CONCURRENCY", "1")
    monkeypatch.setenv("GUNICORN_CMD_ARGS", variable)

    PROCESSES["web"](arguments)

    assert addresses == [("127.0.0.1", 9000)]
