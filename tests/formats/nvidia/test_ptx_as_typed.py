"""PTX with comments and other text where people and tools put them. ptxas accepts each module."""

import pytest

import gpuobj
from tests.gpu_code import library
from tests.trees import write

MODULE = b".version 8.0\n.target sm_80\n.address_size 64\n.visible .entry k() {\nret;\n}\n"


def names(source):
    return [row.name for row in gpuobj.list_kernels(source, jobs=1).rows]


@pytest.mark.parametrize(
    "start", [b'# 1 "k.ptx"\n', b"\nFatbin ptx code:\n=====\narch = sm_80\n\n"]
)
def test_a_ptx_file_in_a_folder_is_found_behind_other_text(tmp_path, start):
    assert names(write(tmp_path, {"k.ptx": start + MODULE, "notes.txt": start + MODULE})) == ["k"]


@pytest.mark.parametrize("folder", [".", "../.cache", ".hidden"])
def test_such_a_file_is_found_however_its_folder_is_spelled(tmp_path, monkeypatch, folder):
    monkeypatch.chdir(write(tmp_path / ".cache", {".hidden/k.ptx": b'# 1 "k.ptx"\n' + MODULE}))
    assert names(folder) == ["k"]


@pytest.mark.parametrize(
    ("old", "new"), [(b"ret;", b"ret; // 100%s"), (b"\n.target", b"\n/* t */\n.target")]
)
def test_comments_do_not_hide_embedded_ptx(old, new):
    assert names(library(constants=b"\0" + MODULE.replace(old, new) + b"\0")) == ["k"]


@pytest.mark.parametrize("word", [b".version", b".target", b".address_size"])
def test_a_comment_in_the_header_changes_no_kernel(word):
    assert gpuobj.diff(MODULE, MODULE.replace(word, word + b" /* c */")).is_empty
