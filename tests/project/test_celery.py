import psycopg
import pytest
from celery import current_app
from celery.signals import task_prerun
from django.db import connection

from workflows.engine.sweep import last_sweep, sweep


@pytest.mark.postgres
@pytest.mark.django_db(transaction=True)
def test_a_task_does_not_inherit_a_connection_that_the_database_dropped(postgres_server):
    connection.ensure_connection()
    with psycopg.connect(postgres_server.url()) as operator:
        backend = connection.connection.info.backend_pid
        operator.execute("SELECT pg_terminate_backend(%s, 5000)", [backend])
    task = current_app.tasks["ezflow.sweep"]

    task_prerun.send(sender=task, task=task)
    sweep()

    assert last_sweep() is not None
