from argparse import ArgumentParser
from collections import Counter
from typing import Any

from ezflow.management import base
from ezflow.operations.retention import prune_for_a_while


def _counts(deleted: Counter[str]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in (+deleted).items()) or "nothing"


class Command(base.Command):
    help = "Delete Jobs and events that are past their retention. Workers do this every hour."

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_json_option(parser)

    def handle(self, **options: Any) -> None:
        base.require_schema()
        deleted = Counter[str]()
        cursor = 0
        while (next_cursor := prune_for_a_while(cursor, deleted)) is not None:
            cursor = next_cursor
            self.stderr.write(f"Deleted so far: {_counts(deleted)}", str)
        self.report(+deleted, f"Deleted {_counts(deleted)}.")
