"""The order of a Job's open waits: those in trouble first, so that a long loop hides none."""

from django.db.models import Case, Q, QuerySet, When
from django.db.models.functions import Length

from approvals.history_kinds import ApprovalHistory
from ezflow.console.jobs.problems import revoked_recipients
from waits.history_kinds import WaitHistory
from waits.models import CommWaitPool, Recipient
from workflows.models import Effect, Job
from workflows.models.history_kinds import JobHistory

# Of each kind of trouble, this many waits are put first.
_MAX_FIRST = 200
_UNDELIVERED = (Recipient.Delivery.FAILED, Recipient.Delivery.RETRYING)
# While a wait is open, each of these says that something did not get through, or did not count.
_SETBACKS = (
    JobHistory.REQUEST_FAILED,
    ApprovalHistory.SLACK_POST_FAILED,
    WaitHistory.EVENT,
    WaitHistory.CALLBACK_IGNORED,
)


def trouble_first(job: Job, waits: QuerySet[CommWaitPool]) -> QuerySet[CommWaitPool]:
    """Put first the waits that can't reach someone, then those whose history shows a problem."""
    silent = Recipient.objects.filter(wait__in=waits, may_answer=True).order_by("id")
    undelivered = silent.filter(delivery__in=_UNDELIVERED)
    revoked, _ = revoked_recipients(job.workspace_id, silent)
    retried = Effect.objects.filter(Q(attempt__gt=0) | Q(refusals__gt=0), job=job, claim=None)
    unreached = (
        Q(id__in=list(undelivered.values_list("wait_id", flat=True)[:_MAX_FIRST]))
        | Q(id__in=list(revoked.values_list("wait_id", flat=True)[:_MAX_FIRST]))
        | Q(step_id__in=list(retried.order_by("id").values_list("step_id", flat=True)[:_MAX_FIRST]))
    )
    # Those of waits that have ended could fill the limit.
    entries = job.history.filter(kind__in=_SETBACKS, index__in=waits.values("index"))
    places = entries.exclude(node_id="").order_by("-id").values_list("node_id", "index")
    set_back = [job.step_id(node_id, index) for node_id, index in places[:_MAX_FIRST]]
    rank = Case(When(unreached, then=0), When(step_id__in=set_back, then=1), default=2)
    # An index is stored as text, in which 10 would come before 2.
    return waits.order_by(rank, "expires_at", Length("index"), "index", "id")
