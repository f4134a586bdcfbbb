import os

import pytest

import gpuobj
from tests import fixtures
from tests.builders import archives, elf
from tests.builders import nvidia as nv
from tests.command import run
from tests.trees import write

LIBRARY = fixtures.read("cuda/libreference.so")
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs links and arbitrary file names")


def paths(answer, folder):
    return sorted({os.path.relpath(row.path, folder).replace(os.sep, "/") for row in answer.rows})


@posix_only
def test_links_and_loops_never_count_a_file_twice(tmp_path):
    write(tmp_path, {"lib/libx.so.1": LIBRARY})
    (tmp_path / "a_link.so").symlink_to("lib/libx.so.1")
    (tmp_path / "lib/up").symlink_to("..")
    (tmp_path / "itself").symlink_to("itself")
    (tmp_path / "dangling").symlink_to("nowhere")
    os.link(tmp_path / "lib/libx.so.1", tmp_path / "lib/second_name.so")
    os.mkfifo(tmp_path / "fifo")
    answer = gpuobj.list_targets([tmp_path, tmp_path / "lib", tmp_path / "a_link.so"])
    assert paths(answer, tmp_path) == ["lib/libx.so.1"]
    assert answer.counts == gpuobj.FileCounts(read=1, without_gpu_code=0, unreadable=0)


def test_one_unreadable_file_never_stops_the_rest(tmp_path):
    files = {"a.so": LIBRARY[:300], "b.so": LIBRARY, "c.so": elf.host({}), "d.txt": b"", "e": b"x"}
    result = run("targets", write(tmp_path, files), "--json")
    assert result.status == 3
    assert {row["path"] for row in result.json["rows"]} == {str(tmp_path / "b.so")}
    assert result.json["files"][0]["error"]["code"] == "malformed"
    assert result.stderr.splitlines()[-1] == "4 files read, 3 without GPU code, 1 could not be read"


def test_a_named_input_that_fails_sets_the_exit_status_and_spares_the_others(tmp_path):
    result = run("targets", tmp_path / "missing.so", fixtures.EXAMPLE, "--json")
    assert (result.status, bool(result.json["rows"])) == (3, True)
    assert [bool(file["error"]) for file in result.json["files"]] == [True, False]


def test_files_are_attributed_to_their_packages(tmp_path):
    site = tmp_path / "lib/site-packages"
    record = b"my_pkg/lib/liba.so,sha256=x,1\r\n"
    write(site, {"my_pkg/lib/liba.so": LIBRARY, "my_pkg-1.2.dist-info/RECORD": record})
    wheel = archives.zip_archive({"x.so": LIBRARY})
    write(site, {"stray.so": LIBRARY, "other_pkg-3.0-py3-none-any.whl": wheel})
    for named in (tmp_path, site / "my_pkg"):
        packages = {os.path.basename(f.path): f.package for f in gpuobj.list_targets(named).files}
        assert packages["liba.so"] == "my-pkg==1.2"
    packages = {os.path.basename(f.path): f.package for f in gpuobj.list_targets(site).files}
    assert packages["stray.so"] is None
    assert gpuobj.list_targets(site / "my_pkg", roots=[site / "my_pkg"]).files[0].package is None
    assert packages["other_pkg-3.0-py3-none-any.whl!x.so"] == "other-pkg==3.0"


def test_bitcode_counts_only_where_it_is_named_or_declared(tmp_path):
    write(tmp_path, {"cpu.a": archives.ar({"lto.o": b"BC\xc0\xde"}), "x.bc": b"BC\xc0\xde"})
    assert gpuobj.list_objects(tmp_path).rows == []
    assert [row.kind for row in gpuobj.list_objects(tmp_path / "x.bc").rows] == ["bitcode"]


