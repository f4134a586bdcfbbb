"""The size page gives the command's figures."""

import pytest

from gpuobj.analysis.size.api import size
from tests import fixtures
from tests.builders import archives, nvidia
from tests.command import run
from tests.size_page.inputs import FATBIN, FILL_INT, LIBRARIES
from tests.size_page.reading import arrive, boxes, kernels_in, printed_rows, rows_of, zoom_into

pytestmark = pytest.mark.oracle


def test_the_totals_of_a_wheels_targets_are_the_commands(show, wheel):
    page = show(wheel)
    printed = printed_rows(wheel)
    assert [row[:5] for row in rows_of(page, "targets")] == printed
    titles = page.locator("#targets tbody [title]").evaluate_all("all => all.map(c => c.title)")
    assert titles == [
        f"{row[measure]:,} bytes"
        for row in run("size", wheel, "--json").json["rows"]
        for measure in ("stored_bytes", "decoded_bytes", "packed_bytes")
    ]
    _, stored, decoded, packed, share = next(row for row in printed if row[0] == "sm_90")
    assert boxes(page, ".outer").count("sm_90") == 1
    assert page.locator(f".outer[aria-label='sm_90, {packed}']").count() == 1
    zoom_into(page, "sm_90")
    assert page.text_content("#zoom-size") == (
        f"{stored} stored, {decoded} decoded, {packed} packed; {share} of all packed bytes"
    )


def test_sizes_that_end_in_a_half_are_rounded_as_the_command_rounds_them(show, tmp_path):
    (tmp_path / "folder").mkdir()
    for count in (1250, 1750, 1350, 999_950):
        (tmp_path / "folder" / str(count)).write_bytes(bytes(count))
    shown = rows_of(show(tmp_path / "folder"), "files")
    printed = printed_rows(tmp_path / "folder", "--by", "file")[:-1]
    assert [row[1:] for row in shown] == [row[1:] for row in printed]


def test_files_go_by_their_paths(show, wheel):
    page = show(wheel)
    assert {row[0] for row in rows_of(page, "files")} == set(LIBRARIES)
    page.click("#files-tab")
    assert page.inner_text("#root") == f"within {wheel}"
    assert page.locator("#files tbody tr").last.bounding_box()["y"] < 1000
    page.locator("#files a", has_text="pkg/a/").click()
    arrive(page, "pkg/a/libsame.so")
    assert "gfx90a" in boxes(page, ".outer")
    assert FILL_INT not in kernels_in(page)


def test_the_areas_follow_the_sizes(show):
    page = show(fixtures.EXAMPLE)
    whole = page.locator("#treemap").bounding_box()
    answer = size(fixtures.EXAMPLE)
    for row in answer.rows:
        box = page.locator(f".outer[aria-label^='{row.key[0]},']").bounding_box()
        share = box["width"] * box["height"] / (whole["width"] * whole["height"])
        assert share == pytest.approx(row.stored_bytes / answer.file_bytes, rel=0.02)


def test_the_result_of_a_drop(show, wheel):
    text = show(wheel, drop="sm_80").inner_text("#drop")
    printed = run("size", wheel, "--drop", "sm_80").stdout.splitlines()
    assert next(line for line in printed if line.startswith("Dropping")) in text
    assert printed[-1].strip() in text
    assert "A100" in text


def test_ptx_is_no_further_target(show):
    page = show(nvidia.fatbin(nvidia.cubin_entry(sm=90), nvidia.ptx_entry(sm=90)))
    ((details, targets, *_),) = rows_of(page, "kernels")
    assert targets == "1"
    assert "sm_90 (cubin, ptx)" in details


def test_every_leftover_is_explained(show):
    files = {**LIBRARIES, "a.7z": b"7z\xbc\xaf\x27\x1c" + bytes(100)}
    data = archives.zip_archive(files)
    leftovers = {row.key[0] for row in size(data, by="kernel").rows if row.key[0].startswith("[")}
    assert len(leftovers) == 5
    assert leftovers <= set(show(data).locator("#terms dt").all_text_contents())


def test_a_target_says_how_much_of_it_is_ptx(show):
    data = nvidia.fatbin(nvidia.cubin_entry(), nvidia.ptx_entry(), nvidia.cubin_entry(sm=80))
    sizes = {tuple(row.key): row.stored_bytes for row in size(data, by="target,kind").rows}
    ptx = sizes["sm_90", "ptx"]
    share = f"{ptx / (ptx + sizes['sm_90', 'cubin']):.1%}"
    page = show(data)
    shares = {row[0]: row[5] for row in rows_of(page, "targets")}
    assert (shares["sm_90"], shares["sm_80"]) == (share, "")
    assert page.locator(".box .ptx").all_text_contents() == [f"{share} PTX"]
    page.locator("#targets tbody").get_by_label(f"{share} PTX").click()
    arrive(page, "ptx")
    assert page.text_content("#zoom-size").startswith(f"{ptx} B stored")


@pytest.mark.parametrize(
    ("budget", "is_cut", "start"),
    [("1kB", False, "Over"), ("1GB", False, "Within"), ("1GB", True, "Cannot tell")],
)
def test_the_budget_is_the_commands(show, tmp_path, budget, is_cut, start):
    (path := tmp_path / "a.fatbin").write_bytes(FATBIN[:-100] if is_cut else FATBIN)
    sentence = show(path, budget=budget).inner_text("#budget")
    assert sentence.startswith(start)
    assert sentence in run("size", path, "--budget", budget).stdout


def test_the_duplicates_are_the_commands(show):
    paths = [fixtures.path(f"sizes/lib{name}.so") for name in ("one", "two")]
    page = show(paths, duplicates=True)
    last = run("size", *paths, "--duplicates").stdout.splitlines()
    assert next(line for line in last if "wasted copy" in line) in page.inner_text("#waste")
    assert "Several libraries export 1 kernel." in page.inner_text("#waste")
    page.click("#waste button")
    assert page.is_visible("#duplicates")
    ((details, target, copies, *_),) = rows_of(page, "duplicates")
    assert (target, copies) == ("sm_80 cubin", "2")
    assert "Exported by: libone.so, libtwo.so" in details
    page.fill("#search", "absent")
    assert rows_of(page, "duplicates") == []


def test_no_duplicates_is_a_result_and_no_question_has_none(show):
    assert "no kernel or data is held twice" in show(FATBIN, duplicates=True).inner_text("#waste")
    assert show(FATBIN).locator(":is(.result, #duplicates-tab):visible").count() == 0
