import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from django.contrib.auth.models import User
from django.db import connection

from ezflow.accounts.invitations import invite
from tests.accounts.conftest import ANN, last_link, new_browser, who
from tests.support.forms import form_in
from workflows.workspaces.tenants import create_workspace

pytestmark = [pytest.mark.postgres, pytest.mark.usefixtures("transactional_db")]


def race(*works):
    barrier = threading.Barrier(len(works))

    def run(work):
        try:
            barrier.wait(60)
            return work()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(works)) as pool:
        return list(pool.map(run, works, timeout=120))


def test_of_several_who_accept_at_once_only_one_sets_the_password_and_gets_in(world):
    forms = {}
    for workspace in (world.workspace, create_workspace("other")):
        invite(workspace, ANN)
        for n in range(2):
            page = new_browser().get(last_link(ANN), follow=True)
            forms[f"password {n} for {workspace}"] = form_in(page)

    race(*(partial(it.send, new_password1=p, new_password2=p) for p, it in forms.items()))

    [winner] = [password for password, form in forms.items() if who(form.client)]
    assert User.objects.get().check_password(winner)
    assert User.objects.get().ezflow_memberships.count() == 1
