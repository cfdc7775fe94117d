"""Checks that the pages' Python compiles, and uses only names and arguments that exist."""

import ast
import inspect
from pkgutil import resolve_name

import ezflow
from ezflow.testing.flows import Flows

_OUR_PACKAGES = {"ezflow", "approvals", "waits", "workflows"}


def check_python(code):
    tree = ast.parse(code)
    names = {"ezflow": ezflow, "flows": Flows, **_imported(tree)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            _check_call(node, names)
        elif isinstance(node, ast.Attribute):
            _find(node, names)


def _imported(tree):
    return {
        alias.asname or alias.name: resolve_name(f"{node.module}.{alias.name}")
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] in _OUR_PACKAGES
        for alias in node.names
    }


def _find(node, names):
    """Return what of ours a name refers to, or None if it is the reader's own."""
    if isinstance(node, ast.Name):
        return names.get(node.id)
    if not isinstance(node, ast.Attribute):
        return None
    owner = _find(node.value, names)
    if owner is Flows and f"self.{node.attr}" in inspect.getsource(Flows.__init__):
        return None
    if inspect.ismodule(owner) or inspect.isclass(owner):
        return getattr(owner, node.attr)
    return None


def _check_call(call, names):
    function = _find(call.func, names)
    if not (inspect.isfunction(function) or inspect.isclass(function)):
        return
    is_method = ast.unparse(call.func).startswith("flows.")
    positional = [None] * (len(call.args) + is_method)
    keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
    is_unpacked = len(keywords) < len(call.keywords) or any(
        isinstance(argument, ast.Starred) for argument in call.args
    )
    signature = inspect.signature(function)
    try:
        (signature.bind_partial if is_unpacked else signature.bind)(*positional, **keywords)
    except TypeError as error:
        raise AssertionError(f"{ast.unparse(call.func)}: {error}") from None
