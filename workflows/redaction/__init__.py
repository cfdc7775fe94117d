"""Hides credentials and secret outputs in what the console, the API and the CLI show.

Stored data stays whole, since templates read it.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from uuid import UUID

from workflows.db.pooling import in_chunks
from workflows.definition.credentials import HIDDEN
from workflows.definition.node import Container
from workflows.definition.values import Json, to_json
from workflows.errors import UnreadableError
from workflows.models import Job, Step
from workflows.models.catalog import definition_of
from workflows.outbound.echoes import escaped_forms
from workflows.redaction.credentials import hide_credentials

# A shorter secret is hidden only as a whole word, since it would occur by chance inside others.
_MIN_LENGTH_INSIDE_WORDS = 4
_SHORT_WORD = re.compile(r"\b\w{1,3}\b")


class Redaction:
    """Hides credentials in one Job's data, and the outputs that its nodes list under `secret`."""

    def __init__(self, job: Job) -> None:
        self._job = job

    @staticmethod
    def of(job: Job) -> "Redaction":
        """Return the Job's redaction, cached on the instance so that a page reads secrets once."""
        redaction: Redaction = vars(job).setdefault("_redaction", Redaction(job))
        return redaction

    def hide(self, value: Json) -> Json:
        return hide_credentials(self._secrets.hide(value) if value is not None else None)

    def hide_in_output(self, node_id: str, output: Json) -> Json:
        return hide_credentials(self.hide_secret_outputs(node_id, output))

    def hide_secret_outputs(self, node_id: str, output: Json) -> Json:
        """Hide only what nodes list under `secret`, and guess nothing from names or forms."""
        return None if output is None else self._secrets.hide(self._hide_paths(node_id, output))

    def hide_in_unused_output(self, node_id: str, output: Json, note: str) -> tuple[Json, str]:
        """Hide a node's `secret` in what it was offered but didn't take, and in a note on that."""
        found: list[Json] = []
        for path in self._secret_paths(node_id):
            output = _hide_at(output, path.split("."), found)
        secrets = _Secrets(_scalars_as_text(found))
        return {name: secrets.hide(value) for name, value in output.items()}, secrets.hide(note)

    def hide_secrets(self, value: Json) -> Json:
        """Hide, in the Job's own input or output, the values that nodes list under `secret`."""
        return None if value is None else self._secrets.hide(value)

    def response(self, hide: Callable[[Json], Json]) -> Json:
        """Read the Job's response, with `hide` applied to its body."""
        response = self._job.response
        return response and response | {"body": hide(response["body"])}

    def hide_in_error(self, error: Json) -> Json:
        return error and {
            key: self.hide(v) if key in ("message", "body") else v for key, v in error.items()
        }

    def _hide_paths(self, node_id: str, output: Json) -> Json:
        """Hide by path, which also covers what is too common to find by value, such as `true`."""
        definition = self._job.definition
        # After an upgrade, a step's node may be gone.
        node = definition.node(node_id) if node_id in definition.ids else None
        if isinstance(node, Container) and isinstance(output, dict) and "results" in output:
            body = definition.body(node_id).nodes
            results = [
                {id: self._hide_paths(id, own) if id in body else own for id, own in item.items()}
                for item in output["results"]
            ]
            output = output | {"results": results}
        for path in self._secret_paths(node_id):
            output = _hide_at(output, path.split("."), [])
        return output

    def _secret_paths(self, node_id: str) -> list[str]:
        definition = self._job.definition
        current = definition.node(node_id).secret if node_id in definition.ids else ()
        return [*current, *self._job.moves.secret.get(node_id, ())]

    @cached_property
    def _secrets(self) -> "_Secrets":
        job = self._job
        # A clean-up is given the input and the context of the Job that it cleans up after.
        sources = Job.objects.filter(clean_up__run=job) if job.started_by == "onAbort" else ()
        return _Secrets(
            value
            for each in (job, *sources)
            for paths, job_ids in _secret_paths_in_family(each)
            for value in _secret_values(paths, job_ids)
        )


