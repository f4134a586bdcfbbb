"""Moving through the size page, and reading it."""

import re

import pytest

from tests.builders import archives, nvidia
from tests.size_page.inputs import (
    FATBIN,
    FILL_FLOAT,
    FILL_INT,
    KERNELS,
    LONG_NAME,
    LONG_RAW,
    MARKUP,
    SCRIPT,
)
from tests.size_page.reading import arrive, boxes, kernels_in, shown_kernels, tab_to, zoom_into

pytestmark = pytest.mark.oracle


def test_back_zooms_out(show):
    page = show(FATBIN)
    assert {"sm_80", "sm_90", "fill"} <= set(boxes(page))
    zoom_into(page, "sm_80")
    assert kernels_in(page) == [FILL_FLOAT, FILL_INT]
    zoom_into(page, "fill")
    assert boxes(page) == [FILL_FLOAT, FILL_INT]
    for name in ("sm_80", "All"):
        page.go_back()
        arrive(page, name)
    assert "sm_90" in boxes(page)
    page.go_forward()
    arrive(page, "sm_80")


def test_small_boxes_are_reached_through_the_one_that_holds_them(show):
    page = show(FATBIN, width=390)
    zoom_into(page, "sm_90")
    assert "small_01" not in boxes(page)
    zoom_into(page, " more]")
    assert "small_01" in boxes(page)
    assert SCRIPT not in kernels_in(page)


def test_an_address_that_leads_nowhere_shows_all(show):
    assert show(FATBIN, "#/target.99/nonsense").text_content("#trail") == "All"


def test_names_are_whole_and_differ(show):
    stem = "N" * 3000
    names = [f"_Z1kI3000{stem}fEvv", f"_Z1kI3000{stem}dEvv", "_Z4samev", "_ZL4samev"]
    page = show(nvidia.cubin(list(map(nvidia.Kernel, names))))
    assert set(kernels_in(page)) == {
        f"void k<{stem}, float>()",
        f"void k<{stem}, double>()",
        "same() [_Z4samev]",
        "same() [_ZL4samev]",
    }
    assert {"float", "double"} <= set(page.locator("mark").all_text_contents())
    clipped = "all => all.filter(e => e.scrollWidth > e.clientWidth).length"
    assert page.locator("summary").evaluate_all(clipped) == 0
    page.check("#brief")
    brief = shown_kernels(page)
    assert len(set(brief)) == len(names)
    assert max(map(len, brief)) < 100
    page.fill("#search", shown := max(brief, key=len))
    assert len(kernels_in(page)) == 1, shown


def test_the_keyboard_alone(show):
    page = show(FATBIN)
    for key in ("Tab", "Tab", "Tab"):
        page.keyboard.press(key)
    assert page.text_content("#pointed-name") == "sm_80"
    page.keyboard.press("Enter")
    arrive(page, "sm_80")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    arrive(page, "fill")
    page.keyboard.press("Escape")
    arrive(page, "sm_80")
    page.keyboard.type("/float")
    assert kernels_in(page) == [FILL_FLOAT]
    tab_to(page, FILL_FLOAT)
    page.keyboard.press("Enter")
    assert page.get_by_text("Raw name: _Z4fillIfEvPT_").is_visible()


def test_a_narrow_window_needs_no_scrolling_sideways(show, wheel):
    page = show(wheel, width=390, drop="sm_80", duplicates=True, budget="1kB")
    for name in ("sm_90", "libbuilt.so"):
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        zoom_into(page, name)
    assert page.locator("summary").first.bounding_box()["width"] > 300


def luminance(colour):
    channels = [int(each) / 255 for each in re.findall(r"\d+", colour)[:3]]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_the_contrast_that_wcag_asks_for(show, scheme):
    entries = (nvidia.cubin_entry(nvidia.cubin(KERNELS[2:4]), sm=sm) for sm in range(70, 80))
    page = show(nvidia.fatbin(*entries))
    page.emulate_media(color_scheme=scheme)
    script = "all => all.map(e => getComputedStyle(e)).map(s => [s.color, s.backgroundColor])"
    for pair in page.locator("body, .box, mark").evaluate_all(script):
        text, ground = (luminance(colour) + 0.05 for colour in pair)
        assert (text / ground if scheme == "dark" else ground / text) >= 4.5


def test_names_stay_text(show):
    files = {"<u>a\u202e.so": nvidia.library(FATBIN, FATBIN), "<i>b.so": FATBIN[:200]}
    page = show(archives.zip_archive(files), duplicates=True)
    assert MARKUP in page.text_content("#duplicates")
    page.select_option("#measure", "stored")
    assert "<i>b.so" in page.text_content("#warnings")
    assert "<u>a\\u202e.so" in page.text_content("#files")
    zoom_into(page, "sm_90")
    assert kernels_in(page)[:2] == [SCRIPT, MARKUP]
    assert "</script>" in page.text_content("#treemap")
    assert page.evaluate("window.hacked") is None
    assert page.locator("script").count() == 2
    assert page.locator("body :is(img, u, i, [href='#x'])").count() == 0


@pytest.mark.parametrize("width", [1400, 390])
def test_pointing_at_a_long_name_moves_nothing(show, width):
    names = [LONG_RAW, LONG_RAW.replace("fEvv", "dEvv")]
    page = show(
        nvidia.cubin([nvidia.Kernel(name, code_bytes=90_000) for name in names]), width=width
    )
    before = page.locator("#search").bounding_box()
    page.locator(".box[aria-label*='float>']").hover()
    assert page.text_content("#pointed-name") == LONG_NAME
    assert page.locator("#pointed-sizes").bounding_box()["y"] < before["y"] < 1000
    assert page.locator("#search").bounding_box() == before
