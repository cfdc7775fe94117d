"""Shows what EzFlow refuses as the error of a form's field."""

from collections.abc import Iterator
from contextlib import contextmanager

from django import forms

from workflows.errors import EzFlowError


@contextmanager
def as_validation_error() -> Iterator[None]:
    try:
        yield
    except EzFlowError as error:
        raise forms.ValidationError(error.message) from None
