"""Keeping one bad row from holding up the rest, and reporting it without its data."""

import logging
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import TypeVar
from uuid import UUID

from django.db import connection, transaction

from workflows.db.errors import describe_error
from workflows.db.sql import OUTAGES
from workflows.definition.outcomes import Failed
from workflows.errors import UnreadableError
from workflows.ids import twin_id
from workflows.models import Job

logger = logging.getLogger("workflows.engine.faults")  # The manual shows this name.

T = TypeVar("T")


@contextmanager
def retry_singly_on_error(
    items: Collection[T], work: Callable[[T], object], on_error: Callable[[T, Exception], object]
) -> Iterator[None]:
    """Wraps a batch's transaction. If it fails, runs `work` on each item, in one of its own.

    The block may fill `items` itself. A statement that passes a limit raises one of `OUTAGES` too,
    so for those `on_error` must write to the database: in a real outage that fails as well.
    """
    try:
        yield
    except Exception as batch_error:
        if not items or lost_the_database(batch_error):
            raise
        for item in items:
            try:
                work(item)
            except Exception as error:
                if lost_the_database(error):
                    raise
                on_error(item, error)


def lost_the_database(error: Exception) -> bool:
    return isinstance(error, OUTAGES) and not (connection.connection and connection.is_usable())


@contextmanager
def log_errors(task: str) -> Iterator[None]:
    """Logs and swallows a task's error. The sweep finds the work that it left undone."""
    try:
        yield
    except OUTAGES as error:
        logger.warning("%s waits for the database (%s).", task, describe_error(error))
        connection.close()
    except Exception as error:
        report_error(task, error)


def report_error(what: str, error: Exception, job_id: object = None) -> Failed:
    """Logs an internal error's stack, but not its message, which may quote run data."""
    if isinstance(error, UnreadableError):
        failure, stack = Failed(error.code, error.message), ""
    else:
        failure = Failed("internal_error", f"{describe_error(error)} inside EzFlow; see the log.")
        stack = "\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip()
    subject = f"{what} of Job {job_id}" if job_id else what
    details = {**(job_log_fields(job_id) if job_id else {}), "code": failure.code}
    logger.error("%s failed: %s%s", subject, failure.message, stack, extra=details)
    return failure


def job_log_fields(job_id: object) -> dict[str, object]:
    """Builds the `extra` of a log line about a Job."""
    return {"job_id": job_id, "tracking_id": twin_id(UUID(str(job_id)))}


def warn_on_commit(message: str, job: Job | None, **details: object) -> None:
    """Logs a warning after the commit. Pass only codes and names: messages may quote run data."""
    extra = (job_log_fields(job.id) if job else {}) | details
    transaction.on_commit(lambda: logger.warning(message, extra=extra))
