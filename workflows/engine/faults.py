"""Keeping one bad row from holding up the rest, and reporting it without its data."""

import logging
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TypeVar

from django.db import InterfaceError, OperationalError, connection

from workflows.definition.outcomes import Failed
from workflows.errors import UnreadableError

logger = logging.getLogger(__name__)

T = TypeVar("T")

# Trouble with the database itself says nothing about any row.
OUTAGES = (InterfaceError, OperationalError)


def singly(
    items: Sequence[T], work: Callable[[list[T]], object], blame: Callable[[T, Exception], object]
) -> None:
    """Do again, one item at a time, the `work` that failed as a batch."""
    for item in items:
        try:
            work([item])
        except OUTAGES:
            raise
        except Exception as error:
            blame(item, error)


def together_or_singly(
    items: list[T], work: Callable[[list[T]], object], blame: Callable[[T, Exception], object]
) -> None:
    """`work` is one transaction."""
    try:
        work(items)
    except OUTAGES:
        raise
    except Exception:
        singly(items, work, blame)


@contextmanager
def surviving(task: str) -> Iterator[None]:
    """A task that fails says so and ends. What it left undone is still owed, for the sweep."""
    try:
        yield
    except OUTAGES as error:
        logger.warning("%s waits for the database (%s).", task, type(error).__name__)
        connection.close()
    except Exception as error:
        report(task, error)


def report(what: str, error: Exception, job_id: object = None) -> Failed:
    """Log a fault of ours with its stack. Its message stays out, since it may quote run data."""
    if isinstance(error, UnreadableError):
        fault, stack = Failed(error.code, error.message), ""
    else:
        fault = Failed("internal_error", f"{type(error).__name__} inside EzFlow; see the log.")
        stack = "\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip()
    subject = f"{what} of Job {job_id}" if job_id else what
    logger.error("%s failed: %s%s", subject, fault.message, stack, extra={"job_id": job_id})
    return fault


def pause_after(failures: int) -> timedelta:
    """How long to leave a row alone that has failed this many times running."""
    return timedelta(seconds=min(2 ** min(failures, 6), 60))
