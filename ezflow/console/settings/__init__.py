"""The Settings section. Operators read the lists, and owners change them."""

from ezflow.console.settings import (
    connections,
    domains,
    invitations,
    keys,
    look,
    members,
    notifications,
    people,
    workspace,
)
from ezflow.console.shell import OWNERS, READ_AND_POST, Page

_CHANGE = (READ_AND_POST, OWNERS)
_CONNECTION = "settings/connections/<slug:mode>/<str:name>/"

PAGES = [
    Page("settings/", members.members, "settings"),
    Page("settings/members/add/", members.add, "member-add", *_CHANGE),
    Page("settings/members/<int:number>/role/", members.change_role, "member-role", *_CHANGE),
    Page("settings/members/<int:number>/remove/", members.remove, "member-remove", *_CHANGE),
    *invitations.PAGES,
    Page("settings/groups/", people.groups, "groups"),
    Page("settings/groups/new/", people.create_group, "group-new", *_CHANGE),
    Page("settings/groups/<int:number>/", people.edit_group, "group", *_CHANGE),
    Page("settings/groups/<int:number>/delete/", people.remove_group, "group-delete", *_CHANGE),
    Page("settings/delegations/", people.delegations, "delegations"),
    Page("settings/delegations/new/", people.delegate, "delegation-new", *_CHANGE),
    Page("settings/delegations/<int:number>/end/", people.end, "delegation-end", *_CHANGE),
    Page("settings/keys/", keys.keys, "keys"),
    Page("settings/keys/new/", keys.create, "key-new", *_CHANGE),
    Page("settings/keys/<int:number>/revoke/", keys.revoke, "key-revoke", *_CHANGE),
    Page("settings/domains/", domains.domains, "domains"),
    Page("settings/domains/add/", domains.add, "domain-add", *_CHANGE),
    Page(
        "settings/domains/<int:number>/verify/", domains.verify, "domain-verify", ["POST"], OWNERS
    ),
    Page("settings/domains/<int:number>/remove/", domains.remove, "domain-remove", *_CHANGE),
    Page("settings/connections/", connections.connections, "connections"),
    Page("settings/new-connection/<str:kind>/", connections.create, "connection-new", *_CHANGE),
    Page(_CONNECTION, connections.edit, "connection", *_CHANGE),
    Page(f"{_CONNECTION}delete/", connections.delete, "connection-delete", *_CHANGE),
    *notifications.PAGES,
    Page("settings/look/", look.look, "look"),
    Page("settings/look/change/", look.change_look, "look-change", *_CHANGE),
    Page("settings/budget/", workspace.budget, "budget"),
    Page("settings/budget/change/", workspace.change_budget, "budget-change", *_CHANGE),
    Page("settings/changes/", workspace.changes, "changes"),
]
