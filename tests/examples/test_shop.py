"""examples/shop, run by its one command and used in a browser."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest

from tests.support.installations import ROOT
from tests.support.processes import Process, free_port, wait_until

SHOP = ROOT / "examples" / "shop"
OFFER = SHOP / "angebot.pdf"


def lines_of(name, matching=r"\S"):
    lines = (SHOP / name).read_text("utf-8").splitlines()
    return [line for line in lines if re.search(matching, line)]


def test_the_integration_is_short():
    workflow = lines_of("purchase-order.yaml", matching="")
    python = [
        *lines_of("purchasing/approval.py"),
        *lines_of("purchasing/views.py", r"\b(submit|state_of)\b"),
        *lines_of("shop/settings.py", r"ezflow|EZFLOW"),
        *lines_of("shop/urls.py", "ezflow"),
    ]
    assert len(workflow) <= 40
    assert len(python) <= 25
    assert max(map(len, workflow + python)) <= 100
    assert not lines_of("purchasing/models.py", "ezflow") + lines_of(
        "purchasing/views.py", "ezflow"
    )


@pytest.fixture
def shop(tmp_path):
    port = free_port()
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT)}
    env |= {"PORT": str(port), "SHOP_DATA_DIR": str(tmp_path)}
    process = Process([sys.executable, SHOP / "manage.py", "runshop"], tmp_path / "log", env=env)
    try:
        process.start().wait_for_output("/flows/mailbox/")
        yield f"http://127.0.0.1:{port}"
    finally:
        process.stop(signal.SIGKILL)
    assert "Traceback" not in process.log


@pytest.mark.processes
@pytest.mark.slow
def test_an_order_is_sent_back_once_and_then_approved_by_three(page, shop):
    page.set_viewport_size({"width": 390, "height": 800})
    sessions = {}

    def log_in(name, path="/orders/1/"):
        page.context.clear_cookies()
        page.context.add_cookies(sessions.get(name, []))
        page.goto(shop + path)
        if name not in sessions:
            page.get_by_label("Benutzername").fill(name)
            page.get_by_label("Passwort").fill("shop")
            page.keyboard.press("Enter")
            page.wait_for_url(shop + path)
            sessions[name] = page.context.cookies()

    def see(text):
        """Reload until the workers have got that far."""
        wait_until(lambda: text in page.request.get(page.url).text(), text, timeout=60)
        page.goto(page.url)
        assert text in page.inner_text("body")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    def submit(total):
        page.get_by_label("Artikel").fill("12 Schreibtische")
        page.get_by_label("Betrag").fill(total)
        page.get_by_label("Angebot").set_input_files(OFFER)
        press("Zur Freigabe einreichen")
        see("Wartet auf Freigabe")

    def press(name):
        with page.expect_navigation():
            page.get_by_role("button", name=name).click()
        # The page reloads itself until then.
        page.locator(".state", has_not_text="In Bearbeitung").wait_for(timeout=60_000)

    log_in("einkauf", "/")
    submit("7200")
    assert not page.get_by_role("button", name="Genehmigen").count()

    log_in("leitung", "/flows/inbox/delegation/")
    page.get_by_label("Letzter Tag").fill("2999-01-01")
    page.get_by_role("button", name="Vertretung ändern").click()
    page.get_by_text(re.compile("vertretung entscheidet .* 2999")).wait_for()

    log_in("vertretung")
    see("Sie vertreten bei dieser Anfrage")
    with page.expect_download() as download:
        page.get_by_role("link", name="angebot.pdf").click()
    assert Path(download.value.path()).read_bytes() == OFFER.read_bytes()
    page.get_by_label("Kommentar").fill("Zu teuer")
    press("Zurückgeben")

    log_in("einkauf")
    see("Zur Überarbeitung zurückgegeben")
    see("Zu teuer")
    submit("6400")

    for name in ("vertretung", "finanzen", "technik"):
        log_in(name)
        see("Genehmigen")
        assert "6.400,00 €" in page.inner_text("h1")
        press("Genehmigen")
    see("Bestellt")

    log_in("admin", "/flows/mailbox/")
    see("Bestellung: 12 Schreibtische für 6.400,00 €")
    assert page.inner_text("body").count("lieferant@example.com") == 1
