"""Form fields that read whatever a definition may write as a time, and what the console prints."""

from datetime import datetime
from typing import Any

from django import forms
from django.utils import timezone

from ezflow.console.form_errors import as_validation_error
from workflows.definition.times import Duration, parse_instant, parse_when


class InstantField(forms.DateTimeField):
    """A time. One with no zone of its own is in the current time zone."""

    def to_python(self, value: Any) -> datetime | None:
        if value in self.empty_values:
            return None
        with as_validation_error():
            return parse_instant(value, timezone.get_current_timezone())


class DurationOrInstantField(forms.CharField):
    """Cleans to text: a duration, or a time with its offset, read as `InstantField` does."""

    def clean(self, value: Any) -> str:
        text: str = super().clean(value)
        if not text:
            return text
        zone = timezone.get_current_timezone()
        with as_validation_error():
            when = parse_when(text, zone)
        return when.text if isinstance(when, Duration) else when.in_zone(zone).isoformat()


def name_zone(form: forms.Form) -> None:
    """Say under each of the form's times which zone it is read in."""
    for field in form.fields.values():
        if isinstance(field, InstantField | DurationOrInstantField):
            named = f"Times are in {timezone.get_current_timezone_name()}."
            field.help_text = f"{field.help_text} {named}".strip()
