"""settings.md, from the table of settings."""

from collections.abc import Iterator

from ezflow.conf import base_settings
from ezflow.conf.settings_table import HOST_SETTINGS, VARIABLES, Setting
from tools.reference.markdown import Parts, default_value, table


def parts() -> Parts:
    described = set(HOST_SETTINGS).union(*VARIABLES.values())
    for name in vars(base_settings):
        if name.startswith("EZFLOW_") and name not in described:
            raise SystemExit(f"Describe {name} in ezflow/conf/settings_table.py.")
    return {"variables": _variables(), "host": [_table("Setting", HOST_SETTINGS)]}


def _variables() -> Iterator[str]:
    for topic, settings in VARIABLES.items():
        yield f"## {topic}"
        yield _table("Variable", settings)


def _table(noun: str, settings: dict[str, Setting]) -> str:
    rows = [
        (f"`{name}`", each.default or default_value(getattr(base_settings, name)), each.description)
        for name, each in settings.items()
    ]
    return table((noun, "Default", "Meaning"), rows)
