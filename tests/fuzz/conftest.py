import logging
import socket
from random import Random

import pytest

from tests.fuzz.mutations import SEED


@pytest.fixture(autouse=True)
def sealed_off(monkeypatch, dns_server):
    """Generated hosts lead nowhere: no name resolves, and only the test's servers answer."""
    ports, resolve = set(), socket.getaddrinfo
    listen, connect = socket.socket.listen, socket.socket.connect

    def listen_as_own(sock, *backlog):
        ports.add(sock.getsockname()[1])
        listen(sock, *backlog)

    def connect_if_own(sock, address):
        if address[0] != "127.0.0.1" or address[1] not in ports:
            raise ConnectionRefusedError
        connect(sock, address)

    def resolve_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket.socket, "listen", listen_as_own)
    monkeypatch.setattr(socket.socket, "connect", connect_if_own)
    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)


@pytest.fixture
def random(request):
    return Random(f"{SEED} {request.node.name}")


@pytest.fixture
def work(world, caplog):
    """Does what is due. Workers outlive a fault of their own, so only the log shows one."""

    def work():
        world.work()
        faults = [r.getMessage() for r in caplog.records if r.levelno >= logging.ERROR]
        caplog.clear()
        assert not faults, faults[0]

    return work
