"""Chromium, for the tests that LASSOFLOW_TEST_BROWSER=1 turns on."""

import os
import shutil
from pathlib import Path

import pytest

SCREENSHOTS = Path(__file__).resolve().parents[2] / "build" / "screenshots"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module", autouse=True)
def browser():
    if not os.environ.get("LASSOFLOW_TEST_BROWSER"):
        pytest.skip("set LASSOFLOW_TEST_BROWSER=1 to open the pages in Chromium")
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "chromium is not on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", *OFFLINE])


@pytest.fixture
def page(browser, request):
    """It reaches only the test's own servers and files, and leaves a screenshot behind."""
    page = browser.new_page(viewport={"width": 1280, "height": 950})
    page.set_default_timeout(90_000)
    ours = "file:", "blob:", "data:"
    if "stack" in request.fixturenames:
        stack = request.getfixturevalue("stack")
        ours += f"{stack.mlflow_url}/", f"{stack.prefect_url}/"
    # MLflow's assistant would have its server look for language models on this machine.
    page.route(lambda url: "/assistant/" in url or not url.startswith(ours), lambda r: r.abort())
    yield page
    page.screenshot(path=SCREENSHOTS / f"{request.node.name}.png", full_page=True)
    page.close()
