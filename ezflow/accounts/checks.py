"""System checks of the settings for logging in."""

from collections.abc import Collection, Iterator
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core import checks
from django.core.checks import CheckMessage, Error, Warning
from django.db import DatabaseError

from ezflow.accounts.lookup import address_of
from ezflow.conf import variables
from ezflow.conf.environment import OIDC
from workflows.workspaces.host_project import is_host_project


@checks.register("ezflow")
def _check_settings(**_: Any) -> list[CheckMessage]:
    return [Error(message, hint, id="ezflow.E016") for message, hint in _errors()]


def _errors() -> Iterator[tuple[str, str]]:
    missing = [name for name in OIDC if not getattr(settings, name)]
    has_sso, takes_passwords = len(missing) < len(OIDC), settings.EZFLOW_PASSWORD_LOGIN
    if is_host_project():
        if has_sso or takes_passwords is not True:
            yield (
                "EZFLOW_OIDC_* and EZFLOW_PASSWORD_LOGIN do nothing in a host project.",
                "Remove them. People log in as your project has them do.",
            )
        return
    if not isinstance(takes_passwords, bool):
        yield "EZFLOW_PASSWORD_LOGIN must be True or False.", "Give it as a bool."
    if has_sso and missing:
        yield f"Single sign-on lacks {' and '.join(missing)}.", "Set all three, or none."
    if not (has_sso or takes_passwords):
        yield (
            "EZFLOW_PASSWORD_LOGIN is false and there is no single sign-on, so nobody can log in.",
            f"Set {', '.join(OIDC)}, or leave passwords on.",
        )
    if settings.EZFLOW_OIDC_ISSUER:
        try:
            variables.oidc_issuer(settings.EZFLOW_OIDC_ISSUER)
        except ValueError as error:
            yield (
                f"EZFLOW_OIDC_ISSUER {error}.",
                "docs/reference/settings.md gives each setting's form.",
            )


@checks.register(checks.Tags.database)
def _check_superusers(databases: Collection[str] | None = None, **_: Any) -> list[CheckMessage]:
    """Warn at each migration of superusers whom single sign-on can't find, having no address."""
    if not databases or settings.EZFLOW_PASSWORD_LOGIN or is_host_project():
        return []
    superusers = get_user_model()._default_manager.filter(is_superuser=True, is_active=True)
    try:
        names = [user.get_username() for user in superusers if not address_of(user)]
    except DatabaseError:
        return []  # Its tables are still to be made.
    hint = "Run `ezflow workspace add-member SLUG ADDRESS --role owner --user LOGIN`."
    message = "The superuser {} has no address, so can't log in with passwords off."
    return [Warning(message.format(name), hint, id="ezflow.W008") for name in sorted(names)]
