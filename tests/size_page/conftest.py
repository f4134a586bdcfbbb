"""A browser that opens the page of `size --html`."""

import shutil

import pytest

from gpuobj.analysis.size.api import size
from tests.builders import archives
from tests.size_page.inputs import LIBRARIES

BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="package")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=BROWSER_FLAGS)


@pytest.fixture
def show(browser, tmp_path):
    """Opens the page for an input, and afterwards requires that it loaded and broke nothing."""
    path, complaints, requests = tmp_path / "size.html", [], set()
    page = browser.new_page(viewport={"width": 1400, "height": 1000}, offline=True)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.add(request.url))

    def opened(data, address="", width=1400, **keywords):
        size(data, html=path, **keywords)
        page.set_viewport_size({"width": width, "height": 1000})
        page.goto("about:blank")
        page.goto(path.as_uri() + address)
        page.locator("#trail strong").wait_for()
        return page

    yield opened
    page.close()
    assert (complaints, requests) == ([], {path.as_uri()})


@pytest.fixture
def wheel(tmp_path):
    path = tmp_path / "pkg-1.0-py3-none-any.whl"
    path.write_bytes(archives.zip_archive(LIBRARIES))
    return path
