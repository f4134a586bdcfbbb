"""The page of `size --html`, driven in a browser."""

import itertools
import re
import shutil

import pytest

from gpuobj.analysis.size.api import size
from tests import fixtures
from tests.builders import archives, nvidia
from tests.command import run

pytestmark = pytest.mark.oracle

SCRIPT = "</script><script>window.hacked=1</script>"
MARKUP = '<a href="#x">link</a><img src=x onerror="window.hacked=1">'
FILL_FLOAT, FILL_INT = "void fill<float>(float*)", "void fill<int>(int*)"
KERNELS = [
    nvidia.Kernel(SCRIPT, code_bytes=90_000),
    nvidia.Kernel(MARKUP, code_bytes=80_000),
    nvidia.Kernel("_Z4fillIfEvPT_", code_bytes=70_000),
    nvidia.Kernel("_Z4fillIiEvPT_", code_bytes=60_000),
    *(nvidia.Kernel(f"small_{number:02}", code_bytes=16 * number) for number in range(1, 31)),
]
FATBIN = nvidia.fatbin(
    nvidia.cubin_entry(nvidia.cubin(KERNELS, sm=90), sm=90),
    nvidia.cubin_entry(nvidia.cubin(KERNELS[2:4], sm=80), sm=80),
)
LIBRARIES = {
    "pkg/a/libsame.so": fixtures.EXAMPLE.read_bytes(),
    "pkg/b/libsame.so": fixtures.read("cuda/libreference.so"),
    "pkg/libbuilt.so": nvidia.library(FATBIN),
    "pkg/__init__.py": b"pass\n",
}
# As in Thrust, the instances of a family part at several places of one long name.
TEMPLATES = nvidia.library(
    nvidia.fatbin(
        *(
            nvidia.cubin_entry(
                nvidia.cubin(
                    [
                        nvidia.Kernel(f"_ZN3lib4{family}I4pairI{key}E4lessI{value}ELi{block}EEEvv")
                        for family, key, value, block in itertools.product(
                            ("sort", "scan"), "ifd", "sl", (64, 128)
                        )
                    ],
                    sm=sm,
                ),
                sm=sm,
            )
            for sm in (80, 90)
        )
    )
)
LONG_STEM = "N" * 3000
LONG_RAW, LONG_NAME = f"_Z1kI3000{LONG_STEM}fEvv", f"void k<{LONG_STEM}, float>()"
BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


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


def rows_of(page, table):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"#{table} :is(tbody, tfoot) tr").evaluate_all(script)


def printed_rows(*arguments):
    table = run("size", *arguments).stdout.partition("\n\n")[0]
    return [re.split(r"  +", line) for line in table.splitlines()[1:]]


def kernels_in(page):
    return page.locator("#kernels summary").all_text_contents()


def shown_kernels(page):
    script = """all => all.map(name => [...name.childNodes].map(part =>
        part.className === "middle"
            && getComputedStyle(part).fontSize === "0px" ? "…" : part.textContent).join(""))"""
    return page.locator("#kernels summary").evaluate_all(script)


def pasted(page):
    page.fill("#search", "")
    page.keyboard.press("ControlOrMeta+v")
    return page.input_value("#search")


def copied(page, what):
    page.get_by_text(f"Copied the {what}.").wait_for()
    return pasted(page)


def tab_to(page, text):
    for _ in range(40):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.textContent") == text:
            return
    pytest.fail(f"Tab does not reach {text}")


def boxes(page, which=".box"):
    labels = page.locator(which).evaluate_all("boxes => boxes.map(box => box.ariaLabel)")
    return [label.rpartition(", ")[0] for label in labels]


def arrive(page, name):
    page.locator("#trail strong", has_text=name).wait_for()


def zoom_into(page, name):
    page.locator(f".outer[aria-label*='{name}']").click(position={"x": 8, "y": 8})
    arrive(page, name)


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


def test_every_leftover_is_explained(show):
    files = {**LIBRARIES, "a.7z": b"7z\xbc\xaf\x27\x1c" + bytes(100)}
    data = archives.zip_archive(files)
    leftovers = {row.key[0] for row in size(data, by="kernel").rows if row.key[0].startswith("[")}
    assert len(leftovers) == 5
    assert leftovers <= set(show(data).locator("#terms dt").all_text_contents())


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
