import io
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.apps import apps
from django.core.management import CommandError, call_command
from django.db import connection, models, transaction

import ezflow as package
from ezflow.conf.datadir import DataDir, new_keys
from ezflow.management.commands.demo import SEALED_AS
from ezflow.operations import key_rotation
from tests.operations.conftest import QUICK, approve
from tests.support.installations import ROOT
from waits.models.forms import FormSubmission
from workflows.db.encryption import SealedField, key_ids, seal, unseal
from workflows.models import JobStart
from workflows.queue.sweep import sweep
from workflows.workspaces.models import WorkspaceLogo


@pytest.fixture
def keys(settings, tmp_path):
    settings.EZFLOW_DATA_DIR = str(tmp_path)
    return new_keys()["EZFLOW_ENCRYPTION_KEYS"], settings.EZFLOW_ENCRYPTION_KEYS[0]


def unfinished_report(*arguments):
    output = io.StringIO()
    with pytest.raises(CommandError, match="Remove no key yet"):
        call_command("rotate-keys", "--json", *arguments, stdout=output)
    return json.loads(output.getvalue())


def test_after_a_rotation_everything_goes_on_without_the_old_key(
    world, order, ezflow, settings, keys
):
    finished = order()
    approve(world)
    waiting, login = order(), DataDir(settings.EZFLOW_DATA_DIR).demo_login
    login.write_bytes(seal(b"password", SEALED_AS))
    history = finished.history()
    settings.EZFLOW_ENCRYPTION_KEYS = keys
    new_id, old_id = key_ids()

    before = unfinished_report("--check")["valuesByKey"]
    done = ezflow("rotate-keys", "--json")

    assert before[new_id] == 0
    assert done["valuesByKey"] == {new_id: before[old_id], old_id: 0}
    report = ezflow("rotate-keys")
    assert re.search(f"{old_id} +0 +no stored value needs it", report)
    assert report.strip().endswith("still needed by backups made with it.")
    settings.EZFLOW_ENCRYPTION_KEYS = keys[:1]
    approve(world)
    assert (waiting.status, order().status) == ("COMPLETED", "WAITING")
    assert finished.history() == history
    assert unseal(login.read_bytes(), SEALED_AS) == b"password"
    assert login.stat().st_mode & 0o777 == 0o600


def test_an_interrupted_rotation_goes_on_from_where_it_was(
    world, ezflow, settings, keys, monkeypatch
):
    for _ in range(5):
        world.start(QUICK)
    settings.EZFLOW_ENCRYPTION_KEYS = keys
    total = key_rotation.count_by_key().total()
    monkeypatch.setattr(key_rotation, "_ROWS_PER_PAGE", 2)

    def interrupt(column, seen, resealed):
        if resealed:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        key_rotation.rotate(key_rotation.Rotation(), interrupt)

    assert ezflow("rotate-keys", "--json")["reencrypted"] == total - 2


def test_unreadable_values_are_reported_and_kept(world, settings, keys):
    corrupt, sound = world.start(QUICK).job, world.start(QUICK, {"n": 1})
    damaged = bytes(corrupt.given.sealed_start)[:-1]
    JobStart.objects.filter(job_id=corrupt.id).update(sealed_start=damaged)
    settings.EZFLOW_ENCRYPTION_KEYS = [new_keys()["EZFLOW_ENCRYPTION_KEYS"]]
    [lost_id], lost = key_ids(), world.start(QUICK, work=False)
    orphan = bytes(lost.job.given.sealed_start)
    settings.EZFLOW_ENCRYPTION_KEYS = keys

    report = unfinished_report()

    assert report["corrupt"] == [f"jobstart.sealed_start:{corrupt.id}"]
    assert (report["valuesByKey"][key_ids()[1]], report["valuesByKey"][lost_id]) == (1, 1)
    corrupt.refresh_from_db()
    assert (bytes(corrupt.given.sealed_start), bytes(lost.job.given.sealed_start)) == (
        damaged,
        orphan,
    )
    settings.EZFLOW_ENCRYPTION_KEYS = keys[:1]
    assert sound.job.start["input"] == {"n": 1}


def test_it_refuses_while_a_worker_still_encrypts_with_another_key(world, ezflow, settings, keys):
    world.start(QUICK)
    sweep()
    settings.EZFLOW_ENCRYPTION_KEYS = keys
    with pytest.raises(CommandError, match="Restart every process"):
        ezflow("rotate-keys")
    assert key_ids()[0] not in key_rotation.count_by_key()

    sweep()
    assert ezflow("rotate-keys", "--json")["reencrypted"]


@pytest.mark.postgres
def test_a_write_under_way_is_neither_waited_for_nor_overwritten(
    transactional_db, world, ezflow, settings, keys
):
    def rotate():
        try:
            return unfinished_report()
        finally:
            connection.close()

    job = world.start(QUICK, {"amount": 1}).job
    job.given.start = {"input": {"amount": 2}}
    settings.EZFLOW_ENCRYPTION_KEYS = keys
    with ThreadPoolExecutor() as other, transaction.atomic():
        job.given.save(update_fields=["sealed_start"])
        assert other.submit(rotate).result(20)["valuesByKey"][key_ids()[1]] == 1

    assert ezflow("rotate-keys", "--json")["reencrypted"] == 1
    job.refresh_from_db()
    assert job.start == {"input": {"amount": 2}}


def test_no_ciphertext_is_kept_where_rotation_would_miss_it():
    fields = [field for model in apps.get_models() for field in model._meta.concrete_fields]
    binary = [field for field in fields if isinstance(field, models.BinaryField)]
    # Its key comes from a form's token, and is none of EZFLOW_ENCRYPTION_KEYS.
    own_key = FormSubmission._meta.get_field("encrypted_response")
    # Every recipient is sent it, so it is not encrypted.
    logo = WorkspaceLogo._meta.get_field("content")
    assert {field for field in binary if not isinstance(field, SealedField)} == {own_key, logo}
    sources = {file for name in package.APPS for file in (ROOT / name).rglob("*.py")}
    sealing = {file.name for file in sources if re.search(r"\bseal\(", file.read_text())}
    # A new name here needs a way to be rotated, or a line in docs/reference/operations.md.
    assert sealing == {
        "encryption.py",
        "key_rotation.py",
        "demo.py",
        "tracking_urls.py",
        "acts_once.py",
        "kept_forms.py",
        "store.py",
    }
