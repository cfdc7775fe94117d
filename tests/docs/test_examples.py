"""Every code block of every page is checked, as its language says. test_guides.py runs some too."""

import re

import pytest
from django.template import Template

from tests.docs.check_commands import check_script, check_session
from tests.docs.check_data import check_json, check_yaml
from tests.docs.check_python import check_python
from tests.docs.pages import PAGES, Block, blocks, name_of

# Its node kinds exist only in test_guides.py, which validates it.
RUN_INSTEAD = {"visit.yaml"}


def check_output(code):
    """`text` is for what a program prints, and no way around the other checks."""
    example = re.search(r"^(\$ |curl |ezflow [a-z]|import |slug: )", code)
    assert not example, "This is an example: give it its own language."


def check_diagram(code):
    assert re.match(r"flowchart|sequenceDiagram|stateDiagram", code), "This is no diagram."


CHECKS = {
    "console": check_session,
    "html": Template,
    "json": check_json,
    "mermaid": check_diagram,
    "python": check_python,
    "sh": check_script,
    "text": check_output,
    "yaml": check_yaml,
}


def problem_of(block):
    if block.language not in CHECKS:
        return f"No test covers this block. Give it one of the languages {', '.join(CHECKS)}."
    try:
        CHECKS[block.language](block.code)
    except Exception as error:
        return f"{type(error).__name__}: {str(error)[:400]}"
    return None


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=name_of)
def test_each_example_fits_the_product(page):
    problems = [
        f"{name_of(page)}:{block.line}: {problem}"
        for block in blocks(page)
        if block.file_name not in RUN_INSTEAD and (problem := problem_of(block))
    ]
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)


def test_the_checks_find_wrong_examples():
    key = '-H "Authorization: Bearer $KEY"'
    wrong = [
        ("", "anything", "No test covers"),
        ("text", "ezflow jobs", "its own language"),
        ("yaml", "- {id: a, type: IF, conditon: x}", "conditon"),
        ("yaml", "timezone: Europe/Berln", "Berln"),
        ("json", '{"kind": "smtp", "settings": {"hots": "…"}}', "hots"),
        ("html", "{% load ezflow %}{% ezflow_approval order %}", "ezflow_approval"),
        ("python", "ezflow.strat('refund')", "strat"),
        ("python", "ezflow.start('refund', sesion='a')", "sesion"),
        ("python", "from ezflow.admin import Mixin", "Mixin"),
        ("python", "flows.mail(too='a@example.com')", "too"),
        ("sh", "KEY=$(ezflow workspace new-key default --scopes ask)", "--scopes"),
        ("sh", "export EZFLOW_BASE=x", "EZFLOW_BASE"),
        ("sh", "make dmeo", "No such target"),
        ("console", "$ python manage.py aply a.yaml\nok", "aply"),
        ("sh", f"curl $API/job {key}", "no GET /job"),
        ("sh", f"curl '$API/jobs?state=a' {key}", "state"),
        ("sh", "curl $API/jobs", "no key"),
        ("sh", f'curl $API/asks {key} \\\n --json \'{{\n"message": "a"}}\'', "'to' is a required"),
    ]
    for language, code, cause in wrong:
        assert cause in (problem_of(Block(1, language, f"{code}\n")) or ""), code