def test_standard_input():
    assert run("inspect", "-", stdin=LIBRARY).json["artifact"]["path"] is None
    rows = run("kernels", "-", "--json", stdin=archives.tar({"x.so": LIBRARY}, "gzip")).json["rows"]
    assert {(row["path"], row["kind"]) for row in rows} == {("-!x.so", "cubin"), ("-!x.so", "ptx")}


def test_an_image_laid_out_as_a_folder_is_its_final_file_system(tmp_path):
    lower = archives.tar({"usr/kept.so": LIBRARY, "usr/deleted.so": LIBRARY}, "gzip")
    layout = archives.oci_files([lower, archives.tar({"usr/.wh.deleted.so": b""})])
    write(tmp_path / "image", layout)
    assert paths(gpuobj.list_targets(tmp_path), tmp_path) == ["image!usr/kept.so"]
    (tmp_path / "image" / archives.blob_path(lower)).unlink()
    [status] = gpuobj.list_targets(tmp_path).files[-1:]
    assert archives.blob_path(lower) in status.error.message


@posix_only
@pytest.mark.parametrize("name", [b"with space.so", "библиотека.so".encode(), b"\xff\xfe.so"])
def test_any_file_name_works(tmp_path, name):
    path = tmp_path / os.fsdecode(name)
    try:
        path.write_bytes(LIBRARY)
    except OSError:
        pytest.skip("this file system refuses the name")
    expected = name.decode("utf-8", "backslashreplace")
    assert run("inspect", path).json["artifact"]["path"].endswith(expected)
    assert run("kernels", tmp_path, "--format", "csv").csv[0]["path"].endswith(expected)
    assert expected in run("targets", tmp_path).stdout


@posix_only
def test_roots_confine_reads_with_symlinks_resolved(tmp_path):
    write(tmp_path, {"in/a.so": LIBRARY, "inside-not/b.so": LIBRARY})
    (tmp_path / "in/escape.so").symlink_to(tmp_path / "inside-not/b.so")
    roots = [tmp_path / "in"]
    for outside in ("in/escape.so", "inside-not/b.so", "in/../inside-not/b.so", "missing"):
        with pytest.raises(gpuobj.AccessDeniedError):
            gpuobj.inspect(tmp_path / outside, roots=roots)
    answer = gpuobj.list_targets(tmp_path / "in", roots=roots)
    assert (paths(answer, tmp_path), answer.counts.unreadable) == (["in/a.so"], 1)


def test_a_named_file_counts_as_named_whatever_the_order(tmp_path):
    cut = write(tmp_path, {"cut.so": LIBRARY[:300]}) / "cut.so"
    assert run("targets", tmp_path, cut).status == run("targets", cut, tmp_path).status == 3


def test_an_interruption_while_listing_a_folder_is_no_file_error(tmp_path, monkeypatch):
    def interrupted(path):
        raise gpuobj.CancelledError("interrupted")

    monkeypatch.setattr(os, "scandir", interrupted)
    with pytest.raises(gpuobj.CancelledError):
        gpuobj.list_targets(tmp_path)


@pytest.mark.parametrize("spelt", [str, lambda folder: folder], ids=["string", "path"])
def test_one_root_needs_no_list(tmp_path, spelt):
    write(tmp_path, {"in/k.cubin": nv.cubin(), "out/k.cubin": nv.cubin()})
    assert gpuobj.list_kernels(tmp_path / "in", gpus="h100", roots=spelt(tmp_path / "in")).rows
    with pytest.raises(gpuobj.AccessDeniedError):
        gpuobj.inspect(tmp_path / "out/k.cubin", roots=spelt(tmp_path / "in"))


@pytest.mark.parametrize(
    ("roots", "error"),
    [([], gpuobj.AccessDeniedError), ("", gpuobj.RequestError), ([""], gpuobj.RequestError)],
)
def test_empty_roots_allow_nothing(tmp_path, monkeypatch, roots, error):
    monkeypatch.chdir(write(tmp_path, {"k.cubin": nv.cubin()}))
    with pytest.raises(error):
        gpuobj.inspect("k.cubin", roots=roots)
