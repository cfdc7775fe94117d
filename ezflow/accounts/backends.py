"""The two ways to log in. Turning one off also ends the sessions that it began."""

from typing import Any

from django.conf import settings
from django.contrib.auth.backends import ModelBackend
from django.http import HttpRequest

from ezflow.accounts.lookup import find_login
from workflows.workspaces.models import Identity

PASSWORD = "ezflow.accounts.backends.PasswordBackend"
SINGLE_SIGN_ON = "ezflow.accounts.backends.SingleSignOnBackend"


class PasswordBackend(ModelBackend):
    """Takes an address in any case, or a login name."""

    def authenticate(
        self,
        request: HttpRequest | None,
        username: str | None = None,
        password: str | None = None,
        **credentials: Any,
    ) -> Any:
        if not settings.EZFLOW_PASSWORD_LOGIN or username is None:
            return None
        account = find_login(username)
        # For an unknown name Django still hashes the password, so that both take equally long.
        return super().authenticate(request, account.get_username() if account else "", password)

    def get_user(self, user_id: Any) -> Any:
        return super().get_user(user_id) if settings.EZFLOW_PASSWORD_LOGIN else None


class SingleSignOnBackend(ModelBackend):
    """Keeps a session for as long as its account is tied to the configured provider."""

    def authenticate(self, request: HttpRequest | None, *_: Any, **__: Any) -> None:
        return None

    def get_user(self, user_id: Any) -> Any:
        tied = Identity.objects.filter(user=user_id, issuer=settings.EZFLOW_OIDC_ISSUER)
        identity = tied.select_related("user").first()
        return identity.user if identity and self.user_can_authenticate(identity.user) else None
