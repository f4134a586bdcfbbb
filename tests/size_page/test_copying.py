"""Copying from the size page."""

import pytest

from gpuobj.analysis.size.api import size
from tests.builders import nvidia
from tests.size_page.inputs import FATBIN, FILL_FLOAT, LONG_NAME, LONG_RAW
from tests.size_page.reading import shown_kernels, tab_to, zoom_into

pytestmark = pytest.mark.oracle


def pasted(page):
    page.fill("#search", "")
    page.keyboard.press("ControlOrMeta+v")
    return page.input_value("#search")


def copied(page, what):
    page.get_by_text(f"Copied the {what}.").wait_for()
    return pasted(page)


@pytest.mark.parametrize("has_clipboard_api", [True, False])
@pytest.mark.parametrize(
    ("what", "text"), [("name", LONG_NAME), ("raw name", LONG_RAW)], ids=["name", "raw"]
)
def test_the_keyboard_copies_a_shortened_name_whole(show, what, text, has_clipboard_api):
    page = show(nvidia.cubin([nvidia.Kernel(LONG_RAW)]))
    if not has_clipboard_api:
        page.evaluate("delete Navigator.prototype.clipboard")
    page.check("#brief")
    assert "…" in shown_kernels(page)[0]
    tab_to(page, LONG_NAME)
    page.keyboard.press("Enter")
    tab_to(page, f"Copy {what}")
    page.keyboard.press("Enter")
    assert copied(page, what) == text


def test_a_selection_copies_a_shortened_name_whole(show):
    page = show(nvidia.cubin([nvidia.Kernel(LONG_RAW.replace("fEvv", "dEvv"))]))
    page.check("#brief")
    assert page.locator("summary").bounding_box()["height"] < 30
    page.locator("summary").select_text()
    page.keyboard.press("ControlOrMeta+c")
    assert pasted(page) == LONG_NAME.replace("float", "double")


def test_a_key_copies_the_name_of_a_box(show):
    page = show(FATBIN)
    zoom_into(page, "sm_80")
    zoom_into(page, "fill")
    page.locator(".outer").first.press("c")
    assert copied(page, "name") == FILL_FLOAT


def test_the_prune_command_is_copied(show, wheel):
    page = show(wheel, drop="sm_80")
    tab_to(page, "Copy command")
    page.keyboard.press("Enter")
    assert [copied(page, "command")] == size(wheel, drop="sm_80").drop.prune_commands


def test_a_refusal_to_copy_is_said(show, wheel):
    page = show(wheel, drop="sm_80")
    page.evaluate("delete Navigator.prototype.clipboard; void (document.execCommand = () => false)")
    page.click("#drop .copy")
    assert "refused to copy" in page.inner_text("#copied")
