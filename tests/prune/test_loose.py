"""`--loose` deletes other GPUs' loose files, and nothing that may be needed."""

import io
import json
import os
import signal
import stat
import subprocess
import sys
import zipfile

import pytest

from gpuobj import RequestError, prune
from tests import trees
from tests.builders import amd, archives, elf
from tests.builders import nvidia as nv
from tests.command import run
from tests.prune import samples
from tests.prune.samples import conda_stamp, without_cut_lists
from tests.prune.test_outputs import files_in, members, posix, skips


def code(target):
    return amd.code_object(target=target, version=6 if "generic" in target else 5)


LIBRARY = "lib/rocblas/library/TensileLibrary_"
KEPT = {f"{LIBRARY}gfx942.co": code("gfx942"), f"{LIBRARY}gfx942.dat": b"a"}
OTHER = {f"{LIBRARY}gfx1201.co": code("gfx1201"), f"{LIBRARY}gfx1201.dat": b"b"}
OTHER_BYTES = sum(map(len, OTHER.values()))


def deleted(root, files, **request):
    """The names that go, in place."""
    trees.write(root, files)
    before = files_in(root)
    answer = prune(root, in_place=True, loose=True, jobs=1, **request or {"gpus": "mi300x"})
    gone = before.keys() - files_in(root).keys()
    assert {str(root / name) for name in gone} == {f.path for f in answer.files if f.deleted}
    return gone


def test_both_files_of_another_gpu_go(tmp_path):
    host = {"lib/librocblas.so.5": amd.library(amd.bundle_for("gfx942"))}
    root = trees.write(tmp_path / "rocm", KEPT | OTHER | host)
    request = {"gpus": "mi300x", "loose": True, "jobs": 1}
    answers = [prune(root, dry_run=True, **request), prune(root, tmp_path / "copy", **request)]
    assert files_in(root) == KEPT | OTHER | host
    answers.append(prune(root, in_place=True, **request))
    assert files_in(root) == files_in(tmp_path / "copy") == KEPT | host
    for answer in answers:
        assert answer.before_bytes - answer.after_bytes == OTHER_BYTES
        assert [f.path for f in answer.files if f.deleted] == [str(root / name) for name in OTHER]
        assert "RX 9070 XT" in answer.gpus_lost
        assert "MI300X" not in answer.gpus_lost
        assert answer.left_bytes.loose_files == answer.left_bytes.deletable_files == 0


def test_the_page_offers_the_option_and_lists_what_it_deletes(tmp_path):
    request = ("prune", trees.write(tmp_path, KEPT | OTHER), "--gpu", "mi300x", "--in-place")
    assert f"--loose would free {OTHER_BYTES / 1000:.1f} kB" in run(*request).stdout
    assert files_in(tmp_path) == KEPT | OTHER
    assert run(*request, "--loose").stdout.count(" deleted ") == 2


GOES = {
    "a folder's name": {"hsa/gfx950/k.co": code("gfx950"), "hsa/gfx950/k.csv": b""},
    "modes": {
        "K-gfx90a-xnack+.hsaco": code("gfx90a:xnack+"),
        "K-gfx90a-xnack-.hsaco": code("gfx90a:xnack-"),
        "lazy_gfx90a.dat": b"",
    },
    "compressed": {"a_gfx90a.co": amd.ccob(amd.bundle_for("gfx90a"))},
    "generic": {"a_gfx11-generic.co": code("gfx11-generic"), "a_gfx11-generic.dat": b""},
    "kpack": {"a_gfx90a.kpack": amd.kpack({"lib.so#0": {"gfx90a": code("gfx90a")}})},
    "aks2": {"amd-gfx11xx/flash/a.aks2": amd.aks2({"a": code("gfx1100")})},
    "another vendor": {"fmhaSm90Kernel.cubin": nv.cubin(sm=90)},
}
STAYS = {
    "no target": {"k.co": code("gfx90a"), f"{LIBRARY}fallback.dat": b""},
    "half a target": {"k_gfx11.co": code("gfx1100"), f"{LIBRARY}gfx12_gfx1201.dat": b""},
    "a longer target": {f"{LIBRARY}gfx12010.dat": b"", f"{LIBRARY}gfx1200.dat": b""},
    "two targets": {f"{LIBRARY}gfx1201_gfx942.dat": b""},
    "data elsewhere": {"share/gfx1201.dat": b""},
    "our code": {"k_gfx90a.co": code("gfx942"), "k_gfx90a.dat": b""},
    "our name": {"k_gfx942.co": code("gfx90a")},
    "our family": {"gfx9xx/k.co": code("gfx90a")},
    "a third target": {"k_gfx90c.co": code("gfx90a")},
    "another mode": {"k_gfx90a-xnack-.co": code("gfx90a:xnack+")},
    "our generic": {"k_gfx9-4-generic.co": code("gfx9-4-generic")},
    "a mixed archive": {
        "gfx90a.kpack": amd.kpack({"a#0": {t: code(t) for t in ("gfx90a", "gfx942")}})
    },
    "damage": {
        "a_gfx90a.co": code("gfx90a")[:200],
        "a_gfx90a.dat": b"",
    },
    "programs": {
        f"{LIBRARY}gfx1201.bin": elf.host({".text": b"\xc3"}),
        f"{LIBRARY}gfx1201.py": b"",
        f"{LIBRARY}gfx1201": b"#!/bin/sh\n",
    },
    "a library": {"libk_gfx90a.so": amd.library(amd.bundle_for("gfx90a"))},
    "embedded code": {
        "k_gfx90a.dylib": bytes(64) + code("gfx90a"),
        "k_sm90.py": b'code = """\n' + nv.ptx(target="sm_90") + b'"""',
    },
    "a tar": {"gfx90a.tar": archives.tar({"k_gfx90a.co": code("gfx90a")})},
}


