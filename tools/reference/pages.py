"""Fills each page's template. A line such as `<!-- calls -->` stands for a generated part."""

import json
import re
from pathlib import Path

from tools.reference import cli, connection_kinds, http_api, nodes, python_api, settings
from tools.reference.markdown import Parts
from workflows.definition.json_schema import json_schema

DOCS = Path(__file__).parents[2] / "docs"
_TEMPLATES = Path(__file__).parent / "templates"


def files() -> dict[Path, str]:
    """Return the text that each generated file should have."""
    schema = json_schema()
    pages = {
        "cli.md": cli.parts(),
        "connection-kinds.md": connection_kinds.parts(),
        "http-api.md": http_api.parts(),
        "nodes.md": nodes.parts(schema["$defs"]),
        "python-api.md": python_api.parts(),
        "settings.md": settings.parts(),
    }
    return {
        DOCS / "workflow.schema.json": json.dumps(schema, indent=1, ensure_ascii=False) + "\n",
        **{DOCS / "reference" / name: _fill(name, parts) for name, parts in pages.items()},
    }


def _fill(name: str, parts: Parts) -> str:
    template = (_TEMPLATES / name).read_text(encoding="utf-8")
    text = re.sub(r"<!-- (\w+) -->", lambda at: "\n\n".join(filter(None, parts[at[1]])), template)
    source = f"the code and tools/reference/templates/{name}"
    return f"<!-- `make docs` writes this page from {source}. Edit those. -->\n\n{text}"
