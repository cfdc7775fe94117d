from argparse import ArgumentParser
from collections import Counter
from typing import Any

from ezflow.management import base
from ezflow.operations.retention import prune_for_a_while


class Command(base.Command):
    help = "Delete Jobs and events that are past their retention, as the workers do every hour."

    def add_arguments(self, parser: ArgumentParser) -> None:
        base.add_json_option(parser)

    def handle(self, **options: Any) -> None:
        base.require_schema()
        deleted = Counter[str]()
        place: int | None = 0
        while place is not None:
            place = prune_for_a_while(place, deleted)
        counts = ", ".join(f"{name}: {count:,}" for name, count in (+deleted).items())
        self.report(+deleted, f"Deleted {counts or 'nothing'}.")
