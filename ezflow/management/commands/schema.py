import json
from typing import Any

from ezflow.management import base
from workflows.definition.json_schema import json_schema


class Command(base.Command):
    help = "Print the JSON Schema of a definition."
    requires_system_checks = ()

    def handle(self, **options: Any) -> None:
        self.stdout.write(json.dumps(json_schema(), indent=2))
