"""What an upgrade of Jobs to another version does to their waits and listeners."""

from collections.abc import Collection, Sequence
from uuid import UUID

from waits.ending import open_waits, still_unanswered
from waits.events.stop_on import apply_stop_events
from waits.kinds import wait_kind
from waits.models import CommWaitPool, Listener, PendingBackfill
from waits.nodes.base import AnswerWait
from waits.stored_data import set_deadline_ending
from workflows.engine import JobTransaction
from workflows.models import Job


def about_to_end(tx: JobTransaction, step_ids: Collection[UUID]) -> set[UUID]:
    """Find the Jobs in which one of these waits is over. Reopening it would lose its end."""
    waits = open_waits(tx, CommWaitPool.objects.filter(step_id__in=step_ids))
    undecided = {
        wait.id
        for wait in still_unanswered(tx, waits)
        if wait.takes_answers_at(tx.now) and not wait_kind(wait.kind).has_pending_answers(wait)
    }
    return {wait.job_id for wait in waits if wait.id not in undecided}


def reroute_timeouts(tx: JobTransaction, jobs: Sequence[Job], node_ids: Collection[str]) -> None:
    """Store, for the waits that are open at these nodes, what their deadlines now lead to."""
    for wait in open_waits(tx, CommWaitPool.objects.filter(job__in=jobs, node_id__in=node_ids)):
        definition = wait.job.definition
        if isinstance(node := definition.node(wait.node_id), AnswerWait):
            output = node.unanswered()
            if "event" in output:
                # The node has only its template.
                output["event"] = wait.event
            labels = definition.graph_of(node.id).labels(node.id)
            set_deadline_ending(wait, node.at_deadline(labels, output))
            tx.change(wait, sealed_data=wait.sealed_data)


def listen_for_stops_anew(tx: JobTransaction, jobs: Sequence[Job]) -> None:
    """Replace the listeners of the old `stopOn`. A Job that isn't under way gets its own later."""
    tx.flush()
    listeners = Listener.objects.filter(job__in=jobs, wait_id=None)
    PendingBackfill.objects.filter(id__in=listeners.values("id")).delete()
    listeners.delete()
    apply_stop_events(tx, [job for job in jobs if job.is_live and job.status != Job.Status.QUEUED])
