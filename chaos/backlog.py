"""How much work the database holds. It only paces the run: the checker judges by the API."""

from contextlib import suppress

import psycopg

_QUEUES = (
    "ezflow_workflows_job",
    "ezflow_workflows_effect",
    "ezflow_workflows_followup",
    "ezflow_workflows_firing",
    "ezflow_workflows_workflowtrigger",
    "ezflow_waits_event",
)
_DUE = [f"{table} WHERE due_at <= now()" for table in _QUEUES]
_UNFINISHED = [
    *_DUE,
    "ezflow_workflows_job WHERE finished_at IS NULL",
    "ezflow_workflows_effect",
    "ezflow_workflows_followup",
    "ezflow_workflows_firing WHERE due_at IS NOT NULL",
    "ezflow_workflows_cleanup WHERE due_at IS NOT NULL",
]


class Backlog:
    """Each count is None while the database is away or has no connection to spare."""

    def __init__(self, database_url):
        self._url, self._connection = database_url, None

    def close(self):
        if self._connection:
            self._connection.close()

    def due(self):
        return self._count(_DUE)

    def unfinished(self):
        return self._count(_UNFINISHED)

    def _count(self, sources):
        query = "SELECT " + " + ".join(f"(SELECT count(*) FROM {each})" for each in sources)
        with suppress(psycopg.OperationalError):
            if not self._connection or self._connection.closed:
                self._connection = psycopg.connect(self._url, autocommit=True, connect_timeout=5)
            return self._connection.execute(query, prepare=False).fetchone()[0]
        return None
