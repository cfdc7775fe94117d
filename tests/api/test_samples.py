"""What "Try it out" on the API's page sends, if one types only the path's parameters."""

from urllib.parse import urlencode

from tests.console.stories import BROKEN
from tests.support.api import Api
from tests.support.http import reply
from workflows.api.api_docs import generate_document

CALL = """
slug: call
nodes: [{id: pay, type: HTTP, method: POST, url: "{{ input.url }}"}]
"""


class Page:
    def __init__(self, world):
        self.world, self.tried = world, set()
        self.api = Api(world.workspace, scopes=("admin", "decide"))
        self.calls = {
            call["operationId"]: (method, path, call)
            for path, item in generate_document()["paths"].items()
            for method, call in item.items()
        }

    def execute(self, operation, **in_path):
        """Send the sample of each media type, with the parameters that the page fills in."""
        method, path, call = self.calls[operation]
        query = {}
        for each in call.get("parameters", ()):
            if "examples" in each:
                filled = in_path if each["in"] == "path" else query
                filled[each["name"]] = each["examples"]["Sample"]["value"]
        for media_type, content in call["requestBody"]["content"].items():
            is_file = content["schema"].get("format") == "binary"
            body = b"%PDF" if is_file else content["examples"]["Sample"]["value"]
            address = f"{path[1:].format(**in_path)}?{urlencode(query)}"
            response = self.api.call(method.upper(), address, body, media_type)
            assert response.status_code < 300, (operation, response.text)
        self.tried.add(operation)
        self.world.work()
        return response.json()


def test_every_sample_works_as_shown(world, http_server):
    page = Page(world)
    assert page.execute("saveWorkflow")["warnings"] == []
    job = page.execute("startJob", slug="sample-approval")["id"]
    [wait] = world.api.all("waits")
    for operation in ("extendWait", "resendWait", "decideApproval"):
        page.execute(operation, id=wait["id"])
    assert world.api.get(f"jobs/{job}").json()["status"] == "COMPLETED"

    page.execute("startJob", slug="sample-approval")
    page.execute("upgradeJobs", slug="sample-approval")
    page.execute("reassignWait", id=world.api.all("waits?status=open")[0]["id"])
    page.execute("cancelSession")
    page.execute("retryJob", id=world.start(BROKEN).id)
    http_server.script(reply(500))
    page.execute("resolveJob", id=world.start(CALL, {"url": http_server.url}).id)

    for operation in ("saveConnection", "saveSubscription", "putGroup"):
        page.execute(operation, name="mine")
    page.execute("putDelegation", address="ops@example.com")
    for operation in ("createAsk", "postEvents", "uploadFile", "putWorkspace", "eraseAddress"):
        page.execute(operation)

    assert page.tried == {name for name, (*_, call) in page.calls.items() if "requestBody" in call}
