"""The API for groups and delegations."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field
from rest_framework.request import Request
from rest_framework.response import Response
from typing_extensions import TypedDict

from waits import models
from waits.recipients import delegations, groups
from workflows.api.base import ApiView
from workflows.api.fields import Fields, Searchable
from workflows.api.openapi import Operation
from workflows.api.pagination import Page, PageQuery, page_of
from workflows.definition.fields import Address
from workflows.definition.timestamps import TimeError, to_datetime
from workflows.definition.values import format_time


class Group(TypedDict):
    name: str
    members: list[str]


class GroupBody(Fields):
    members: Annotated[list[Address], Field(max_length=groups.MAX_GROUP_SIZE)]


Delegation = TypedDict("Delegation", {"from": str, "to": str, "starts": str, "ends": str})


def parse_moment(text: str) -> datetime:
    advice = "Write a time with its offset, such as 2027-08-01T00:00:00+02:00."
    try:
        moment = to_datetime(text)
    except TimeError as error:
        raise ValueError(f"It {error}. {advice}") from None
    if moment.tzinfo is None or not 1970 <= moment.year < 9999:
        raise ValueError(advice)
    return moment


def _checked_moment(text: str) -> str:
    parse_moment(text)
    return text


class DelegationBody(Fields):
    to: Searchable
    starts: Annotated[str, AfterValidator(_checked_moment)] | None = None
    ends: Annotated[str, AfterValidator(_checked_moment)]


def describe_group(group: models.Group) -> Group:
    return Group(name=group.name, members=group.members)


def describe_delegation(delegation: models.Delegation) -> Delegation:
    return {
        "from": delegation.delegator,
        "to": str(delegation.to),
        "starts": format_time(delegation.starts),
        "ends": format_time(delegation.ends),
    }


class GroupsView(ApiView):
    @Operation("listGroups", "List the groups", {200: Page[Group]}, query=PageQuery)
    def get(self, request: Request) -> Response:
        rows = self.own(models.Group)
        return Response(page_of(request, self.query(PageQuery), rows, ["name"], describe_group))


class GroupView(ApiView):
    @Operation("getGroup", "Show a group", {200: Group})
    def get(self, request: Request, name: str) -> Response:
        return Response(describe_group(groups.get_group(self.workspace, self.mode, name)))

    @Operation(
        "putGroup",
        "Create or replace a group",
        {200: Group, 201: Group},
        body=GroupBody,
        sample={"members": ["ops@example.com", "finance@example.com"]},
    )
    def put(self, request: Request, name: str) -> Response:
        """Whoever is left out loses their say in open approvals."""
        created = groups.put_group(self.workspace, self.mode, name, self.body(GroupBody).members)
        group = groups.get_group(self.workspace, self.mode, name)
        return Response(describe_group(group), status=201 if created else 200)

    @Operation("deleteGroup", "Delete a group", {204: None})
    def delete(self, request: Request, name: str) -> Response:
        groups.delete_group(self.workspace, self.mode, name)
        return Response(status=204)


class DelegationsView(ApiView):
    @Operation(
        "listDelegations",
        "List the delegations that have not ended",
        {200: Page[Delegation]},
        query=PageQuery,
    )
    def get(self, request: Request) -> Response:
        rows, query = delegations.delegations_of(self.workspace, self.mode), self.query(PageQuery)
        return Response(page_of(request, query, rows, ["delegator"], describe_delegation))


class DelegationView(ApiView):
    @Operation("getDelegation", "Show a person's delegation", {200: Delegation})
    def get(self, request: Request, address: str) -> Response:
        delegation = delegations.get_delegation(self.workspace, self.mode, address)
        return Response(describe_delegation(delegation))

    @Operation(
        "putDelegation",
        "Let someone decide for a person",
        {200: Delegation},
        body=DelegationBody,
        sample={
            "to": "lead@example.com",
            "starts": "2099-08-01T00:00:00Z",
            "ends": "2099-08-15T00:00:00Z",
        },
    )
    def put(self, request: Request, address: str) -> Response:
        """It replaces the one that they had, and covers their open approvals too."""
        body = self.body(DelegationBody)
        starts, ends = parse_moment(body.starts) if body.starts else None, parse_moment(body.ends)
        delegation = delegations.set_delegation(
            self.workspace, self.mode, address, body.to, starts, ends=ends
        )
        return Response(describe_delegation(delegation))

    @Operation("endDelegation", "End a person's delegation", {204: None})
    def delete(self, request: Request, address: str) -> Response:
        delegations.end_delegation(self.workspace, self.mode, address)
        return Response(status=204)
