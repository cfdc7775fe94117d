"""Checks of the pages' shell commands. Other projects' programs are checked for syntax alone."""

import re
import subprocess
from functools import cache

from django.core.management import get_commands, load_command_class

from ezflow.server.procfile import PROCESSES
from tests.docs import shell
from tests.docs.check_data import check_call
from tests.docs.pages import ROOT

# The ways to run a management command, alone or in a container.
_MANAGE = re.compile(
    r"(?:docker compose (?:exec|run)(?: -\S+)* \w+ )?(?:\S*/)?ezflow |docker run --rm ezflow "
    r"|python3? (?:-m ezflow|\S*manage\.py) |\./manage\.py |django-admin "
)
_OUR_SCRIPTS = ("benchmarks", "chaos", "tests", "tools")


@cache
def _variables():
    """Every EZFLOW_ name that the code, the examples or the deployment files read."""
    files = [ROOT / "docker-compose.yml", ROOT / "tests/settings.py"]
    for package in ("ezflow/conf", "ezflow/server", "examples", "tests/fuzz"):
        files += (ROOT / package).rglob("*.py")
    return {name for file in files for name in re.findall(r"EZFLOW_\w+", file.read_text())}


def check_script(code, prompt=""):
    lines = list(shell.lines(code, prompt))
    assert lines, f"No line begins with {prompt!r}."
    script = "".join(lines) if prompt else code
    syntax = subprocess.run(["bash", "-n"], input=script, text=True, capture_output=True)
    assert syntax.returncode == 0, syntax.stderr
    for line in lines:
        for words in shell.commands(line):
            variables, command = shell.split_assignments(words)
            unknown = {name for name in variables if name.startswith("EZFLOW_")} - _variables()
            assert not unknown, f"Nothing reads {unknown}."
            if command:
                _check_command(command)


def check_session(code):
    check_script(code, prompt="$ ")


def _check_command(words):
    program, *arguments = words
    if prefix := _MANAGE.match(" ".join(words)):
        _check_management_command(*words[len(prefix[0].split()) :])
    elif program == "curl":
        check_call(shell.read_curl(arguments))
    elif program == "make":
        targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
        assert {each for each in arguments if "=" not in each} <= set(targets), "No such target."
    elif "python" in program and arguments[:1] == ["-m"] and arguments[1].startswith(_OUR_SCRIPTS):
        path = ROOT / arguments[1].replace(".", "/")
        assert path.is_dir() or path.with_suffix(".py").exists(), "No such module."
    for path in re.findall(r"(?:^|[ @])(examples/\S+)", " ".join(words)):
        assert any(ROOT.glob(path)), f"There is no {path}."


def _check_management_command(name, *arguments):
    # A process hands its arguments to gunicorn or Celery.
    if name in (*PROCESSES, "help", "version", "--version", "--help"):
        return
    assert name in get_commands(), f"There is no command {name!r}."
    if "--help" not in arguments:
        parser = load_command_class(get_commands()[name], name).create_parser("ezflow", name)
        parser.allow_abbrev = False
        parser.parse_args(arguments)
