"""Checking a newly chosen password, with errors in the recipient's language."""

from typing import Any

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.http import HttpRequest

from workflows.translation import gettext


def new_password_problem(request: HttpRequest, user: Any) -> str:
    """Say what is wrong with the fields of `new_password.html`, or return "" if nothing is."""
    password = request.POST.get("new_password1", "")
    if not password or "\0" in password:
        return gettext("Choose a password.")
    if password != request.POST.get("new_password2"):
        return gettext("The two passwords differ. Type them again.")
    try:
        validate_password(password, user)
    except ValidationError as refusal:
        error = refusal.error_list[0]
        if error.code == "password_too_short" and error.params:
            return gettext("Use at least %(count)s characters.", count=error.params["min_length"])
        if error.code == "password_too_common":
            return gettext("That password is too common. Choose another.")
        # From a validator that the operator has added.
        return error.messages[0]
    return ""
