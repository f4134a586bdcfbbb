import hashlib
import os
import shutil
import threading
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

from gpuobj.analysis.check.api import check
from gpuobj.analysis.index import dispatch, store
from gpuobj.analysis.index.api import build_index, query_index
from gpuobj.analysis.index.tables import columns_of
from gpuobj.analysis.listing.api import list_targets
from gpuobj.model import errors
from gpuobj.model.limits import Limits
from tests import fixtures
from tests.analysis import index_helpers as helpers
from tests.analysis.index_helpers import AMD, CUDA, TABLES, all_rows, column, copies
from tests.builders import archives
from tests.trees import write

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def varied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("varied")
    tree = helpers.varied_tree(folder / "tree")
    build_index(tree, folder / "kernels")
    build_index(tree, folder / "inventory", analysis="inventory")
    return folder


@pytest.fixture
def tree(tmp_path):
    return copies(tmp_path / "tree", 4)


@pytest.fixture
def index(tmp_path):
    return tmp_path / "it's [an] index=1"


def work(summary):
    return summary.read, summary.unchanged, summary.dropped


def test_the_kernels_are_those_of_the_kernels_command(varied):
    helpers.assert_same_kernels(varied / "kernels", varied / "tree")


def test_files_show_digest_package_and_what_could_not_be_read(varied):
    rows = query_index(varied / "kernels", "FROM files").rows
    files = {Path(row["path"]).relative_to(varied / "tree").as_posix(): row for row in rows}
    member = files["demo-1.0-py3-none-any.whl!demo/a.so"]
    digest = hashlib.sha256(fixtures.read(CUDA)).hexdigest()
    assert (member["package"], member["sha256"]) == ("demo==1.0", digest)
    assert (files[CUDA]["status"], files[CUDA]["sha256"]) == ("complete", digest)
    assert (files["notes.txt"]["status"], files["notes.txt"]["sha256"]) == ("unrecognised", None)
    assert files["broken/cut.fatbin"]["status"] == "failed"
    assert files["broken/cut.fatbin"]["error_code"] == "malformed"
    assert "image!b.so" in files
    assert "image!a.so" not in files


@pytest.mark.parametrize("table", ["objects", "kernels"])
def test_file_id_joins_each_row_to_its_own_file(varied, table):
    joined = f"SELECT count(*) FROM {table} t JOIN files f USING (file_id) WHERE t.path = f.path"
    assert column(varied / "kernels", joined) == [
        len(helpers.plain_rows(varied / "kernels", table))
    ]


def test_an_inventory_has_no_kernels_and_says_so(varied):
    assert helpers.plain_rows(varied / "inventory", "kernels") == []
    assert "inventory" in query_index(varied / "inventory", "FROM kernels").limitations[0]
    counts = [
        list_targets(varied / each, count_kernels=True).rows for each in ("inventory", "tree")
    ]
    assert counts[0] == counts[1]


@pytest.mark.parametrize("analysis", ["kernels", "inventory"])
@pytest.mark.parametrize(
    ("ask", "arguments"),
    [
        (list_targets, {}),
        (list_targets, {"targets": "sm_90,gfx90a,sm_35", "kinds": "cubin,amdgpu"}),
        (check, {}),
        (check, {"gpus": "h100,rtx5090", "driver": 535}),
        (check, {"gpus": "mi300x", "ignore": ["broken", "b.so", "absent"]}),
    ],
)
def test_an_index_answers_as_the_binaries_do(varied, analysis, ask, arguments):
    indexed, direct = (ask(varied / each, **arguments) for each in (analysis, "tree"))
    if ask is check:
        indexed, direct = map(helpers.without_payload_coverage, (indexed, direct))
    assert indexed == direct


@pytest.mark.parametrize("targets", [(), "sm_80"])
def test_an_index_counts_kernels_as_the_binaries_do(varied, targets):
    asked = {"count_kernels": True, "targets": targets}
    assert list_targets(varied / "kernels", **asked) == list_targets(varied / "tree", **asked)