@pytest.mark.parametrize("case", [*GOES, *STAYS])
def test_which_files_go(tmp_path, case):
    files = KEPT | OTHER | (GOES | STAYS)[case]
    assert deleted(tmp_path / "gfx90a", files) == {*OTHER, *GOES.get(case, ())}


MIXED = {
    "k_gfx90a-xnack+.co": code("gfx90a:xnack+"),
    "k_gfx90a-xnack-.co": code("gfx90a:xnack-"),
    "k_gfx90a.dat": b"",
    "k_sm80.cubin": nv.cubin(sm=80),
    "k_sm86.cubin": nv.cubin(sm=86),
    "k_sm90.cubin": nv.cubin(sm=90),
    "k_sm90.ptx": nv.ptx(target="sm_90"),
    "k_sm90.json": b"{}",
}
AMD, HOPPER = list(MIXED)[:3], list(MIXED)[5:]


@pytest.mark.parametrize(
    ("wish", "gone"),
    [
        ({"gpus": "rtx3090"}, AMD + HOPPER),
        ({"gpus": "rtx3090", "drop": "sm_80"}, AMD + HOPPER),
        ({"gpus": "rtx3090", "keep_ptx": True}, [*AMD, "k_sm90.cubin"]),
        ({"gpus": "rtx3090,mi250x"}, HOPPER),
        ({"gpus": "rtx3090,gfx90a:xnack-"}, AMD[:1] + HOPPER),
        ({"drop": "gfx90a"}, AMD),
        ({"drop": "gfx90a:xnack+"}, AMD[:1]),
        ({"drop": "ptx"}, ["k_sm90.ptx"]),
    ],
)
def test_what_is_asked_decides(tmp_path, wish, gone):
    assert deleted(tmp_path, MIXED, **wish) == set(gone)


def test_an_override_keeps_its_files(tmp_path, monkeypatch):
    files = OTHER | {"k_gfx1030.co": code("gfx1030")}
    with pytest.raises(RequestError, match="no code serves"):
        deleted(tmp_path, files, gpus="rx6700xt")
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
    assert deleted(tmp_path, files, gpus="rx6700xt") == set(OTHER)


def test_it_needs_a_choice_and_spares_the_input_itself(tmp_path):
    with pytest.raises(RequestError, match="`loose` needs"):
        deleted(tmp_path, OTHER, compress=True)
    prune(tmp_path / next(iter(OTHER)), in_place=True, drop="gfx1201", loose=True, jobs=1)
    assert files_in(tmp_path) == OTHER


@posix
def test_links(tmp_path):
    names = [f"{each}_gfx90a.co" for each in "abc"]
    root = trees.write(tmp_path / "in", KEPT | dict.fromkeys(names, code("gfx90a")))
    trees.write(tmp_path, {"out_gfx90a.co": code("gfx90a")})
    (root / "link.co").symlink_to(names[0])
    (root / "out_gfx90a.co").symlink_to("../out_gfx90a.co")
    os.link(root / names[1], root / "plain.co")
    os.link(root / names[2], root / "d_gfx90a.co")
    assert deleted(root, {}) == {names[2], "d_gfx90a.co"}
    assert (root / "link.co").exists()
    assert (root / "out_gfx90a.co").exists()


@posix
def test_links_to_folders(tmp_path):
    files = {"hsa/gfx90a/k.co": code("gfx90a"), "hsa/gfx1201/k.co": code("gfx1201")}
    root = trees.write(tmp_path, KEPT | files)
    (root / "current").symlink_to("hsa/gfx90a")
    (root / "all").symlink_to("hsa")
    assert deleted(root, {}) == {"hsa/gfx1201/k.co"}


def test_an_earlier_copy_loses_the_files_too(tmp_path):
    root = trees.write(tmp_path / "in", KEPT | OTHER)
    copy = trees.write(tmp_path / "out", KEPT | OTHER | {"mine.txt": b"mine"})
    prune(root, copy, gpus="mi300x", loose=True, force=True, jobs=1)
    assert files_in(copy) == KEPT | {"mine.txt": b"mine"}


