"""An index and the files that it was made of, as they drift apart."""

import json
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from gpuobj import build_index, check, doctor, list_targets, query_index
from gpuobj.model import errors
from tests import fixtures
from tests.analysis.index_helpers import AMD, CUDA, column
from tests.builders import archives
from tests.command import run
from tests.trees import write

STORED = Path(__file__).parents[1] / "stored"
GOOD = fixtures.read(CUDA)
BAD = b".version 8.0\n.target sm_100\n.address_size 64\n.entry late() { ret; }\n"


@pytest.fixture
def tree(tmp_path):
    return write(tmp_path / "tree", {"a.so": GOOD, "b.so": GOOD})


@pytest.fixture
def index(tmp_path):
    return tmp_path / "index"


def passes(index, **options):
    return check(index, gpus="h100", **options).passed


def date_notes(answer):
    return [text for text in answer.limitations if text.startswith("index-date")]


def paths_in(index):
    return column(index, "SELECT path FROM files ORDER BY path")


def forget_origin(index):
    """As an earlier release wrote it."""
    manifest = json.loads((index / "gpuobj-index.json").read_text())
    del manifest["origin"], manifest["date"]
    (index / "gpuobj-index.json").write_text(json.dumps(manifest))


@pytest.mark.parametrize("is_old", [False, True])
@pytest.mark.parametrize("name", ["a.so", "new/c.ptx"], ids=["changed", "added"])
def test_changed_and_added_files_are_read(tree, index, name, is_old):
    build_index(tree, index, jobs=1)
    if is_old:
        forget_origin(index)
    assert passes(index)
    assert not date_notes(check(index))
    write(tree, {name: BAD})
    assert not passes(index)
    assert doctor(index, gpus="h100").gpus == doctor(tree, gpus="h100").gpus
    listing = list_targets(index)
    assert {row.target for row in listing.rows if row.path == str(tree / name)} == {"sm_100"}
    assert "read now as changed or new: 1" in date_notes(listing)[0]
    assert passes(index, ignore=Path(name).name)


@pytest.mark.parametrize("named", [False, True])
def test_a_deleted_file_is_left_out(tree, index, named):
    write(tree, {"c.ptx": BAD})
    build_index(sorted(tree.iterdir()) if named else tree, index, jobs=1)
    assert not passes(index)
    (tree / "c.ptx").unlink()
    assert passes(index)
    assert build_index(tree / "a.so", index, jobs=1).dropped >= 1
    assert paths_in(index) == [str(tree / "a.so"), str(tree / "b.so")]


@pytest.mark.parametrize("how", ["missing", "empty", "outside the roots"])
def test_files_that_cannot_be_seen_give_the_date(tree, index, tmp_path, how):
    other = write(tmp_path / "other", {"c.so": GOOD})
    start = datetime.now(UTC).replace(microsecond=0)
    build_index([tree, other], index, jobs=1)
    date = datetime.fromisoformat(query_index(index, "SELECT 1").date)
    assert start <= date <= datetime.now(UTC)
    shutil.rmtree(tree)
    if how != "missing":
        tree.mkdir()
    options = {}
    if how == "outside the roots":
        write(tree, {"a.so": BAD})
        options = {"roots": [index, other]}
    answer = check(index, gpus="h100", **options)
    assert (answer.passed, len(answer.verdicts[0].files)) == (True, 3)
    for each in answer, list_targets(index, **options), doctor(index, gpus="h100", **options):
        [note] = date_notes(each)
        assert f"{tree} cannot be seen" in note
        assert f"{date:%Y-%m-%d}" in note
    write(other, {"c.so": BAD})
    assert not passes(index, **options)


def test_a_moved_index_finds_relative_paths_from_any_folder(tree, index, tmp_path, monkeypatch):
    write(tree / "image", archives.oci_files([archives.tar({"a.so": GOOD})] * 2))
    monkeypatch.chdir(tmp_path)
    build_index("tree", index, jobs=1)
    monkeypatch.chdir(write(tmp_path / "elsewhere", {"tree/a.so": BAD}))
    index.rename("moved")
    [note] = date_notes(answer := check("moved", gpus="h100"))
    assert answer.passed
    assert note.endswith(f"start in {os.path.realpath(tmp_path)}")
    write(tree, {"b.so": BAD})
    result = run("check", "moved", "--gpu", "h100")
    assert result.status == 1
    assert "is out of date" in result.stderr


