"""What must be settled before Django imports EzFlow's other apps into a project."""

from copy import copy
from importlib.util import find_spec
from pathlib import Path

from django.conf import settings
from django.core import checks
from django.core.management.base import SystemCheckError

import ezflow
from ezflow.conf import base_settings

_PACKAGES = ("approvals", "waits", "workflows")


def refuse_unimportable() -> None:
    """Raise if an app is missing or shadowed. Its import would fail before any system check."""
    ours = Path(ezflow.__file__).resolve().parent.parent
    for name in _PACKAGES:
        origin = (spec := find_spec(name)) and spec.origin
        if origin and Path(origin).resolve().parent != ours / name:
            message = f"{origin} hides EzFlow's own top-level package {name!r}."
            hint = f"Move it into your project's package, as in `myproject.{name}`."
            raise SystemCheckError(str(checks.Error(message, hint, id="ezflow.E004")))
    installed = {entry.partition(".apps.")[0] for entry in settings.INSTALLED_APPS}
    if missing := [name for name in ezflow.APPS if name not in installed]:
        message = f"INSTALLED_APPS lacks {', '.join(missing)}."
        hint = "Add all of ezflow.APPS to it."
        raise SystemCheckError(str(checks.Error(message, hint, id="ezflow.E007")))


def fill_in_settings() -> None:
    """Give each EZFLOW_* setting that the project doesn't name its default."""
    ours = {name: value for name, value in vars(base_settings).items() if name[:7] == "EZFLOW_"}
    sends_mail = any(getattr(settings, f"EZFLOW_EMAIL_{way}", "") for way in ("URL", "BACKEND"))
    defaults = ours | {
        "EZFLOW_BASE_URL": "",
        "EZFLOW_CELERY_APP": "",
        "EZFLOW_MAIL_FROM": settings.DEFAULT_FROM_EMAIL,
        "EZFLOW_MAILBOX": settings.DEBUG and not sends_mail,
    }
    for name, default in defaults.items():
        value = getattr(settings, name, None)
        if value is None:
            setattr(settings, name, copy(default))
        elif isinstance(default, list) and isinstance(value, str):
            # As it comes from the environment.
            setattr(settings, name, value.replace(",", " ").split())
