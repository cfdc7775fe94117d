"""cli.md, from the commands' parsers. argparse's own formatting differs between Pythons."""

from argparse import SUPPRESS, Action, ArgumentParser, _AppendAction, _SubParsersAction
from collections.abc import Iterator

from django.core.management import find_commands, load_command_class

from ezflow import management
from ezflow.cli import PROCESS_HELP
from tools.reference.markdown import Parts, code_list, sentence, table

# The page explains these once.
_COMMON = ("--workspace", "--test", "--json")


def parts() -> Parts:
    parsers = {
        name: load_command_class("ezflow", name).create_parser("ezflow", name)
        for name in sorted(find_commands(management.__path__[0]))
    }
    index = [(f"[`{name}`](#{name})", each.description or "") for name, each in parsers.items()]
    processes = [(f"`{name}`", text) for name, text in PROCESS_HELP.items()]
    return {
        "index": [table(("Command", "Does"), index)],
        "processes": [table(("Command", "Does"), processes)],
        "commands": [block for name, each in parsers.items() for block in _command(name, each)],
    }


def _command(name: str, parser: ArgumentParser, heading: str = "##") -> Iterator[str]:
    yield f"{heading} {name}"
    yield f"{sentence(parser.description or '')} {parser.epilog or ''}".strip()
    arguments = [each for each in parser._actions if each.help != SUPPRESS and each.dest != "help"]
    if arguments and isinstance(arguments[0], _SubParsersAction):
        for action, subparser in arguments[0].choices.items():
            yield from _command(f"{name} {action}", subparser, "###")
        return
    arguments.sort(key=lambda each: bool(each.option_strings))
    yield "```text\n" + " ".join(["usage: ezflow", name, *map(_usage, arguments)]) + "\n```"
    own = [each for each in arguments if set(each.option_strings).isdisjoint(_COMMON)]
    rows = [(f"`{_form(each)}`", _meaning(each)) for each in own if _meaning(each)]
    yield table(("Argument", "Meaning"), rows)


def _form(argument: Action) -> str:
    """Return how an argument is written, such as `--input JSON`."""
    names = argument.metavar or argument.dest.upper()
    values = [] if argument.nargs == 0 else [names] if isinstance(names, str) else names
    return " ".join([*argument.option_strings[:1], *values])


def _usage(argument: Action) -> str:
    text = _form(argument) if argument.required else f"[{_form(argument)}]"
    repeats = argument.nargs == "+" or isinstance(argument, _AppendAction)
    return f"{text}..." if repeats else text


def _meaning(argument: Action) -> str:
    choices = f"One of {code_list(argument.choices)}. " if argument.choices else ""
    return choices + sentence((argument.help or "") % vars(argument))
