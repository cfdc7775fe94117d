"""A small disk for the run's tables, which can be made full without touching the machine's own."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from tests.support.processes import MissingProgramError, find_program, wait_until

# It mounts a tmpfs, and gives it each size that it reads. The mount is private to this process and
# ends with its input, so not even a run that is killed leaves one behind.
_HOLDER = """
    mkdir disk && mount -t tmpfs -o "size=$1" ezflow-chaos disk || exit
    echo 0
    while read size; do
        mount --options-mode ignore -o "remount,size=$size" disk 2>/dev/null
        echo $?
    done
"""
_NEEDS = "A full disk needs Linux's user namespaces. Leave it out with --no-full-disk."


class SmallDisk:
    """Lasts for a `with` block. PostgreSQL's write-ahead log stays on the real disk."""

    def __init__(self, postgres, size):
        self._postgres, self._size = postgres, size

    def __enter__(self):
        unshare, directory = find_program("unshare", install=_NEEDS), self._postgres.directory
        owner = directory.stat()
        self._holder = subprocess.Popen(
            [unshare, "--map-root-user", "--mount", "sh", "-c", _HOLDER, "sh", str(self._size)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=directory,
            start_new_session=True,
            user=owner.st_uid,
            group=owner.st_gid,
        )
        if not self._holder.stdout.readline():
            self.__exit__()
            raise MissingProgramError(_NEEDS)
        self._path = Path(f"/proc/{self._holder.pid}/cwd/disk")
        return self

    def __exit__(self, *exception):
        self._holder.communicate()

    def take(self, database_url):
        """Move a database onto it."""
        name = urlsplit(database_url).path.lstrip("/")
        with psycopg.connect(self._postgres.url(), autocommit=True) as connection:
            connection.execute(f"CREATE TABLESPACE small LOCATION '{self._path}'")
            connection.execute(f"ALTER DATABASE {name} SET TABLESPACE small")

    @contextmanager
    def full(self):
        # It is refused if a table has grown since it was measured.
        wait_until(lambda: self._resize(self._used()), "a full disk", 60, 0.01)
        yield
        wait_until(lambda: self._resize(self._size), "room on the disk")

    def _used(self):
        figures = os.statvfs(self._path)
        return (figures.f_blocks - figures.f_bfree) * figures.f_frsize

    def _resize(self, size):
        print(size, file=self._holder.stdin, flush=True)
        return self._holder.stdout.readline() == "0\n"
