from django.db import connection
from django.test.utils import CaptureQueriesContext


def queries(work):
    """The statements that `work` runs, less those that begin and end transactions."""
    with CaptureQueriesContext(connection) as captured:
        work()
    framing = ("BEGIN", "COMMIT", "SAVEPOINT", "RELEASE")
    return [query["sql"] for query in captured if not query["sql"].startswith(framing)]