def test_answers_keep_their_order_after_updates_and_need_no_binaries(tree, index):
    build_index(tree, index)
    write(tree, {"a.so": fixtures.read(CUDA), "lib001.so": fixtures.read(CUDA)})
    build_index(tree, index)
    expected = list_targets(tree), check(tree)
    shutil.rmtree(tree)
    for ask, before in zip((list_targets, check), expected, strict=True):
        assert replace(ask(index), limitations=[]) == replace(before, limitations=[])


def test_what_an_index_cannot_answer_is_refused(varied):
    for inputs, options in [
        ([varied / "kernels", fixtures.EXAMPLE], {}),
        (varied / "kernels", {"scan": False}),
        (varied / "kernels", {"limits": Limits(depth=1)}),
    ]:
        with pytest.raises(errors.RequestError):
            list_targets(inputs, **options)
    with pytest.raises(errors.AccessDeniedError):
        list_targets(varied / "kernels", roots=[varied / "tree"])


def test_a_second_run_reads_only_what_changed(tree, index, tmp_path):
    write(tree / "image", archives.oci_files([archives.tar({"a.so": fixtures.read(AMD)})]))
    assert work(build_index(tree, index)) == (5, 0, 0)
    assert work(build_index(tree, index)) == (0, 5, 0)
    (tree / "lib000.so").unlink()
    write(tree, {"lib001.so": fixtures.read(CUDA), "new.so": fixtures.read(AMD)})
    assert work(build_index(tree, index)) == (2, 3, 2)
    build_index(tree, tmp_path / "fresh")
    assert all_rows(index) == all_rows(tmp_path / "fresh")


@pytest.mark.skipif(os.name == "nt", reason="Windows does not record when a file's status changed")
def test_a_change_that_keeps_size_and_date_is_noticed(tree, index):
    build_index(tree, index)
    path = tree / "lib000.so"
    before = path.stat()
    path.write_bytes(bytes(before.st_size))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert work(build_index(tree, index)) == (1, 3, 1)


@pytest.mark.parametrize(
    "options", [{"analysis": "inventory"}, {"scan": False}, {"limits": Limits(records=1)}]
)
def test_other_options_read_everything_again(tree, index, options):
    build_index(tree, index)
    assert work(build_index(tree, index, **options)) == (4, 0, 4)
    assert len(helpers.plain_rows(index, "files")) == 4


def test_another_format_is_refused(tree, index):
    write(index, {"gpuobj-index.json": b'{"format_version": 99}'})
    for call in (lambda: query_index(index, "FROM files"), lambda: build_index(tree, index)):
        with pytest.raises(errors.UnsupportedError, match="format 99"):
            call()


def test_an_index_inside_the_tree_leaves_itself_out(tree):
    build_index(tree, tree / "index")
    assert work(build_index(tree, tree / "index")) == (0, 4, 0)
    with pytest.raises(errors.RequestError, match="own folder"):
        build_index(tree / "index" / "files", tree / "index")


def test_a_folder_with_other_things_is_not_written_to(tree):
    with pytest.raises(errors.RequestError, match="is not empty"):
        build_index(fixtures.EXAMPLE, tree)
    assert len(os.listdir(tree)) == 4


def test_a_vanished_or_emptied_root_leaves_the_index_alone(tree, index):
    build_index(tree, index)
    before = all_rows(index)
    shutil.rmtree(tree)
    with pytest.raises(errors.NotFoundError, match="no such"):
        build_index(tree, index)
    tree.mkdir()
    with pytest.raises(errors.NotFoundError, match="allow_empty"):
        build_index(tree, index)
    assert all_rows(index) == before
    assert work(build_index(tree, index, allow_empty=True)) == (0, 0, 4)
    assert all_rows(index) == {table: [] for table in TABLES}
    assert list_targets(index).rows == []


def test_an_emptied_mount_point_inside_a_root_is_refused_too(tmp_path, index, monkeypatch):
    mount = copies(tmp_path / "tree" / "mount", 1)
    monkeypatch.setattr(os.path, "ismount", lambda path: path == os.path.realpath(mount))
    build_index(mount.parent, index)
    (mount / "lib000.so").rename(mount.parent / "other.so")
    with pytest.raises(errors.NotFoundError, match="mount: this folder held files"):
        build_index(mount.parent, index)


