"""What a Job is about, and who asked for it."""

from django.db import models
from django.db.models import Q

from workflows.db.rows import QuickModel
from workflows.definition.values import MAX_KEY_LENGTH


class JobOrigin(QuickModel):
    """A Job's subject and requester. Only a Job that has one of them has this row.

    They are in plain text, since Jobs are looked up by them.
    """

    job = models.OneToOneField("Job", models.CASCADE, primary_key=True, related_name="origin_row")
    # See `workflows.models.subjects`.
    subject = models.CharField(max_length=MAX_KEY_LENGTH, blank=True)
    # The proxy or child model that the subject was given as, if that is not the one in its key.
    subject_model = models.CharField(max_length=MAX_KEY_LENGTH, blank=True)
    # Their address. It is empty for a user who has none.
    requester = models.EmailField(blank=True)
    # The primary key of their account. No foreign key: deleting a host's user must not touch it.
    requester_user = models.CharField(max_length=MAX_KEY_LENGTH, blank=True)
    # For a requester who was given as an address: the keys of the host's users who had it then.
    # It only bars them. Anyone may have typed that address, so it gives no right to see the Job.
    requester_accounts = models.JSONField(null=True)
    # Likewise for each node, by its id: the users who had an address in its `exclude` at the start.
    excluded_accounts = models.JSONField(null=True)

    class Meta:
        indexes = [
            models.Index(name, name=f"ezflow_origin_{name}", condition=Q(**{f"{name}__gt": ""}))
            for name in ("subject", "requester", "requester_user")
        ]

    def __bool__(self) -> bool:
        return bool(self.subject or self.requester or self.requester_user or self.excluded_accounts)

    def is_same(self, other: "JobOrigin") -> bool:
        """Compares subjects and requesters. A user stays the same when their address changes."""
        if self.requester_user and other.requester_user:
            return (self.subject, self.requester_user) == (other.subject, other.requester_user)
        if bool(self.requester_user) != bool(other.requester_user) and not self.requester:
            return False
        return (self.subject, self.requester) == (other.subject, other.requester)

    def copy(self) -> "JobOrigin":
        """Makes an unsaved copy, for a Job that inherits it."""
        names = ("subject", "subject_model", "requester", "requester_user", "requester_accounts")
        return JobOrigin(**{name: getattr(self, name) for name in names})


def origin_is(column: str, value: str, *, job: str = "") -> Q:
    """Matches Jobs by a column of their origin. `job` is the path to the Job, such as "job__"."""
    path = f"{job}origin_row__{column}"
    # The second term repeats the index's condition, without which SQLite would not use it.
    return Q(**{path: value, f"{path}__gt": ""})