def test_a_second_tree_is_added(tree, index, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build_index("tree", index, jobs=1)
    monkeypatch.chdir(write(tmp_path / "second", {"tree/a.so": BAD}))
    summary = build_index("tree", index, jobs=1)
    assert (summary.read, summary.unchanged, summary.dropped) == (1, 2, 0)
    assert build_index(tree, index, jobs=1).read == 0
    both = [os.path.abspath("tree/a.so"), *(os.path.join("tree", n) for n in ("a.so", "b.so"))]
    assert paths_in(index) == both
    tree.rename(tmp_path / "unmounted")
    with pytest.raises(errors.NotFoundError, match="`allow_empty`"):
        build_index("tree", index)
    assert paths_in(index) == both
    assert run("index", "tree", "-o", index, "--replace").status == 0
    assert paths_in(index) == [os.path.join("tree", "a.so")]


@pytest.mark.parametrize("path", ["tree", "a.so"])
def test_an_older_index_is_not_taken_for_another_tree(tree, index, tmp_path, monkeypatch, path):
    home = write(tmp_path, {"a.so": GOOD})
    monkeypatch.chdir(home)
    build_index(path, index, jobs=1)
    forget_origin(index)
    before = paths_in(index)
    monkeypatch.chdir(other := write(tmp_path / "other", {"c.so": GOOD}))
    assert "records no date" in date_notes(check(index))[0]
    assert passes(index)
    with pytest.raises(errors.NotFoundError):
        build_index("c.so", index)
    write(other, {"a.so": BAD, "tree/a.so": BAD})
    for call in lambda: check(index), lambda: build_index(path, index):
        with pytest.raises(errors.ChangedError, match="`replace`"):
            call()
    monkeypatch.chdir(home)
    build_index(other / "c.so", index, jobs=1)
    assert set(paths_in(index)) == {*before, str(other / "c.so")}


@pytest.mark.parametrize(
    ("asked", "format_1", "format_2"),
    [
        # The AMD library has a compressed bundle of version 3, with code objects of version 6.
        ({"gpus": "gfx90a", "rocm": "6.2"}, "no", "no"),
        ({"gpus": "gfx90a", "rocm": "6.3"}, "unknown", "no"),
        ({"gpus": "gfx90a", "rocm": "7.1"}, "native", "native"),
        ({"gpus": "gfx90a"}, "native", "native"),
    ],
)
def test_format_1_does_not_know_a_bundles_version(asked, format_1, format_2):
    assert b"CCOB\x03\x00" in fixtures.read(AMD)
    found = [check(STORED / f"index-{n}", **asked).verdicts[0].verdict for n in (1, 2)]
    assert found == [format_1, format_2]


def test_format_1_passes_neither_rocm_6_4_nor_an_unknown_cpu():
    for asked in {"gpus": "gfx90a", "rocm": "6.4"}, {"gpus": "gh200"}:
        assert check(STORED / "index-1", **asked).verdicts[0].verdict == "unknown"


@pytest.mark.parametrize(
    ("data", "analysis", "fact"),
    [
        (BAD.replace(b"sm_100", b"sm_80"), "kernels", "address size"),
        (GOOD, "inventory", "kernel names"),
    ],
    ids=["ptx", "inventory"],
)
def test_other_facts_that_format_1_lacks(tmp_path, index, data, analysis, fact):
    build_index(write(tmp_path / "tree", {"a.ptx": data}), index, analysis=analysis, jobs=1)
    assert passes(index)
    manifest = index / "gpuobj-index.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 1}))
    verdict = check(index, gpus="h100").verdicts[0]
    assert (verdict.verdict, verdict.reason) == ("unknown", f"the stored format lacks the {fact}")