def test_many_commits_leave_few_parts(tmp_path, index, monkeypatch):
    monkeypatch.setattr(dispatch, "COMMIT_SECONDS", 0)
    monkeypatch.setattr(store, "MOST_SMALL_PARTS", 2)
    tree = tmp_path / "tree"
    for number in range(4):
        build_index(write(tree, {f"{number}.so": fixtures.read(CUDA)}), index)
    assert len(list((index / "kernels").glob("part-*"))) <= 2
    helpers.assert_same_kernels(index, tree)


def test_a_second_run_on_the_same_folder_is_refused(tree, index):
    refusals = []

    def intrude(_):
        with pytest.raises(errors.AccessDeniedError, match="another run") as refusal:
            build_index(tree, index)
        refusals.append(refusal)

    build_index(tree, index, progress=intrude)
    assert refusals
    helpers.assert_same_kernels(index, tree)


def test_an_unfinished_index_passes_no_gate(tree, index, monkeypatch):
    monkeypatch.setattr(dispatch, "COMMIT_SECONDS", 0)
    build_index(tree, index)
    assert check(index, gpus="h100").passed
    copies(tree / "more", 2)
    cancel = threading.Event()
    with pytest.raises(errors.CancelledError):
        build_index(tree, index, jobs=1, cancel=cancel, progress=lambda _: cancel.set())
    assert not check(index, gpus="h100").passed
    assert "has not finished" in query_index(index, "FROM files").limitations[0]


def test_a_number_beyond_64_bits_and_a_long_name_cost_no_rows(tmp_path, index):
    name = "k" * 3_000_000
    entries = f".entry {name}() {{ }}\n.entry big() {{ .shared .b8 s[{2**63 + 1}]; }}"
    fatbin = bytearray(fixtures.read("cuda/zstd.fatbin"))
    # The first entry's header follows the fatbin's, and has the decoded size at byte 56.
    fatbin[16 + 56 : 16 + 64] = b"\xff" * 8
    ptx = f".version 8.0\n.target sm_80\n{entries}\n".encode()
    build_index(write(tmp_path / "tree", {"a.ptx": ptx, "b.fatbin": bytes(fatbin)}), index)
    assert column(index, "SELECT name FROM kernels WHERE path LIKE '%.ptx'") == [name, "big"]
    sizes = column(index, "SELECT decoded_size FROM objects WHERE id = 'o0.0'")
    assert sizes == [None]
    assert {row.target for row in list_targets(index).rows} >= {"sm_80", "sm_90"}


@pytest.mark.parametrize(
    "sql",
    [
        "SELEC 1",
        "",
        "SELECT absent FROM files",
        "SELECT 1; SELECT 2",
        "COPY files TO '{index}/files/copy.parquet'",
        "SET enable_external_access = true",
        "FROM read_text('{tree}/notes.txt')",
        "SELECT path::INT FROM files",
        "COPY (PIVOT files ON status) TO '{index}/files/copy.parquet'",
        "CREATE TABLE more AS PIVOT files ON status",
        "WITH written AS (COPY files TO '{index}/files/copy.parquet') SELECT 1",
    ],
)
def test_a_query_can_only_read_the_index(varied, sql):
    with pytest.raises(errors.RequestError):
        query_index(varied / "kernels", sql.format(index=varied / "kernels", tree=varied / "tree"))
    assert not (varied / "kernels" / "files" / "copy.parquet").exists()


@pytest.mark.parametrize("ending", ["", ";", "; -- by kind", " -- no copy"])
def test_a_query_can_pivot(tree, index, ending):
    build_index(tree / "lib000.so", index)
    sql = (
        "PIVOT (SELECT target FROM kernels WHERE kind IN ('cubin', 'é;')) ON target USING count(*)"
    )
    expected = Counter(each["target"] for each in fixtures.kernels(CUDA))
    assert query_index(index, sql + ending).rows == [expected]


@pytest.mark.parametrize("table", TABLES)
def test_every_column_is_documented(table):
    page = (ROOT / "docs/reference/fields.md").read_text(encoding="utf-8")
    section = page.partition(f"### Table {table}")[2].partition("\n#")[0]
    assert [name for name in columns_of(table) if f"`{name}`" not in section] == []
