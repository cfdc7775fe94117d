"""A real browser, through a TLS proxy, under a path prefix."""

import http.client
import re
import ssl
from urllib.parse import urldefrag, urlsplit

import pytest

from ezflow.conf.datadir import new_keys
from tests.support.http import HttpServer

pytestmark = pytest.mark.slow

# Pages that differ only in an id or a workflow's slug are alike.
ID = re.compile(r"[0-9a-f-]{36}|\d+|(?<=/workflows/)(?!new/)[\w-]+")


def forward_to(port):
    """As a proxy does by default: it changes the Host, and says nothing of the scheme."""

    def answer(request):
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        upstream = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        upstream.request(request.method, request.path.removeprefix("/flows"), request.body, headers)
        with upstream.getresponse() as response:
            request.peer.send_response_only(response.status)
            for header in response.getheaders():
                if header[0] != "Transfer-Encoding":
                    request.peer.send_header(*header)
            request.peer.end_headers()
            request.peer.wfile.write(response.read())

    return answer


def visit_every_kind_of_page(page, base_url, *paths):
    pending, seen = [base_url + path for path in paths], set()
    while pending:
        url = urldefrag(pending.pop()).url
        kind = ID.sub("", urlsplit(url).path)
        if kind in seen or urlsplit(url).hostname != "localhost":
            continue
        seen.add(kind)
        assert url.startswith(f"{base_url}/")
        response = page.request.get(url, ignore_https_errors=True)
        assert response.status == 200, url
        if response.headers["content-type"].startswith("text/html"):
            policy = page.goto(url).headers["content-security-policy"]
            assert "default-src 'none'" in policy, url
            assert "unsafe" not in policy or "sandbox" in policy, url
            pending += page.evaluate("[...document.links].map(link => link.href)")
    return seen


def test_every_page_works_under_its_policy(embedded, page, console_errors, localhost_certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(localhost_certificate)
    debugger = page.context.new_cdp_session(page)
    debugger.send("Security.setIgnoreCertificateErrors", {"ignore": True})
    with HttpServer(context) as proxy:
        proxy.default = forward_to(embedded.port)
        base_url = embedded.env["EZFLOW_BASE_URL"] = f"https://localhost:{proxy.port}/flows"
        password = re.search(r"Password +(\S+)", embedded.start("demo").server.log)[1]

        page.goto(f"{base_url}/mailbox/")
        page.get_by_label("Email address").fill("ops@example.com")
        page.get_by_label("Password").fill(password)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Refund approval").wait_for()
        assert {(c["path"], c["secure"]) for c in page.context.cookies()} == {("/flows/", True)}

        seen = visit_every_kind_of_page(page, base_url, "/mailbox/", "/password/", "/admin/?all")
        assert {"/flows/admin/auth/user//change/", "/flows/admin/ezflow/console/"} < seen
        page.goto(f"{base_url}/api/v1/docs")
        page.get_by_text("Start a Job").click()
        page.get_by_text("Idempotency-Key").wait_for()

        page.goto(f"{base_url}/mailbox/")
        page.get_by_role("link", name="Refund approval").click()
        link = page.frame_locator("iframe").get_by_role("link", name="Approve")
        page.goto(link.get_attribute("href"))
        page.get_by_role("button", name="Approve").click()
        page.get_by_role("heading", name="You approved").wait_for()
        # The mail's sandbox blocks the scripts that Playwright itself puts into a frame.
        console_errors[:] = [error for error in console_errors if "is sandboxed" not in error]
        assert console_errors == []

        assert "max-age" in page.goto(f"{base_url}/").headers["strict-transport-security"]
        page.evaluate("document.body.innerHTML = '<button onclick=window.ran=1>x</button>'")
        page.get_by_role("button").click()
        assert page.evaluate("window.ran") is None
        console_errors.clear()
    assert all(r.path.startswith(("/flows/", "/favicon.ico")) for r in proxy.requests)

    plain = {"X-Forwarded-Proto": "http"}
    assert (
        embedded.request("GET", "/login/", headers=plain).headers["Location"]
        == f"{base_url}/login/"
    )
    for headers in ({}, plain):
        assert embedded.request("GET", "/healthz", headers=headers).status == 200
        assert embedded.request("POST", "/api/v1/events", headers=headers).status == 401


def test_the_deployment_check_is_clean(embedded, postgres_server, redis_server, smtp_server):
    embedded.env |= {
        **new_keys(),
        "DATABASE_URL": postgres_server.url(),
        "REDIS_URL": redis_server.url,
        "EMAIL_URL": smtp_server.url,
        "EZFLOW_BASE_URL": "https://example.com/flows",
    }
    assert "no issues" in embedded.cli("check", "--deploy", "--fail-level=INFO").stdout
