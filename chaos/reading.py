"""Reads how everything ended, through the API. It keeps only the fields that the checker uses."""

from concurrent.futures import ThreadPoolExecutor

from chaos.installation import checked

_JOB = ("id", "workflow", "version", "session", "parentJobId", "status", "error", "input", "output")
_JOB_TIMES = ("scheduledAt", "createdAt", "finishedAt")
_STEP = ("nodeId", "index", "status", "output", "startedAt", "finishedAt")
_WAIT = ("nodeId", "index", "kind", "outcome", "alreadyExecuted", "expiresAt", "endedAt")
_ENTRY = ("nodeId", "index", "kind", "at", "actor", "detail")
_READERS = 4


def _only(fields, row):
    return {name: row[name] for name in fields}


class Reader:
    def __init__(self, stack, key):
        self._stack, self._key = stack, key

    def jobs(self):
        """Yield each Job with its steps, waits and history."""
        with ThreadPoolExecutor(_READERS) as readers:
            for page in self._pages("/api/v1/jobs?limit=500"):
                yield from readers.map(self._job, page)

    def stored(self, workflow):
        rows = self._every(f"/api/v1/storage?workflow={workflow}")
        return {row["key"]: row["value"] for row in rows}

    def _job(self, listed):
        path = f"/api/v1/jobs/{listed['id']}"
        job = self._get(path)
        return _only(_JOB + _JOB_TIMES, job) | {
            "steps": [_only(_STEP, step) for step in job["steps"]],
            "waits": [_only(_WAIT, wait) for wait in job["waits"]],
            "history": [_only(_ENTRY, entry) for entry in self._every(f"{path}/history")],
        }

    def _every(self, path):
        return [row for page in self._pages(path) for row in page]

    def _pages(self, path):
        while path:
            page = self._get(path)
            yield page["results"]
            path = page["next"]

    def _get(self, path):
        # A connection to the database that a fault has ended fails at its next use.
        for _ in range(20):
            reply = self._stack.request("GET", path, key=self._key, timeout=120)
            if reply.status != 503:
                break
        return checked(reply)
