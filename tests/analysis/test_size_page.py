"""The HTML page: what is in the file."""

import base64
import gzip
import json
import os
import re

import pytest

from gpuobj import GpuobjError, RequestError
from gpuobj.analysis.size.api import size
from tests import fixtures
from tests.builders import archives, nvidia
from tests.command import run

SCRIPT = "</script><script>window.hacked=1</script>"
KERNELS = [nvidia.Kernel(SCRIPT), *(nvidia.Kernel(f"small_{number}") for number in range(20))]
FATBIN = nvidia.fatbin(nvidia.cubin_entry(nvidia.cubin(KERNELS)))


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


@pytest.mark.parametrize("bound", ["MOST_KERNELS", "MOST_CELLS", "MOST_NAME_CHARACTERS"])
def test_what_is_beyond_a_bound_is_folded(tmp_path, monkeypatch, bound):
    monkeypatch.setattr(f"gpuobj.analysis.size.page_data.{bound}", 10)
    size(FATBIN, html=tmp_path / "size.html")
    data = data_in(tmp_path / "size.html")
    assert len(data["labels"]) <= 11
    assert sum(cell[4] for cell in data["cells"]) == len(FATBIN)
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


def test_the_page_for_the_example_is_small(tmp_path):
    size(fixtures.EXAMPLE, html=tmp_path / "size.html")
    assert (tmp_path / "size.html").stat().st_size < 100_000


def test_only_a_page_or_an_empty_file_is_replaced(tmp_path):
    path, wheel = tmp_path / "a.whl", archives.zip_archive({"a.fatbin": FATBIN})
    path.write_bytes(wheel)
    with pytest.raises(RequestError, match="`force`"):
        size(tmp_path / "missing", html=path)
    assert path.read_bytes() == wheel
    for content in (b"", b"<!doctype html><title>gpuobj size</title><p>old"):
        path.write_bytes(content)
        size(FATBIN, html=path)
        assert data_in(path)["labels"]


def test_the_waste_counts_the_duplicates_that_are_not_listed(tmp_path, monkeypatch):
    monkeypatch.setattr("gpuobj.analysis.size.page_data.MOST_DUPLICATES", 3)
    answer = size(nvidia.library(FATBIN, FATBIN), duplicates=True, html=tmp_path / "size.html")
    waste = data_in(tmp_path / "size.html")["waste"]
    assert (len(waste["largest"]), waste["count"]) == (3, len(KERNELS))
    assert waste["amount"]["stored"] == sum(each.stored_bytes for each in answer.duplicates)


def test_several_wheels_keep_their_names_and_lose_their_folder(tmp_path):
    wheels = [tmp_path / "pkg-1.whl", tmp_path / "pkg-2.whl"]
    for wheel in wheels:
        wheel.write_bytes(archives.zip_archive({"a.fatbin": FATBIN}))
    size(wheels, html=tmp_path / "size.html")
    assert data_in(tmp_path / "size.html")["root"] == f"{tmp_path}{os.sep}"
