"""Sets up and uses the project of approve-a-model.md, whose settings need their own process."""

from io import StringIO

import django
from django.core.management import call_command
from django.test import Client
from lxml import html

from tests.docs.reader import Reader

ADD_PAGE = "/admin/expenses/expense/add/"


def manage(script, command, *arguments):
    if command == "createsuperuser":
        arguments = (*arguments, "--no-input")
    call_command(command, *arguments, stdout=StringIO())


def main():
    django.setup()
    from django.contrib.auth.models import User
    from expenses.models import Expense

    from workflows.queue.work_queue import run_due_work

    call_command("check", fail_level="WARNING", stdout=StringIO())
    Reader("how-to/approve-a-model.md", python=manage).follow("Set up the database")
    kim, boss = (Client(headers={"Host": "127.0.0.1:8000"}) for _ in range(2))
    kim.force_login(User.objects.get(username="kim"))
    boss.force_login(User.objects.get(username="boss"))

    page = kim.post(ADD_PAGE, {"amount": "250", "_continue": ""}).url
    run_due_work()
    assert not approve_buttons(kim, page)
    [button] = approve_buttons(boss, page)
    form = next(button.iterancestors("form"))
    boss.post(form.action, {**dict(form.form_values()), button.get("name"): button.get("value")})
    run_due_work()
    print(f"The expense is {Expense.objects.get().status}.")


def approve_buttons(client, page):
    return html.fromstring(client.get(page).text).xpath("//button[normalize-space()='Approve']")


if __name__ == "__main__":
    main()
