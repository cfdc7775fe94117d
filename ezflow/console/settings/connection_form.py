"""The form of a connection. No secret, stored or typed, is ever written back into it."""

import json
import re
from collections.abc import Iterator
from typing import Any

from django import forms
from django.http import QueryDict

from ezflow.console.settings.connection_schema import Setting, settings_in
from workflows.definition.fields import CONNECTION_NAME, CONNECTION_NAME_RULE
from workflows.definition.strict_json import parse_json
from workflows.definition.values import Json
from workflows.errors import EzFlowError
from workflows.workspaces.connection_kinds import ConnectionKind, Preset
from workflows.workspaces.connection_rates import MAX_LIMIT, Rate
from workflows.workspaces.models import Connection, Mode

SPARE_ROWS = 3
# About as much as a one-line field shows.
_LINE_LENGTH = 80
KEPT = "Stored. Leave blank to keep it."
_PERIODS = {"PT1S": "second", "PT1M": "minute", "PT1H": "hour", "P1D": "day"}
# A bracket that opens JSON, and not a template.
_OPENS_JSON = re.compile(r"\[|\{(?![{%])")


class ConnectionForm(forms.Form):
    """Builds `settings` from a kind's fields. The kind itself validates them on saving."""

    def __init__(
        self,
        kind: type[ConnectionKind],
        connection: Connection | None,
        data: QueryDict | None,
        preset: Preset | None = None,
    ) -> None:
        super().__init__(data)
        self.schema = list(settings_in(kind))
        self.stored: Json = connection.raw_settings if connection else {}
        self.settings: dict[str, Any] = {}
        self.stored_rate: Json = connection.rate if connection else None
        self.rate: Rate | None = None
        if connection is None:
            self.fields["name"] = forms.RegexField(
                rf"\A{CONNECTION_NAME}\Z",
                strip=True,
                help_text="What a node's connection field says. Use the same name in both modes.",
                error_messages={"invalid": CONNECTION_NAME_RULE},
            )
            self.fields["mode"] = forms.ChoiceField(choices=Mode.choices, initial=Mode.TEST)
        shown = preset.settings if preset and connection is None else self.stored
        for setting in self.schema:
            self.fields.update(_fields(setting, setting.read(shown)))
        self.fields.update(_rate_fields(self.stored_rate or {}))

    def rows(self) -> Iterator[list[forms.BoundField]]:
        """Yield the fields, with each pair side by side: a name and its secret, and the rate."""
        fields = iter(self)
        for field in fields:
            is_pair = field.name.endswith(":name") or field.name == "rate.limit"
            yield [field, next(fields)] if is_pair else [field]

    def clean(self) -> None:
        plain = [setting for setting in self.schema if not setting.is_secret]
        for setting in plain:
            setting.write(self.settings, self._plain(setting))
        moved = [each.label for each in plain if each.is_destination and self._differs(each)]
        for setting in self.schema:
            if setting.is_secret:
                read = self._secret_mapping if setting.is_mapping else self._single_secret
                setting.write(self.settings, read(setting, moved))
        if limit := self.cleaned_data.get("rate.limit"):
            per = self.cleaned_data.get("rate.per") or "PT1S"
            self.rate = Rate.model_validate({"limit": limit, "per": per})

    @property
    def changed_settings(self) -> list[str]:
        changed = [setting.name for setting in self.schema if self._differs(setting)]
        same_rate = self.stored_rate == (self.rate and self.rate.as_json())
        return changed if same_rate else [*changed, "rate"]

    def show_error(self, error: EzFlowError) -> None:
        for detail in error.extra.get("errors") or [{"field": "", "message": error.message}]:
            if detail["field"] in self.fields:
                self.add_error(detail["field"], detail["message"])
            else:
                place = detail["field"].removeprefix("settings").removeprefix(".")
                self.add_error(
                    None, f"{place}: {detail['message']}" if place else detail["message"]
                )

    def ask_for_secrets_again(self) -> None:
        """Ask for the typed secrets again, and say what the next try does without them."""
        for field in self:
            if isinstance(field.field.widget, forms.PasswordInput) and field.data:
                message = "Enter it again: a secret is never sent back to a page."
                if field.field.widget.attrs["placeholder"] == KEPT:
                    message += " If you leave it blank, the stored one is kept."
                self.add_error(field.name, message)

    def _differs(self, setting: Setting) -> bool:
        old, new = (setting.read(each) for each in (self.stored, self.settings))
        return _as_text(old or setting.default) != _as_text(new or setting.default)

    def _plain(self, setting: Setting) -> Json:
        name, stored = _field_name(setting), setting.read(self.stored)
        typed = self.cleaned_data.get(name, "").replace("\r\n", "\n")
        if typed == _as_text(stored).strip():
            return stored
        if setting.choices:
            return next(
                (each for each in setting.choices if _as_text(each) == typed), typed or None
            )
        if setting.is_structured and _OPENS_JSON.match(typed):
            try:
                return parse_json(typed, "This")
            except EzFlowError as error:
                self.add_error(name, error.message)
        return typed or None

    def _single_secret(self, setting: Setting, moved: list[str]) -> Json:
        name = _field_name(setting)
        forgotten = self.cleaned_data.get(f"{name}:forget")
        return self._secret(name, None if forgotten else setting.read(self.stored), moved)

    def _secret_mapping(self, setting: Setting, moved: list[str]) -> Json:
        stored, entries = setting.read(self.stored) or {}, {}
        for row in _row_names(setting, stored):
            key = self.cleaned_data.get(f"{row}:name")
            if key in entries:
                self.add_error(f"{row}:name", "This name is given twice.")
            elif key:
                entries[key] = self._secret(f"{row}:value", stored.get(key), moved)
                if entries[key] is None and not self.has_error(f"{row}:value"):
                    self.add_error(f"{row}:value", "Give it a value, or clear its name.")
            elif self.cleaned_data.get(f"{row}:value"):
                self.add_error(f"{row}:name", "Give the value a name.")
        return entries or None

    def _secret(self, name: str, stored: Json, moved: list[str]) -> Json:
        if typed := self.cleaned_data.get(name):
            return typed
        if stored is not None and moved:
            self.fields[name].widget.attrs["placeholder"] = ""
            cause = f"{' and '.join(moved)} changed, and a stored secret is sent to no new place."
            self.add_error(name, f"{cause} Enter it again.")
        return stored


