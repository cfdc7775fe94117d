"""Whether EzFlow runs inside another Django project. Importable before the models are."""

from django.conf import settings


def is_host_project() -> bool:
    """Tell whether the accounts are another project's, where anyone may be able to sign up."""
    return bool(settings.ROOT_URLCONF != "ezflow.server.site_urls")


def command_line(arguments: str) -> str:
    """Quote a command for a message. In a host project, `ezflow` would use another database."""
    program = "python manage.py" if is_host_project() else "ezflow"
    return f"`{program} {arguments}`"
