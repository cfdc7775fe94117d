from django.db import models

from waits.models import CommWaitPool
from workflows.db.encryption import SealedField, decrypted
from workflows.ids import new_id
from workflows.models import MAX_KEY_LENGTH, Workflow
from workflows.workspaces.models import Connection, Mode, Workspace


class Decision(models.TextChoices):
    APPROVE = "approve"
    REJECT = "reject"


class Vote(models.Model):
    """One person's decision on one wait. Never changed once written."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    wait = models.ForeignKey(CommWaitPool, models.CASCADE, related_name="votes", db_index=False)
    # How many were cast before it.
    position = models.PositiveSmallIntegerField()
    # Their address or, where that is not known, their account.
    person = models.CharField(max_length=MAX_KEY_LENGTH)
    account = models.CharField(max_length=64, blank=True)
    # The primary key of their user, if they have one. Two of a host's users may share an address.
    user = models.CharField(max_length=255, blank=True, default="", db_default="")
    # For a delegate, the person whose seat they filled.
    on_behalf_of = models.CharField(max_length=300, blank=True, default="", db_default="")
    sealed_name = SealedField()
    name = decrypted(sealed_name)
    # A `Decision`, or the id of one of the approval's options.
    decision = models.CharField(max_length=64)
    # How it came, such as "link".
    route = models.CharField(max_length=16)
    # The prefix of the API key that cast it in their name, if one did.
    key = models.CharField(max_length=16, blank=True, default="", db_default="")
    decided_at = models.DateTimeField()
    sealed_comment = SealedField()
    comment = decrypted(sealed_comment)
    # The values of the form, if the approval has one.
    sealed_fields = SealedField()
    fields = decrypted(sealed_fields)

    class Meta:
        constraints = [
            models.UniqueConstraint("wait", "person", "user", name="ezflow_vote_one_a_person")
        ]

    @property
    def approves(self) -> bool:
        return self.decision == Decision.APPROVE


class ArchivedJob(models.Model):
    """Stands in for a deleted Job that had approvals, under the same id."""

    id = models.UUIDField(primary_key=True, editable=False)
    workspace = models.ForeignKey(Workspace, models.CASCADE, related_name="+", db_constraint=False)
    mode = models.CharField(max_length=4, choices=Mode)
    finished_at = models.DateTimeField(db_index=True)
    # Digests of the addresses that the Job mentioned, by which an erasure finds its records.
    sealed_mentions = SealedField()
    mentions = decrypted(sealed_mentions)


class ArchivedDecision(models.Model):
    """The record of one approval, copied when its Job was deleted. It has the wait's id."""

    id = models.UUIDField(primary_key=True, editable=False)
    job = models.ForeignKey(ArchivedJob, models.CASCADE, related_name="decisions")
    # These four are named as on a wait, so that one filter and one order serve both tables.
    workspace = models.ForeignKey(
        Workspace, models.CASCADE, related_name="+", db_index=False, db_constraint=False
    )
    workflow = models.ForeignKey(
        Workflow, models.CASCADE, related_name="+", db_index=False, db_constraint=False
    )
    mode = models.CharField(max_length=4, choices=Mode)
    created_at = models.DateTimeField()
    # The parts of its `DecisionRecord` that name nobody, which can be read without a key.
    facts = models.JSONField()
    # The rest of it.
    sealed_content = SealedField()
    content = decrypted(sealed_content)

    class Meta:
        indexes = [models.Index("workspace", "created_at", name="ezflow_archive_listing")]


class SlackQuestion(models.Model):
    """A Slack approval's side of its wait. It and its rows change only under the Job's lock."""

    wait = models.OneToOneField(CommWaitPool, models.CASCADE, primary_key=True, related_name="+")
    connection = models.CharField(max_length=MAX_KEY_LENGTH)
    # The Slack team whose clicks count, if Slack named it before the post.
    team = models.CharField(max_length=64, blank=True)
    # That team's Enterprise Grid organisation, whose other teams count too.
    grid = models.CharField(max_length=64, blank=True, default="", db_default="")
    # Rises with each change to what its messages should show.
    revision = models.PositiveIntegerField(default=0)
    withdrawn_for = models.CharField(max_length=32, blank=True)


class SlackPost(models.Model):
    """A message with a question's buttons. A resend, or a post that was cut off, makes another."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    question = models.ForeignKey(SlackQuestion, models.CASCADE, related_name="posts")
    channel = models.CharField(max_length=64)
    ts = models.CharField(max_length=64)
    # Null for a message that 0.1.0 posted.
    posted_at = models.DateTimeField(null=True)
    # The revision that it shows.
    shows = models.PositiveIntegerField(default=0)
    # An update of it is queued or under way. There is never a second, which could overtake that.
    updating = models.BooleanField(default=False)


class SlackClick(models.Model):
    """A click that has been dealt with. Its id is derived from it, so a repeat is known."""

    id = models.UUIDField(primary_key=True, editable=False)
    question = models.ForeignKey(SlackQuestion, models.CASCADE, related_name="+")


class SlackSocket(models.Model):
    """One of a connection's places for a Socket Mode WebSocket, which an effects process leases.

    The rows are replaced when the connection's token changes, which tells their holders to close.
    """

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    connection = models.ForeignKey(Connection, models.CASCADE, related_name="+")
    # A digest of the `appToken` and `apiUrl` that it is for.
    credentials = models.CharField(max_length=64)
    # A digest of the `apiUrl` and the id of the app, once Slack has named it.
    app = models.CharField(max_length=64, blank=True)
    holder = models.UUIDField(null=True)
    # When the lease ends, and another process may take it.
    due_at = models.DateTimeField()
    # A `SocketState`, the cause if it is not connected, and since when.
    state = models.CharField(max_length=16)
    error = models.CharField(max_length=500, blank=True)
    changed_at = models.DateTimeField()
