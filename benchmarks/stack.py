"""The installation that most benchmarks run against."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from tests.support.installations import Stack
from tests.support.servers import PostgresServer, RedisServer

# For a benchmark that sends no mail.
_NO_MAIL_SERVER = "smtp://127.0.0.1:9"


@contextmanager
def new_stack(
    email_url: str = _NO_MAIL_SERVER, *, fsync: bool = True, **variables: str
) -> Iterator[Stack]:
    """Yield the Procfile's processes, not yet started, with their own PostgreSQL and Redis."""
    with (
        TemporaryDirectory(prefix="ezflow-benchmark-") as directory,
        PostgresServer(fsync=fsync) as postgres,
        RedisServer() as redis,
        Stack(directory, postgres, redis, email_url, **variables) as stack,
    ):
        yield stack
