"""Follows a guide in this process: saves its files, and runs its `ezflow` and `curl` commands."""

import re
from io import StringIO
from urllib.parse import urlsplit

from django.core.management import call_command
from django.test import Client

from tests.docs import shell
from tests.docs.pages import ROOT, section


class Reader:
    """`work` does what the server would have done by the next command.

    `programs` has a function to stand in for each other program, by its name.
    """

    def __init__(self, page, work=lambda: None, **programs):
        self.page = ROOT / "docs" / page
        self.work = work
        self.programs = {"ezflow": _manage, "curl": _curl, **programs}
        self.variables = {}
        # What the reader changes in the examples, such as a server's name.
        self.own_values = {}

    def follow(self, heading):
        """Return what the last command under this heading printed."""
        output = None
        for block in section(self.page, heading):
            code = block.code
            for example, own in self.own_values.items():
                code = code.replace(example, own)
            if block.file_name:
                with open(block.file_name, "a") as file:
                    file.write(code)
            elif block.language == "sh":
                *_, output = map(self.run, shell.lines(code))
            elif block.language == "console":
                *_, output = map(self.run, shell.lines(code, prompt="$ "))
                assert code.endswith(output), output
            else:
                assert code == output
        return output

    def run(self, line):
        line = shell.SUBSTITUTION.sub(lambda found: self.run(found[1]).strip(), line)
        output = ""
        for words in shell.commands(re.sub(r"\$(\w+)", lambda name: self.variables[name[1]], line)):
            variables, command = shell.split_assignments(words)
            self.variables |= variables
            if command:
                output = self.programs[command[0]](*command[1:])
                self.work()
        return output


def _manage(*arguments):
    call_command(*arguments, stdout=(output := StringIO()))
    return output.getvalue()


def _curl(*arguments):
    call = shell.read_curl(arguments)
    path = urlsplit(call.url)._replace(scheme="", netloc="").geturl()
    content_type = call.headers.pop("Content-Type", "")
    response = Client().generic(call.method, path, call.body, content_type, headers=call.headers)
    assert response.status_code < 300, response.text
    return response.text
