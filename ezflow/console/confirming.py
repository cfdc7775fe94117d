"""An action's page: GET asks, and only POST acts."""

from collections.abc import Callable, Mapping
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect

from ezflow.console.shell import Visit
from workflows.errors import EzFlowError


def confirm(
    visit: Visit,
    *,
    title: str,
    consequence: str,
    button: str,
    back: str,
    act: Callable[[dict[str, Any]], str | HttpResponse],
    form: Callable[..., forms.Form] = forms.Form,
    facts: Mapping[str, object] | None = None,
    danger: bool = False,
) -> HttpResponse:
    """`act` gets the form's values. It returns a message to show at `back`, or a page of its own.

    If it refuses, the form is shown again as it was filled in, with the cause.
    """
    posted = visit.request.method == "POST"
    filled = form(data=visit.request.POST if posted else None)
    status = 400 if posted else 200
    if filled.is_valid():
        try:
            result = act(filled.cleaned_data)
        except EzFlowError as error:
            filled.add_error(None, error.message)
            status = error.status
        else:
            if isinstance(result, HttpResponse):
                return result
            messages.success(visit.request, result)
            return redirect(back)
    words = {"title": title, "consequence": consequence, "button": button, "facts": facts}
    context = {**words, "form": filled, "back": back, "danger": danger}
    return visit.render("confirm.html", context, status)