def _secret_paths_in_family(job: Job) -> Iterator[tuple[dict[str, list[str]], list[UUID]]]:
    """Finds the Jobs whose secrets may have reached this one, through inputs and outputs.

    Yields the `secret` paths by node id, with the Jobs that have them.
    """
    while job.parent_id and (parent := Job.objects.filter(id=job.parent_id).first()):
        job = parent
    family = defaultdict(list)
    if job.status != Job.Status.QUEUED:
        family[job.version_id].append(job.id)
        yield job.moves.secret, [job.id]
    parents = [job.id] if job.has_children else []
    while parents:
        children = Job.objects.filter(run_by__parent_id__in=parents)
        parents = []
        for child in children.only("version", "has_children", "past_moves"):
            family[child.version_id].append(child.id)
            yield child.moves.secret, [child.id]
            parents += [child.id] if child.has_children else []
    for version_id, job_ids in family.items():
        nodes = map(definition_of(version_id).node, definition_of(version_id).ids)
        yield {node.id: node.secret for node in nodes if node.secret}, job_ids


def _secret_values(paths: dict[str, list[str]], job_ids: list[UUID]) -> Iterator[str]:
    if not paths:
        return
    ended = (Step.Status.COMPLETED, Step.Status.FAILED)
    steps = Step.objects.filter(job_id__in=job_ids, node_id__in=paths, status__in=ended)
    for step in in_chunks(steps.only("node_id", "status", "sealed_output", "sealed_error")):
        found: list[Json] = []
        with suppress(UnreadableError):
            # A failed call keeps the answer's body, which may hold what a success's would.
            has_failed = step.status == Step.Status.FAILED
            output = {"body": (step.error or {}).get("body")} if has_failed else step.output
            for path in paths[step.node_id]:
                _hide_at(output, path.split("."), found)
        yield from _scalars_as_text(found)


def _hide_at(value: Json, path: Sequence[str], found: list[Json]) -> Json:
    """Return `value` with what is at `path` hidden, and add that to `found`."""
    if value is None:
        return None
    if not path:
        found.append(value)
        return HIDDEN
    first, rest = path[0], path[1:]
    if isinstance(value, dict):
        # In any case, since a header's name is stored in lower case and seldom written so.
        return {
            key: _hide_at(item, rest, found) if key.lower() == first.lower() else item
            for key, item in value.items()
        }
    if isinstance(value, list):
        if first.isdecimal():
            return [_hide_at(v, rest, found) if str(i) == first else v for i, v in enumerate(value)]
        return [_hide_at(item, path, found) for item in value]
    # Text where the path expects more, such as JSON that came as text/plain, may hold the secret.
    return _hide_at(value, (), found) if isinstance(value, str) and first in value else value


def _scalars_as_text(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _scalars_as_text(item)
    elif isinstance(value, str):
        yield value
    elif type(value) in (int, float):
        yield to_json(value)


class _Secrets:
    """Finds secrets in data. A loop may make thousands, too many for one regular expression."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._forms = {f for each in secrets if each.strip() for f in escaped_forms(each.strip())}
        self._sorted = sorted(self._forms)
        lengths = defaultdict(set)
        for form in self._forms:
            if len(form) >= _MIN_LENGTH_INSIDE_WORDS:
                lengths[form[:_MIN_LENGTH_INSIDE_WORDS]].add(len(form))
        self._lengths = {start: sorted(each, reverse=True) for start, each in lengths.items()}

    def hide(self, value: Json) -> Json:
        if not self._forms:
            return value
        if isinstance(value, str):
            return self._hide_in_text(value)
        if isinstance(value, list):
            return list(map(self.hide, value))
        if isinstance(value, dict):
            return {self._hide_in_text(key): self.hide(item) for key, item in value.items()}
        return HIDDEN if type(value) in (int, float) and to_json(value) in self._forms else value

    def _hide_in_text(self, text: str) -> str:
        if text in self._forms:
            return HIDDEN
        pieces, copied = [], 0
        for start in range(len(text)):
            lengths = self._lengths.get(text[start : start + _MIN_LENGTH_INSIDE_WORDS])
            if lengths and (end := self._end_of_secret(text, start, lengths)):
                # Secrets that overlap are hidden as one.
                if start >= copied:
                    pieces += [text[copied:start], HIDDEN]
                copied = max(copied, end)
        text = "".join([*pieces, text[copied:]])
        return _SHORT_WORD.sub(lambda word: HIDDEN if word[0] in self._forms else word[0], text)

    def _end_of_secret(self, text: str, start: int, lengths: list[int]) -> int | None:
        """Return where the secret that begins at `start` ends. `lengths` has the longest first."""
        for length in lengths:
            if text[start : start + length] in self._forms:
                return start + length
        # An error quotes only the start of a long value.
        cut = text.find("…", start, start + lengths[0])
        if cut > start:
            place = bisect_left(self._sorted, quoted := text[start:cut])
            if place < len(self._sorted) and self._sorted[place].startswith(quoted):
                return cut
        return None
