"""The part of the `flows` fixture that loads definitions and stubs what they call."""

import glob
import inspect
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import time_machine

from ezflow.management.definitions import check_file, check_source, in_saving_order
from ezflow.notifications.subscriptions import parse_subscription, put_subscription
from ezflow.testing import chats, child_stubs, connections, storage
from ezflow.testing.http_stubs import Answer, StubNetwork
from waits.recipients.groups import put_group
from workflows import catalog
from workflows.definition import steps
from workflows.definition.error_messages import suggestion
from workflows.definition.values import Json, to_json
from workflows.models import Job
from workflows.models.catalog import latest_definition
from workflows.workspaces.domains import trust_domain
from workflows.workspaces.models import MAX_BUDGET, Connection, Workspace
from workflows.workspaces.tenants import create_workspace

TRUSTED_DOMAIN = "example.com"


class Setup:
    """These methods prepare a test, before its Jobs start."""

    def __init__(self, clock: time_machine.Traveller, directories: Sequence[Path]) -> None:
        self._clock, self._directories = clock, directories
        self._replaced: dict[str, steps.Step | None] = {}
        self._steps_called: set[str] = set()
        self._has_started_a_job = False
        # The workflows with a schedule that a long skip has left out.
        self._passed_over: set[str] = set()
        self.use_workspace("default")

    def use_workspace(self, slug: str) -> None:
        """Work in a workspace other than `default`. Call it before anything else."""
        found = Workspace.objects.filter(slug=slug).first()
        self.workspace = found or create_workspace(slug, budget=MAX_BUDGET)
        trust_domain(self.workspace, TRUSTED_DOMAIN)
        self._slack = chats.Slack(self.workspace.id)
        self._whatsapp = chats.WhatsApp(self.workspace.id)
        self._network = StubNetwork(
            {chats.SLACK_HOST: self._slack, chats.WHATSAPP_HOST: self._whatsapp}
        )

    def load(self, *sources: str | Path | dict[str, Json]) -> None:
        """Save definitions, and make the connections that they name.

        A source is a path or a glob (beside the test, or from pytest's root), YAML text of more
        than one line, or a dict.
        """
        __tracebackhide__ = True
        files = []
        for source in sources:
            if isinstance(source, dict) or "\n" in str(source):
                text = to_json(source) if isinstance(source, dict) else str(source)
                files.append(check_source("The definition", text.encode(), self.workspace.slug))
            else:
                files += [check_file(path, self.workspace.slug) for path in self._paths(source)]
        if errors := [line for file in files if file.errors for line in file.messages()]:
            raise AssertionError("\n".join(errors))
        for file in in_saving_order(files):
            definition = catalog.save_workflow(self.workspace, file.source).version.definition
            for name, kind, base_url in connections.connections_named(definition):
                if not Connection.objects.filter(workspace=self.workspace, name=name).exists():
                    self.connect(name, kind, base_url=base_url)
            nodes = connections.written_nodes(definition.document)
            self._steps_called |= {node["step"] for node in nodes if node["type"] == "PYTHON"}
        for file in files:
            if file.slug and child_stubs.step_name(file.slug) in self._replaced:
                self._save_stand_in(file.slug)

    def connect(
        self, name: str, kind: str, *, base_url: str | None = None, settings: Json = None
    ) -> None:
        """Make a connection that `load` can't infer, because its name or host is a template.

        The kinds `http`, `mailbox`, `slack` and `whatsapp` need no `settings`. Other kinds do.
        """
        connections.connect(self.workspace, name, kind, base_url, settings)

    def stub(self, step: str, result: object = None) -> list[dict[str, Json]]:
        """Replace a Python step, and return a list that collects the arguments of its calls.

        `result` is a value to return, an exception to raise, or a function of `(ctx, **args)`. If
        the step is not registered, stub it before `load`, and load its workflow before any Job
        starts.
        """
        __tracebackhide__ = True
        made: list[dict[str, Json]] = []

        def stubbed(ctx: steps.StepContext, /, **args: Json) -> object:
            made.append(args)
            if isinstance(result, type) and issubclass(result, BaseException):
                raise result
            if isinstance(result, BaseException):
                raise result
            return result(ctx, **args) if callable(result) else result

        real = self._replaced.setdefault(step, steps.registered.get(step))
        anywhere = frozenset([steps.EVERY_WORKSPACE]), frozenset(["live", "test"])
        model = real or steps.Step(step, stubbed, inspect.signature(stubbed), *anywhere)
        steps.registered[step] = replace(model, function=stubbed)
        self._refuse_unused_stubs()
        return made

    def stub_child(self, workflow: str, result: object = None) -> list[Json]:
        """Replace a child workflow, and return a list that collects its inputs.

        `result` is its output, an exception, or a function of its input. You may call it before or
        after `load`.
        """
        inputs: list[Json] = []

        def run(ctx: steps.StepContext, input: Json) -> Json:
            inputs.append(input)
            if isinstance(result, BaseException):
                raise result
            return {"output": result(input) if callable(result) else result}

        self._steps_called.add(child_stubs.step_name(workflow))
        self.stub(child_stubs.step_name(workflow), run)
        self._save_stand_in(workflow)
        return inputs

    def _save_stand_in(self, slug: str) -> None:
        real = latest_definition(self.workspace.id, slug)
        catalog.save_workflow(self.workspace, child_stubs.stand_in(slug, real))

    def stub_http(
        self,
        url: str,
        json: Json = None,
        *,
        status: int = 200,
        headers: dict[str, str] | None = None,
    ) -> None:
        """Set the answer to the HTTP calls that match `url`, such as `"POST /refunds"`.

        `url` matches the end of a URL, `*` matches anything, and the method is optional. Bytes in
        place of `json` are sent as they are. The latest matching stub wins, and a call with no stub
        gets 200 and `{}`.
        """
        self._network.stubs.append((url, Answer({} if json is None else json, status, headers)))

    def group(self, name: str, *members: str) -> None:
        """Create a group of these addresses, or replace its members."""
        put_group(self.workspace, "live", name, members)

    def store(self, key: Any, value: object, *, workflow: str | None = None) -> None:
        """Set a value in a workflow's storage, or without `workflow` in the workspace's."""
        storage.store(self.workspace, workflow, key, value)

    def subscribe(self, name: str, *events: str, **options: Json) -> str | None:
        """Subscribe a `url=`, `email=` or `slack=` to notifications, and return a URL's secret.

        `workflows=` narrows the subscription. `@ezflow.on` handlers run without one.
        """
        __tracebackhide__ = True
        given = parse_subscription(list(events), **options)
        return put_subscription(self.workspace, "live", name, given).secret

    def _paths(self, pattern: str | Path) -> list[str]:
        __tracebackhide__ = True
        for directory in self._directories:
            if (directory / pattern).is_file():
                return [str(directory / pattern)]
            if found := sorted(glob.glob(str(pattern), root_dir=directory, recursive=True)):
                return [str(directory / path) for path in found]
        places = " or ".join(dict.fromkeys(map(str, self._directories)))
        raise AssertionError(f"There is no file {str(pattern)!r} in {places}.")

    def _refuse_unused_stubs(self) -> None:
        """Once a Job has started, refuse a stub of no step. A typo would let the real one run."""
        __tracebackhide__ = True
        for name, real in self._replaced.items():
            if real is None and name not in self._steps_called and Job.objects.exists():
                hint = suggestion(name, self._steps_called)
                raise AssertionError(f"The stub {name!r} stands for no step.{hint}")

    def _unstub(self) -> None:
        for name, real in self._replaced.items():
            if real:
                steps.registered[name] = real
            else:
                del steps.registered[name]
