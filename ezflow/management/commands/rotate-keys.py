import time
from argparse import ArgumentParser
from collections import Counter
from typing import Any

from django.core.management import CommandError

from ezflow.management import base
from ezflow.management.commands.demo import SEALED_AS
from ezflow.operations.key_rotation import Rotation, count_by_key, rotate
from workflows.db.encryption import key_id_of, key_ids

# A row that is locked is skipped, and tried again in the next pass.
_PASSES = 3
_CORRUPT_SHOWN = 20
_STILL_NEEDED = "An old key is still needed by backups made with it."


def _key_status(key_id: str, values: int) -> str:
    if key_id == key_ids()[0]:
        return "encrypts"
    if key_id not in key_ids():
        return "NOT in EZFLOW_ENCRYPTION_KEYS"
    return "must stay" if values else "no stored value needs it"


class Command(base.Command):
    help = "Re-encrypt all stored data under the first of EZFLOW_ENCRYPTION_KEYS."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--check", action="store_true", help="only count the data that each key encrypts"
        )
        base.add_json_option(parser)

    def handle(self, check: bool, **options: Any) -> None:
        base.require_schema()
        data = base.data_dir()
        self._login = data.demo_login if data and data.demo_login.exists() else None
        self._quiet_until = time.monotonic() + 1
        rotation, counts = Rotation(), self._count() if check else Counter[str]()
        for _ in range(0 if check else _PASSES):
            rotate(rotation, self._show_progress)
            if self._login:
                rotation.reseal_file(self._login, SEALED_AS)
            counts = self._count()
            if sum(counts[key_id] for key_id in key_ids()[1:]) <= len(rotation.corrupt):
                break
        self._report(rotation, counts)
        if left := counts.total() - counts[key_ids()[0]]:
            raise CommandError(f"{left:,} values are not under the first key. Remove no key yet.")

    def _count(self) -> Counter[str]:
        files = [key_id_of(self._login.read_bytes())] if self._login else []
        return count_by_key() + Counter(files)

    def _show_progress(self, column: str, seen: int, resealed: int) -> None:
        if time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + 1
            self.stderr.write(f"{column}: {seen:,} rows read, {resealed:,} re-encrypted", str)

    def _report(self, rotation: Rotation, counts: Counter[str]) -> None:
        keys = {key_id: counts[key_id] for key_id in (*key_ids(), *counts)}
        corrupt = sorted(rotation.corrupt)
        rows = [(key_id, f"{n:,}", _key_status(key_id, n)) for key_id, n in keys.items()]
        lines = [
            f"Re-encrypted {rotation.resealed:,} values.",
            base.table([("KEY", "VALUES", ""), *rows]),
            *(f"Corrupt, and kept as it is: {place}" for place in corrupt[:_CORRUPT_SHOWN]),
            *([_STILL_NEEDED] if key_ids()[1:] else []),
        ]
        data = {"reencrypted": rotation.resealed, "valuesByKey": keys, "corrupt": corrupt}
        self.report(data, "\n".join(lines))
