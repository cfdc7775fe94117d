"""connection-kinds.md, from the kinds' models."""

from collections.abc import Iterator

from ezflow.console.settings.connection_schema import Setting, settings_in
from tools.reference.markdown import Parts, code_list, default_value, one_line, table
from workflows.workspaces.connection_kinds import connection_kinds

# The page that shows how to set each kind up.
GUIDES = {
    "http": "http.md",
    "mailbox": "email.md",
    "mailgun": "email.md",
    "postmark": "email.md",
    "ses": "email.md",
    "slack": "slack.md",
    "smtp": "email.md",
    "webhook": "webhooks.md",
    "whatsapp": "whatsapp.md",
}


def parts() -> Parts:
    return {"kinds": _kinds()}


def _kinds() -> Iterator[str]:
    for name, kind in sorted(connection_kinds().items()):
        if kind.__module__.startswith("tests."):
            continue
        if not kind.__doc__:
            raise SystemExit(f"Give the connection kind {name} a docstring.")
        yield f"## {name}"
        yield f"{one_line(kind.__doc__)} [More]({GUIDES[name]})."
        rows = [_row(name, setting) for setting in settings_in(kind)]
        yield table(("Setting", "Default", "Meaning"), rows)


def _row(kind: str, setting: Setting) -> tuple[str, str, str]:
    if not setting.description:
        raise SystemExit(f"Give the setting {setting.name} of the kind {kind} a description.")
    has_choices = setting.choices and setting.type is not bool
    choices = f" One of {code_list(setting.choices)}." if has_choices else ""
    return (
        f"`{setting.name}`" + (" (secret)" if setting.is_secret else ""),
        "required" if setting.required else default_value(setting.default),
        setting.description.replace("<", r"\<") + choices,
    )