@posix
def test_a_link_to_a_folder_in_the_output_is_not_replaced(tmp_path):
    root = trees.write(tmp_path / "in", KEPT | OTHER)
    trees.write(tmp_path, {"elsewhere/mine.txt": b"mine", "out/other.txt": b"other"})
    (tmp_path / "out" / "lib").symlink_to("../elsewhere")
    with pytest.raises(RequestError, match="lib is a link to a folder"):
        prune(root, tmp_path / "out", gpus="mi300x", loose=True, force=True, jobs=1)
    assert (tmp_path / "out" / "lib" / "mine.txt").read_bytes() == b"mine"


def test_a_wheel(cut):
    before = samples.wheel(KEPT | OTHER)
    offered = cut(before, gpus="mi300x")[0].left_bytes.deletable_files
    answer, result = cut(before, gpus="mi300x", loose=True)
    assert without_cut_lists(members(result)) == samples.package(KEPT)
    assert [f.path.partition("!")[2] for f in answer.files if f.deleted] == list(OTHER)
    assert answer.after_bytes == len(result)
    assert "RX 9070 XT" in answer.gpus_lost
    with zipfile.ZipFile(io.BytesIO(before)) as archive:
        assert offered == sum(archive.getinfo(name).compress_size for name in OTHER)


def test_a_link_in_a_wheel_keeps_its_file(tmp_path):
    wheel = trees.write(tmp_path, {"a.whl": samples.wheel(KEPT | OTHER)}) / "a.whl"
    link = zipfile.ZipInfo("lib/link.co")
    link.external_attr = stat.S_IFLNK << 16
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr(link, f"../{LIBRARY}gfx1201.co")
    prune(wheel, in_place=True, gpus="mi300x", loose=True, jobs=1)
    assert members(wheel.read_bytes()).keys() >= OTHER.keys()


def test_licences_and_signatures_hold(tmp_path):
    licence, signature = "NVIDIA Proprietary Software", {"sample-1.0.dist-info/RECORD.jws": b""}
    files = samples.package(KEPT | OTHER, licence) | {
        "nvidia.whl": samples.wheel(OTHER, licence),
        "signed.whl": archives.zip_archive(samples.package(OTHER) | signature),
    }
    request = {"in_place": True, "gpus": "mi300x", "jobs": 1}
    assert prune(trees.write(tmp_path, files), **request).left_bytes.deletable_files == 0
    assert skips(prune(tmp_path, loose=True, **request)) == {
        "TensileLibrary_gfx1201.co": "licence",
        "nvidia.whl": "licence",
        "signed.whl": "signed",
    }
    assert files_in(tmp_path) == files
    assert deleted(
        tmp_path / "again", samples.package(KEPT | OTHER, licence), gpus="mi300x", allow_nvidia=True
    ) == set(OTHER)


def installed(files):
    """By conda, whose record lists RECORD too."""
    files = {f"site/{name}": data for name, data in samples.package(files).items()}
    rows = [{"_path": name, **conda_stamp(data)} for name, data in files.items()]
    record = {"files": list(files), "paths_data": {"paths": rows}}
    return files | {"conda-meta/sample-1.0-0.json": json.dumps(record, indent=2).encode() + b"\n"}


def test_both_records_follow_in_place_and_in_a_copy(tmp_path):
    root = trees.write(tmp_path / "env", installed(KEPT | OTHER))
    prune(root, tmp_path / "copy", gpus="mi300x", loose=True, jobs=1)
    deleted(root, {})
    assert files_in(root) == files_in(tmp_path / "copy")
    assert without_cut_lists(files_in(root)) == installed(KEPT)


SIGNALLED_AFTER_A_DELETION = """
import os, sys
from gpuobj.cli.program import run
number, unlink = int(sys.argv.pop(1)), os.unlink
def unlink_and_signal(path):
    unlink(path)
    if path.endswith(".dat"):
        os.kill(os.getpid(), number)
os.unlink = unlink_and_signal
run()
"""


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_run_that_stops_between_two_deletions(tmp_path, name):
    trees.write(tmp_path, installed(KEPT | OTHER))
    command = [sys.executable, "-c", SIGNALLED_AFTER_A_DELETION, str(int(getattr(signal, name)))]
    request = ["prune", tmp_path, "--gpu", "mi300x", "--loose", "--in-place", "--jobs", "1"]
    result = subprocess.run([*command, *request], capture_output=True, text=True)
    if name == "SIGKILL":
        prune(tmp_path, in_place=True, gpus="mi300x", jobs=1)
    else:
        assert f"had already changed {tmp_path}/site/{LIBRARY}gfx1201.dat\n" in result.stderr
    assert without_cut_lists(files_in(tmp_path)) == installed(
        KEPT | {f"{LIBRARY}gfx1201.co": code("gfx1201")}
    )
    deleted(tmp_path, {})
    assert without_cut_lists(files_in(tmp_path)) == installed(KEPT)
