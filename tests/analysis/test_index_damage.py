"""An index whose files were damaged, or that was made on a machine short of something."""

import os
import shutil

import pytest

from gpuobj import Limits, MalformedError, build_index, list_targets, query_index
from tests import fixtures
from tests.analysis.index_helpers import CUDA, all_rows, column, copies
from tests.builders import archives
from tests.trees import write


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    build_index(copies(folder / "tree", 2), folder / "index", jobs=1)
    return folder


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def empty(path):
    path.write_bytes(b"")


def lose(path):
    path.unlink()


def zero(path):
    path.write_bytes(bytes(path.stat().st_size))


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("files/part-*", cut),
        ("files/part-*", zero),
        ("kernels/part-*", lose),
        ("objects/part-*", cut),
        ("objects/empty.parquet", empty),
        ("state/*", empty),
        ("state/*", cut),
    ],
)
def test_damage_is_an_error_that_the_next_run_mends(whole, tmp_path, pattern, damage):
    index = shutil.copytree(whole / "index", tmp_path / "index")
    for path in index.glob(pattern):
        damage(path)
    for ask in (list_targets, lambda index: query_index(index, "FROM files")):
        with pytest.raises(MalformedError, match="damaged"):
            ask(index)
    build_index(whole / "tree", index, jobs=1)
    assert all_rows(index) == all_rows(whole / "index")
    assert list_targets(index) == list_targets(whole / "tree")


def test_the_list_of_inputs_alone_is_mended_without_reading(whole, tmp_path):
    index = shutil.copytree(whole / "index", tmp_path / "index")
    parts = {path.stem for path in index.glob("files/*")}
    (order,) = (path for path in index.glob("state/*") if path.stem not in parts)
    empty(order)
    assert build_index(whole / "tree", index).read == 0
    assert list_targets(index) == list_targets(whole / "tree")


def test_a_shortage_is_tried_again_and_a_limit_is_not(tmp_path, monkeypatch):
    large = archives.stream(fixtures.read(CUDA) + b"x" * (40 << 20), "gzip")
    tree, index = write(tmp_path / "tree", {"large.so.gz": large}), tmp_path / "index"
    full_disk = (
        "import errno, tempfile\n"
        "def refuse(*_, **__): raise OSError(errno.ENOSPC, 'No space left on device')\n"
        "tempfile.TemporaryFile = tempfile.mkstemp = refuse\n"
    )
    write(tmp_path / "site", {"sitecustomize.py": full_disk.encode()})
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
        build_index(tree, index)
    assert "TMPDIR" in column(index, "SELECT error FROM files WHERE error NOT NULL")[0]
    mended = build_index(tree, index)
    assert (mended.read, mended.failed_files, mended.partial_files) == (1, 0, 0)
    runs = [build_index(tree, index, limits=Limits(container_bytes=1000)) for _ in range(2)]
    assert [(each.read, each.failed_files) for each in runs] == [(1, 1), (0, 1)]
