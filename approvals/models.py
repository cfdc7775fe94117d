from django.db import models

from waits.models import CommWaitPool
from workflows.ids import new_id
from workflows.models import MAX_KEY_LENGTH
from workflows.sealing import SealedField, opened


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
    sealed_name = SealedField()
    name = opened(sealed_name)
    decision = models.CharField(max_length=7, choices=Decision)
    # How it came, such as "link".
    route = models.CharField(max_length=16)
    decided_at = models.DateTimeField()
    sealed_comment = SealedField()
    comment = opened(sealed_comment)

    class Meta:
        constraints = [models.UniqueConstraint("wait", "person", name="ezflow_vote_one_a_person")]

    @property
    def approves(self) -> bool:
        return self.decision == Decision.APPROVE
