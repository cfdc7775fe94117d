from datetime import timedelta

from django.conf import settings
from django.db import models

from workflows.db import clock
from workflows.workspaces.models import Workspace

LOGIN_WINDOW = timedelta(minutes=5)


class Console(Workspace):
    """Gives the console its address in an admin site, which mounts pages only by model."""

    class Meta:
        proxy = True
        default_permissions = ()
        verbose_name_plural = "console"


class LoginAttempt(models.Model):
    """An attempt that counts against a rate limit, with a row for each such limit.

    It is a login that failed or is under way, or a request for mail about an account.
    """

    counter = models.CharField(max_length=64)
    at = models.DateTimeField(db_index=True)
    # How long it counts.
    window = models.DurationField(default=LOGIN_WINDOW)

    class Meta:
        indexes = [models.Index("counter", "at", name="ezflow_login_counter")]

    @classmethod
    def expired(cls) -> models.QuerySet["LoginAttempt"]:
        return cls.objects.filter(at__lte=clock.now() - models.F("window"))


class PasswordReset(models.Model):
    """A request for a link that sets a password. It waits in a work queue until it is mailed."""

    # Null if no account has the name that was typed. Both cases cost the request the same.
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+")
    language = models.CharField(max_length=35)
    due_at = models.DateTimeField(null=True, db_index=True)
    expires_at = models.DateTimeField()
    # The SHA-256 of its link's token.
    digest = models.CharField(max_length=64, blank=True, db_index=True)
    # A keyed hash of the password and the address when it was mailed. A change ends the link.
    account_state = models.CharField(max_length=64, blank=True)
