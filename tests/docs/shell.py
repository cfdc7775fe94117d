"""Splitting the pages' shell examples into commands, and reading their curl calls."""

import argparse
import re
import shlex
from dataclasses import dataclass

_HERE_DOCUMENT = re.compile(r"<<-?'?(\w+)'?([^\n]*\n).*?^\1$", re.MULTILINE | re.DOTALL)
SUBSTITUTION = re.compile(r"""\$\(((?:"[^"]*"|'[^']*'|[^()"'])*)\)""")
_SEPARATORS = {"|", "||", "&", "&&", ";"}
_REDIRECTIONS = {"<", ">", ">>", ">&"}


def _words(line):
    lexer = shlex.shlex(line.replace("\\\n", ""), posix=True, punctuation_chars="|&;<>")
    lexer.whitespace_split = True
    return list(lexer)


def _is_whole(line):
    try:
        _words(line)
    except ValueError:
        return False
    return not line.endswith("\\\n")


def lines(script, prompt=""):
    """Yield each command line, with those that continue it. With a prompt, the rest is output."""
    line = ""
    for part in _HERE_DOCUMENT.sub(r"\2", script).splitlines(keepends=True):
        if line or part.startswith(prompt):
            line += part if line else part.removeprefix(prompt)
            if _is_whole(line):
                yield line
                line = ""
    assert not line, f"This command never ends: {line}"


def commands(line):
    """Yield the words of each command in a line, without its redirections."""
    for inner in SUBSTITUTION.findall(line):
        yield from commands(inner)
    command = []
    words = iter([*_words(SUBSTITUTION.sub("$OUTPUT", line)), ";"])
    for word in words:
        if word in _REDIRECTIONS:
            next(words)
        elif word not in _SEPARATORS:
            command.append(word)
        elif command:
            yield command
            command = []


def split_assignments(words):
    """Return the variables that a command sets, and the program with its arguments."""
    rest = words[1:] if words[0] == "export" else words
    variables = {}
    while rest and (found := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", rest[0], re.DOTALL)):
        variables[found[1]], rest = found[2], rest[1:]
    return variables, rest


@dataclass(frozen=True)
class Curl:
    method: str
    url: str
    headers: dict[str, str]
    body: str | None


def read_curl(arguments):
    parser = argparse.ArgumentParser("curl", exit_on_error=False, allow_abbrev=False)
    parser.add_argument("url")
    parser.add_argument("-X")
    parser.add_argument("-H", action="append", default=[])
    parser.add_argument("--json")
    parser.add_argument("-d", "--data-binary", dest="data")
    for option in ("-o", "-u", "--retry"):
        parser.add_argument(option)
    for flag in ("-s", "-S", "-f", "-i", "--fail", "--fail-with-body"):
        parser.add_argument(flag, action="store_true")
    given, unknown = parser.parse_known_args(arguments)
    assert not unknown, f"read_curl doesn't know {unknown}."
    body = given.data if given.json is None else given.json
    headers = {} if given.json is None else {"Content-Type": "application/json"}
    headers |= dict(header.split(": ", 1) for header in given.H)
    return Curl(given.X or ("GET" if body is None else "POST"), given.url, headers, body)
