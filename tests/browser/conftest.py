"""`stowage ui` in a real Chromium, found on PATH. All tests share one browser and one control plane."""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.console import Console
from tests.integration.conftest import _operators, _sweeper, cluster, control_plane, operator, start_operator  # noqa: F401
from tests.support.live.waiting import scaled

_OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_PATIENCE_MS = 1000 * scaled(60)


@pytest.fixture(scope="session")
def browser():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    assert program, "these tests need Chromium on PATH"
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_OFFLINE)


@pytest.fixture
def open_ui(browser, tmp_path):
    """Runs the command with these flags, and opens its page."""
    with ExitStack() as stack:

        def start(*flags, env=None):
            page = browser.new_page(viewport={"width": 1440, "height": 800})
            page.set_default_timeout(_PATIENCE_MS)
            return stack.enter_context(Console(page, tmp_path, flags, env))

        yield start
