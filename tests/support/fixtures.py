"""Fixtures for real servers, real EzFlow processes and a real browser."""

import os
from contextlib import contextmanager

import pytest

from tests.support.installations import Embedded, Stack
from tests.support.processes import MissingProgramError, find_program
from tests.support.servers import PostgresServer, RedisServer, postgres_programs
from tests.support.smtp import SmtpServer
from tests.support.templates import POSTGRES_TEMPLATE, copy_data_directory, fill_cluster


@contextmanager
def skipping_if_missing():
    try:
        yield
    except MissingProgramError as error:
        if os.environ.get("CI") == "true":
            pytest.fail(f"CI allows no skip. {error}", pytrace=False)
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def postgres_server(kept_between_runs):
    """It has the migrated database `POSTGRES_TEMPLATE`."""
    with skipping_if_missing():
        cluster = kept_between_runs("postgres", fill_cluster, postgres_programs())
    with PostgresServer(copy_of=cluster / "data") as server:
        yield server


@pytest.fixture
def redis_server():
    with skipping_if_missing(), RedisServer() as server:
        yield server


@pytest.fixture
def smtp_server():
    with SmtpServer() as server:
        yield server


_DISABLED_FEATURES = (
    # This list replaces Playwright's own, from which these come.
    "AimEnabled,AvoidCorsURLLoaderRestartOnRedirect,AvoidUnnecessaryBeforeUnloadCheckSync,"
    "DestroyProfileOnBrowserClose,HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,LensOverlay,"
    "MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch,"
    # These build a new frame for each page, and draw the browser's own toolbar.
    "RenderDocument,ProactivelySwapBrowsingInstance,InitialWebUI,WebUIOmniboxPopup,"
    "WebUIOmniboxAimPopup,WebUIReloadButton"
)
# With fewer processes and features, each page load is cheaper.
_CHROMIUM_ARGS = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--in-process-gpu",
    "--disable-site-isolation-trials",
    "--enable-features=NetworkServiceInProcess2,CDPScreenshotNewSurface",
    f"--disable-features={_DISABLED_FEATURES}",
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright  # Slow to import, and few runs need it.

    with skipping_if_missing():
        chromium = find_program(
            "chromium",
            "chromium-browser",
            "google-chrome",
            "Google Chrome",
            also_in=["/Applications/Google Chrome.app/Contents/MacOS"],
            install="apt install chromium, or brew install --cask google-chrome",
        )
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright runs an event loop on this thread, which Django would take for async code.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        with playwright.chromium.launch(executable_path=chromium, args=_CHROMIUM_ARGS) as browser:
            yield browser


@pytest.fixture
def console_errors():
    """What `page` logged as errors. A test that expects one, such as a 404, clears the list."""
    errors = []
    yield errors
    assert not errors, "The browser's console showed errors."


@pytest.fixture
def page(browser, console_errors):
    def record(message):
        if message.type == "error":
            console_errors.append(f"{message.text} ({message.location['url']})")

    with browser.new_context() as context:
        page = context.new_page()
        page.on("console", record)
        page.on("pageerror", lambda error: console_errors.append(str(error)))
        yield page


@contextmanager
def showing_logs(installation):
    with installation:
        yield installation
    for name, log in installation.logs().items():
        print(f"--- {name}\n{log}")  # pytest shows this if the test failed.


@pytest.fixture
def blank_stack(tmp_path, postgres_server, redis_server, smtp_server):
    """The Procfile's processes, not yet started, with an empty database."""
    with showing_logs(Stack(tmp_path, postgres_server, redis_server, smtp_server.url)) as stack:
        yield stack


@pytest.fixture
def stack(tmp_path, postgres_server, redis_server, smtp_server):
    """The Procfile's processes, not yet started, mailing to `smtp_server`. The tables exist."""
    servers = (postgres_server, redis_server, smtp_server.url)
    with showing_logs(Stack(tmp_path, *servers, template=POSTGRES_TEMPLATE)) as stack:
        yield stack


@pytest.fixture
def blank_embedded(tmp_path):
    """An embedded installation, not yet started, with no data directory."""
    with showing_logs(Embedded(tmp_path)) as embedded:
        yield embedded


@pytest.fixture
def embedded(blank_embedded, sqlite_template):
    """An embedded installation, not yet started. The tables exist."""
    copy_data_directory(sqlite_template, blank_embedded.directory / ".ezflow")
    return blank_embedded