def _field_name(setting: Setting) -> str:
    """Name a form field as the connection kind's errors name it."""
    return f"settings.{setting.name}"


def _row_names(setting: Setting, stored: dict[str, Json]) -> list[str]:
    return [f"{_field_name(setting)}:{row}" for row in range(len(stored) + SPARE_ROWS)]


def _as_text(value: Json) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, indent=2, ensure_ascii=False)


def _fields(setting: Setting, stored: Json) -> Iterator[tuple[str, forms.Field]]:
    name = _field_name(setting)
    if not setting.is_secret:
        yield name, _plain_field(setting, _as_text(stored))
    elif setting.is_mapping:
        keys = [*(stored or {}), *[""] * SPARE_ROWS]
        for row, key in zip(_row_names(setting, stored or {}), keys, strict=True):
            label = setting.label.removesuffix("s")
            yield f"{row}:name", forms.CharField(label=f"{label} name", initial=key, required=False)
            yield f"{row}:value", _secret_field(f"{label} value", bool(key), required=False)
    else:
        field = _secret_field(_label(setting), stored is not None, setting.required)
        field.help_text = setting.description
        yield name, field
        if stored is not None and not setting.required:
            label = f"Forget the stored {setting.label.lower()}"
            yield f"{name}:forget", forms.BooleanField(label=label, required=False)


def _rate_fields(stored: dict[str, Json]) -> dict[str, forms.Field]:
    # The API takes any duration, and saving the form must not change one.
    per = stored.get("per", "PT1S")
    periods = _PERIODS | {per: _PERIODS.get(per, per)}
    return {
        "rate.limit": forms.IntegerField(
            label="Rate limit (optional)",
            help_text="The most calls to make. If blank, EzFlow slows down when it is told to.",
            initial=stored.get("limit"),
            min_value=1,
            max_value=MAX_LIMIT,
            required=False,
        ),
        "rate.per": forms.ChoiceField(
            label="Per", choices=list(periods.items()), initial=per, required=False
        ),
    }


def _label(setting: Setting) -> str:
    return setting.label if setting.required else f"{setting.label} (optional)"


def _secret_field(label: str, is_stored: bool, required: bool) -> forms.Field:
    # "new-password" keeps a browser from filling in the user's own login.
    attrs = {"autocomplete": "new-password", "placeholder": KEPT if is_stored else ""}
    widget = forms.PasswordInput(attrs)
    return forms.CharField(label=label, widget=widget, required=required and not is_stored)


def _plain_field(setting: Setting, shown: str) -> forms.Field:
    default, hint = _as_text(setting.default), setting.description
    widget: forms.Widget = forms.TextInput({"placeholder": default, "spellcheck": "false"})
    if setting.choices:
        blank = ("", f"Default ({default})" if default else "")
        widget = forms.Select(choices=[blank, *((_as_text(each),) * 2 for each in setting.choices)])
    elif setting.is_structured or "\n" in shown or len(shown) > _LINE_LENGTH:
        rows = min(max(3, shown.count("\n") + 1), 12)
        widget = forms.Textarea({"rows": rows, "spellcheck": "false"})
        hint = hint or ("Text, or a JSON object or list." if setting.is_structured else "")
    return forms.CharField(
        label=_label(setting),
        initial=shown,
        required=setting.required,
        help_text=hint,
        widget=widget,
    )
