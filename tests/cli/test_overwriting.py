"""Every command that writes follows one rule for a name that is taken."""

import errno
import os

import pytest

import gpuobj
from tests import trees
from tests.command import run
from tests.prune import samples

LIBRARY = samples.library()
FILES = {"liba.so": samples.library(samples.fatbin()), "libb.so": LIBRARY}
COMMANDS = {
    "prune": ("prune", "--gpu", "h100", "-o"),
    "page": ("size", "--html"),
    "baseline": ("diff", "--save-baseline"),
}
WRITERS = {
    "prune": lambda source, path, **more: gpuobj.prune(source, path, gpus="h100", **more),
    "page": lambda source, path, **more: gpuobj.size(source, html=path, **more),
    "baseline": gpuobj.save_baseline,
    "report": lambda source, path, **more: gpuobj.save_report(gpuobj.inspect(source), path, **more),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_glob_after_the_option_costs_no_library(tmp_path, name):
    trees.write(tmp_path, FILES)
    refused = run(*COMMANDS[name], "liba.so", "libb.so", cwd=tmp_path)
    assert (refused.status, "--force" in refused.stderr) == (2, True)
    assert (tmp_path / "liba.so").read_bytes() == FILES["liba.so"]
    assert run(*COMMANDS[name], "liba.so", "libb.so", "--force", cwd=tmp_path).status == 0
    assert (tmp_path / "liba.so").read_bytes() != FILES["liba.so"]


@pytest.mark.parametrize("name", WRITERS)
def test_the_rule(tmp_path, name):
    write, source, out = WRITERS[name], tmp_path / "libb.so", tmp_path / "out"
    trees.write(tmp_path, FILES | {"out": b""})
    write(source, out)
    written = out.read_bytes()
    if name == "prune":
        with pytest.raises(gpuobj.RequestError, match="`force`"):
            write(source, out)
    else:
        write(tmp_path / "liba.so", out)
        assert out.read_bytes() != written
    for other in (b"<!doctype html><title>Mine</title>", b'{"schema_version": 1}'):
        out.write_bytes(other)
        with pytest.raises(gpuobj.RequestError, match="`force`"):
            write(source, out)
        assert out.read_bytes() == other
    write(source, out, force=True)
    with pytest.raises(gpuobj.RequestError, match="input"):
        write(source, source, force=True)
    assert (out.read_bytes(), source.read_bytes()) == (written, LIBRARY)


@pytest.mark.parametrize("name", ["page", "baseline"])
def test_in_an_input_folder_only_earlier_output_is_replaced(tmp_path, name):
    trees.write(tmp_path, FILES)
    for _ in range(2):
        WRITERS[name](tmp_path, tmp_path / "out")
    with pytest.raises(gpuobj.RequestError, match="part of an input"):
        WRITERS[name](tmp_path, tmp_path / "liba.so", force=True)


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("name", [*WRITERS, "extract"])
def test_a_file_that_appears_at_the_last_moment(tmp_path, monkeypatch, name, has_links):
    write = WRITERS.get(name, lambda source, path: gpuobj.extract(source, path.parent))
    out, link = tmp_path / "manifest.json", os.link

    def late(draft, path, **options):
        if path == str(out):
            out.write_bytes(b"mine")
            if not has_links:
                raise OSError(errno.EPERM, "no hard links")
        link(draft, path, **options)

    trees.write(tmp_path, FILES)
    monkeypatch.setattr(os, "link", late)
    with pytest.raises(gpuobj.GpuobjError, match="`force`"):
        write(tmp_path / "libb.so", out)
    assert (out.read_bytes(), set(os.listdir(tmp_path))) == (b"mine", {*FILES, out.name})


def test_extract_never_replaces_its_input(tmp_path):
    trees.write(tmp_path, {"manifest.json": LIBRARY})
    with pytest.raises(gpuobj.AccessDeniedError, match="is an input"):
        gpuobj.extract(tmp_path / "manifest.json", tmp_path, force=True)


def test_an_index_among_other_files(tmp_path):
    pytest.importorskip("duckdb")
    mine = {"out/notes": b"mine", "clash/files/notes": b"mine"}
    trees.write(tmp_path, FILES | mine)

    def status(*arguments):
        return run("index", "libb.so", "-o", *arguments, cwd=tmp_path).status

    assert [status("out"), status("out", "--force"), status("out")] == [2, 0, 0]
    assert status("clash", "--force") == 2
    assert {name: (tmp_path / name).read_bytes() for name in mine} == mine
