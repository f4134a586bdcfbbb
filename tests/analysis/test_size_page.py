"""The HTML page: what is in the file, and what it does in a browser."""

import base64
import gzip
import json
import re
import shutil

import pytest

from gpuobj import GpuobjError, RequestError
from gpuobj.analysis.size.api import size
from tests.builders import archives, nvidia
from tests.command import run

SCRIPT = "</script><script>window.hacked=1</script>"
MARKUP = '<a href="#x">link</a><img src=x onerror="window.hacked=1">'
KERNELS = [
    nvidia.Kernel(SCRIPT, code_bytes=90_000),
    nvidia.Kernel(MARKUP, code_bytes=80_000),
    nvidia.Kernel("_Z4fillIfEvPT_", code_bytes=70_000),
    nvidia.Kernel("_Z4fillIiEvPT_", code_bytes=60_000),
    *(nvidia.Kernel(f"small_{number:02}", code_bytes=16 * number) for number in range(1, 61)),
]
FATBIN = nvidia.fatbin(
    nvidia.cubin_entry(nvidia.cubin(KERNELS, sm=90), sm=90),
    nvidia.cubin_entry(nvidia.cubin(KERNELS[2:4], sm=80), sm=80),
)
BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def data_in(path):
    packed = re.search(r'<script id="data"[^>]*>([^<]*)<', path.read_text("utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def test_the_command_writes_a_page_without_markup_from_the_input(tmp_path):
    path = tmp_path / "size.html"
    assert run("size", "-", "--html", path, stdin=FATBIN).status == 0
    text = path.read_text("utf-8")
    assert "hacked" not in text
    assert "default-src 'none'" in text
    assert "unsafe" not in re.search("<meta http-equiv[^>]*>", text)[0]
    assert SCRIPT in [label[0] for label in data_in(path)["labels"]]


def test_the_page_changes_nothing_in_the_answer(tmp_path):
    assert size(FATBIN, html=tmp_path / "size.html") == size(FATBIN)


@pytest.mark.parametrize("bound", ["MOST_KERNELS", "MOST_CELLS"])
def test_what_is_beyond_a_bound_is_folded(tmp_path, monkeypatch, bound):
    monkeypatch.setattr(f"gpuobj.analysis.size.page_data.{bound}", 10)
    size(FATBIN, html=tmp_path / "size.html")
    data = data_in(tmp_path / "size.html")
    assert len(data["labels"]) <= 11
    assert sum(cell[3] for cell in data["cells"]) == len(FATBIN)
    assert "kernels are folded" in data["warnings"][0]


def test_the_page_never_replaces_an_input(tmp_path):
    path = tmp_path / "a.fatbin"
    path.write_bytes(FATBIN)
    with pytest.raises(RequestError, match="is an input"):
        size(path, html=path)
    assert path.read_bytes() == FATBIN


def test_a_page_that_cannot_be_written_is_an_error(tmp_path):
    with pytest.raises(GpuobjError, match=r"size\.html"):
        size(FATBIN, html=tmp_path / "missing" / "size.html")


@pytest.fixture(scope="module")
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
    path, complaints, requests = tmp_path / "size.html", [], []
    page = browser.new_page(viewport={"width": 1400, "height": 1000}, offline=True)
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))

    def opened(data):
        size(data, html=path)
        page.goto(path.as_uri())
        page.locator("#trail button").wait_for()
        return page

    yield opened
    page.close()
    assert (complaints, requests) == ([], [path.as_uri()])


def names_in_table(page):
    return page.locator("#kernels summary").all_text_contents()


def boxes(page):
    return [text.split("  ")[0] for text in page.locator("#treemap .slicetext").all_text_contents()]


def point_at(page, name):
    label = page.locator("#treemap .slicetext", has_text=name).first.bounding_box()
    position = label["x"] + label["width"] / 2, label["y"] + label["height"] / 2
    page.mouse.move(*position)
    page.locator("#treemap .hovertext", has_text=name).wait_for()
    return position


def zoom_into(page, name):
    page.mouse.click(*point_at(page, name))
    page.locator("#trail button:disabled", has_text=name).wait_for()


@pytest.mark.oracle
def test_zooming_in_and_out(show):
    page = show(FATBIN)
    assert {"sm_80", "sm_90", "fill"} <= set(boxes(page))
    assert "fill<float>" not in boxes(page)
    zoom_into(page, "sm_80")
    assert {"fill<float>", "fill<int>"} <= set(boxes(page))
    assert names_in_table(page) == ["fill<float>", "fill<int>"]
    page.locator("#trail button").first.click()
    page.get_by_text("1 to 50 of 64").wait_for()
    assert "sm_90" in boxes(page)


@pytest.mark.oracle
def test_searching_sorting_and_paging(show):
    page = show(FATBIN)
    assert names_in_table(page)[:3] == ["fill<float>", "fill<int>", SCRIPT]
    page.click("#next")
    assert len(names_in_table(page)) == 14
    page.fill("#search", "SMALL _0")
    assert names_in_table(page) == [f"small_0{number}" for number in range(9, 0, -1)]
    page.click("[data-sort=stored]")
    assert names_in_table(page)[0] == "small_01"
    page.fill("#search", "fill")
    page.click("[data-sort=name]")
    page.click("[data-sort=name]")
    assert names_in_table(page) == ["fill<int>", "fill<float>"]


@pytest.mark.oracle
def test_names_stay_text(show):
    page = show(archives.zip_archive({"<b>a.so": FATBIN, "<i>b.so": FATBIN[:200]}))
    assert "<i>b.so" in page.locator("#warnings").text_content()
    zoom_into(page, "<b>a.so")
    zoom_into(page, "sm_90")
    point_at(page, '<a href="#x">link</a>')
    assert names_in_table(page)[:2] == [SCRIPT, MARKUP]
    assert "</script>" in page.locator("#treemap").text_content()
    assert page.evaluate("window.hacked") is None
    assert page.locator("script").count() == 3
    assert page.locator("body :is(a, img, b, i)").count() == 0


def test_only_a_page_or_an_empty_file_is_replaced(tmp_path):
    path, wheel = tmp_path / "a.whl", archives.zip_archive({"a.fatbin": FATBIN})
    path.write_bytes(wheel)
    with pytest.raises(RequestError, match="not HTML"):
        size(tmp_path / "missing", html=path)
    assert path.read_bytes() == wheel
    for content in (b"", b"\n<!DOCTYPE html><p>old"):
        path.write_bytes(content)
        size(FATBIN, html=path)
        assert data_in(path)["labels"]
