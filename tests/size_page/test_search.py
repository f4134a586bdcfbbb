"""The size page's search."""

import pytest

from tests.builders import archives, nvidia
from tests.size_page.inputs import FATBIN, FILL_FLOAT, FILL_INT, SCRIPT, TEMPLATES
from tests.size_page.reading import arrive, kernels_in, rows_of, zoom_into

pytestmark = pytest.mark.oracle


def test_searching_sorting_and_paging(show):
    page = show(FATBIN)
    assert kernels_in(page)[:3] == [FILL_FLOAT, FILL_INT, SCRIPT]
    page.click("#kernels-section .next")
    assert len(kernels_in(page)) == 9
    for query in (FILL_INT, "_Z4fillIiEvPT_"):
        page.fill("#search", query)
        assert kernels_in(page) == [FILL_INT]
    page.fill("#search", "SMALL _0")
    assert kernels_in(page) == [f"small_0{number}" for number in range(9, 0, -1)]
    page.click("[data-sort=stored]")
    assert kernels_in(page)[0] == "small_01"
    page.fill("#search", "fill")
    page.click("[data-sort=name]")
    page.click("[data-sort=name]")
    assert kernels_in(page) == [FILL_INT, FILL_FLOAT]


# Visits every zoom, and searches for each caption in it. A kernel's caption must find that kernel.
SEARCH_EVERY_CAPTION = """async () => {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const search = document.getElementById("search");
  const type = (text) => { search.value = text; search.dispatchEvent(new Event("input")); };
  const addresses = new Set(["#/"]), captions = [], missed = [];
  for (const address of addresses) {
    const arrived = new Promise((done) => addEventListener("hashchange", done, { once: true }));
    location.hash = address;
    await arrived;
    for (const box of all(".box")) {
      if (box.matches(".outer")) addresses.add(box.hash);
      const caption = box.querySelector(".name")?.textContent;
      if (!caption) continue;
      captions.push(caption);
      type(caption);
      const names = all("#kernels summary").map((each) => each.textContent);
      const isKernel = /label\\.\\d+$/.test(box.hash);
      if (isKernel ? !names.includes(box.dataset.name) : !all("#files a").length) {
        missed.push(caption);
      }
    }
  }
  return { captions, missed };
}"""


def test_every_caption_is_found(show):
    files = {"a/libt.so": TEMPLATES, "b/libt.so": nvidia.library(FATBIN), "notes": bytes(9000)}
    result = show(archives.tar(files)).evaluate(SEARCH_EVERY_CAPTION)
    assert result["missed"] == []
    captions = result["captions"]
    assert {"sm_90", "a/libt.so", "sort", "[shared]", "[host]"} <= set(captions)
    assert sum(", " in each and "<" not in each for each in captions) >= 48
    assert any(each.endswith(" more]") for each in captions)


def test_the_kernel_with_a_common_caption_comes_first(show):
    larger = [nvidia.Kernel(f"print_{number}", code_bytes=9000) for number in range(30)]
    fills = [nvidia.Kernel(f"_Z4fillI{each}EvPT_", code_bytes=8000) for each in "if"]
    page = show(nvidia.cubin([*larger, *fills]))
    page.fill("#search", "int")
    assert kernels_in(page)[0] == FILL_INT


def test_a_whole_name_finds_that_kernel_alone(show):
    names = ["_Z1kILi1ELi2EEvv", "_Z1kILi16ELi2EEvv"]
    page = show(nvidia.cubin(list(map(nvidia.Kernel, names))))
    page.fill("#search", "void k<1, 2>()")
    assert kernels_in(page) == ["void k<1, 2>()"]


def test_a_search_in_a_zoom_leads_to_the_matches_outside(show):
    page = show(FATBIN)
    zoom_into(page, "sm_80")
    page.fill("#search", "small_1")
    assert page.inner_text("#findings").startswith(
        "Found in this zoom: nothing. Outside it: 10 names, 1 file, 1 target."
    )
    page.click("#findings a")
    arrive(page, "All")
    assert len(kernels_in(page)) == 10
    assert page.inner_text("#findings") == "Found: 10 names, 1 file, 1 target."


def test_the_search_covers_targets_and_files(show, wheel):
    page = show(wheel)
    page.fill("#search", "libbuilt")
    assert [row[0] for row in rows_of(page, "files")] == ["pkg/libbuilt.so"]
    page.fill("#search", "libbuilt sm_80")
    assert set(kernels_in(page)) == {FILL_FLOAT, FILL_INT}
    assert page.locator("#targets .found td:first-child").all_text_contents() == ["sm_80"]


def test_the_name_of_the_only_file_does_not_drown_the_kernels(show, tmp_path):
    (path := tmp_path / "libfill.so").write_bytes(nvidia.library(FATBIN))
    page = show(path)
    page.fill("#search", "fill")
    assert kernels_in(page) == [FILL_FLOAT, FILL_INT]
    page.fill("#search", "libfill.so")
    assert [row[0] for row in rows_of(page, "files")] == ["libfill.so"]
