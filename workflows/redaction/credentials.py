"""Hides whatever looks like a credential, by its name or its form. It needs no Job."""

import re

from workflows.definition.credentials import HIDDEN, is_credential_name
from workflows.definition.values import Json
from workflows.link_tokens import scrub

_CREDENTIAL_PATTERNS = [
    # A password in a URL, or a token in place of the user.
    re.compile(r"(://[^\s/?#:@]*:)[^\s/?#]+(?=@)"),
    re.compile(r"(://)[\w.~%-]{20,}(?=:?@)"),
    re.compile(r"(\bBearer )(?=[a-z]*[\d_=.~+/-][\w=])[\w.~+/=-]{12,}", re.IGNORECASE),
    # Base64 only, since "Basic" also begins the name of many a plan.
    re.compile(r"(\bBasic )(?=[a-z/]*[\d+=])[a-z\d+/=]{12,}", re.IGNORECASE),
    # An API key of ours, and what stands for a callback's link in its step's input.
    re.compile(r"()ez_(?:live|test)_[\w-]{20,}"),
    re.compile(r"(/r/)placeholder[0-9a-f]{24}"),
]
# `name=` in a query or a form, and `"name": "` in JSON that is quoted as text.
_NAME_BEFORE_VALUE = re.compile(r'(?<![\w.-])([\w.-]{1,100})(?:(?:\]|%5[Dd])?(=)|": ?")')
# Whatever the patterns above match has one of these in it.
_CLUES = ("://", "bearer ", "basic ", "ez_", "/r/", "=", '":')
_PARAMETER_VALUE = re.compile(r"[^&\s]+")
_QUOTED_VALUE = re.compile(r'(?:[^"\\]|\\.)+')
# A credential that a definition takes from data, such as `Bearer {{ steps.login.body.token }}`.
_ONLY_A_REFERENCE = re.compile(r"(?:Bearer |Basic |Token )?\{\{[^{}'\"]*\}\}")


def hide_credentials(value: Json) -> Json:
    """Hide link tokens in `value`, and whatever its name or its form shows as a credential."""
    if isinstance(value, str):
        return _hide_credentials_in_text(value)
    if isinstance(value, list):
        return list(map(hide_credentials, value))
    if isinstance(value, dict):
        return {
            _hide_credentials_in_text(key): (
                HIDDEN if _holds_credential(key, item) else hide_credentials(item)
            )
            for key, item in value.items()
        }
    return value


def hide_credentials_in_definition(value: Json) -> Json:
    """Hide credentials, but keep a node's `secret` and what only refers to a credential."""
    if isinstance(value, list):
        return list(map(hide_credentials_in_definition, value))
    if not isinstance(value, dict):
        return hide_credentials(value)
    shown = {}
    for key, item in value.items():
        is_reference = isinstance(item, str) and _ONLY_A_REFERENCE.fullmatch(item)
        if is_reference or (key == "secret" and {"id", "type"} <= value.keys()):
            shown[key] = item
        elif _holds_credential(key, item):
            shown[key] = HIDDEN
        else:
            shown[key] = hide_credentials_in_definition(item)
    return shown


def _holds_credential(name: str, value: Json) -> bool:
    return bool(value) and value is not True and is_credential_name(name)


def _hide_credentials_in_text(given: str) -> str:
    text: str = scrub(given)
    # Most text has none of these, and looking for them is many times quicker than the patterns.
    if not any(map(text.lower().__contains__, _CLUES)):
        return text
    for pattern in _CREDENTIAL_PATTERNS:
        text = pattern.sub(rf"\1{HIDDEN}", text)
    pieces, copied = [], 0
    for name in _NAME_BEFORE_VALUE.finditer(text):
        if name.start() >= copied and is_credential_name(name[1]):
            pattern = _PARAMETER_VALUE if name[2] else _QUOTED_VALUE
            if value := pattern.match(text, name.end()):
                pieces += [text[copied : value.start()], HIDDEN]
                copied = value.end()
    return "".join([*pieces, text[copied:]])
