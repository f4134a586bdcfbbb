"""Wheels, folders and changes in place; what is left alone; and what a failure leaves behind."""

import io
import os
import random
import re
import signal
import subprocess
import sys
import zipfile

import pytest

import gpuobj
from gpuobj import prune
from gpuobj.rewrite import replacing
from tests import fixtures, trees
from tests.builders import amd, archives, linked
from tests.builders import nvidia as nv
from tests.builders.common import patch
from tests.command import run
from tests.prune import samples
from tests.prune.samples import WHEEL_NAME, bundle, fatbin, without_cut_lists

LIBRARY = samples.library()
posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX links, modes and signals")


def members(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def skips(answer):
    return {
        os.path.basename(f.path): f.skipped.partition(":")[0] for f in answer.files if f.skipped
    }


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED, zipfile.ZIP_BZIP2])
def test_a_wheel_gets_a_correct_record(cut, smaller, method):
    def contents(library):
        static = archives.ar({"a.fatbin": fatbin() if library is LIBRARY else fatbin("sm_80")})
        loose = {"sample/k.cubin": nv.cubin(sm=75), "sample/__init__.py": b""}
        return {"sample/libé.so": library, "sample/lib.a": static, **loose}

    data = samples.wheel(contents(LIBRARY), method=method)
    answer, result = cut(data, gpus="a100")
    found = without_cut_lists(members(result))
    assert list(found.items()) == list(samples.package(contents(smaller)).items())
    assert (answer.before_bytes, answer.after_bytes) == (len(data), len(result))
    assert (answer.files[0].before_bytes, answer.files[0].after_bytes) == (
        len(LIBRARY),
        len(smaller),
    )
    assert answer.left_bytes.loose_files == len(nv.cubin(sm=75))
    assert cut(result, gpus="a100")[1] == result


def test_hashes_that_a_wheel_lacked_are_filled_in(cut, smaller):
    files, record = (
        samples.package({"lib.so": LIBRARY, "a.txt": b"a"}),
        "sample-1.0.dist-info/RECORD",
    )
    files[record] = re.sub(rb"sha256=[^,]+", b"", files[record])
    result = cut(archives.zip_archive(files), gpus="a100")[1]
    assert without_cut_lists(members(result)) == samples.package({"lib.so": smaller, "a.txt": b"a"})


@pytest.mark.parametrize("gpu", ["t4", "a100", "h100", "b200"])
@pytest.mark.parametrize("others", [("sm_90a",), ("sm_75", "sm_80"), ("sm_90", "sm_100", "sm_120")])
def test_doctor_answers_no_worse(tmp_path, gpu, others):
    def status():
        return ["ok", "warn", "fail"].index(
            gpuobj.doctor(tmp_path, gpus=gpu, jobs=1).gpus[0].status
        )

    common = [fatbin(name=f"common{number}", size=10) for number in range(12)]
    library = samples.library(*common, fatbin(*others, name="special"))
    trees.write(tmp_path, samples.package({"sample/lib.so": library}))
    before = status()
    assert prune(tmp_path, in_place=True, gpus=gpu, jobs=1).files[0].removed_objects
    assert status() <= before


def test_a_small_cut_does_not_make_a_tightly_packed_wheel_grow(cut):
    dice = random.Random(0)
    words = [dice.randbytes(dice.randrange(1, 6)).hex().encode() for _ in range(12)]
    text = b" ".join(dice.choices(words, k=60_000))
    files = samples.package({"lib.so": samples.library(fatbin(size=2000), appended=text)})
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    answer, _ = cut(output.getvalue(), gpus="a100,h100,t4,sm_86")
    assert answer.files[0].removed_objects == 1
    assert answer.after_bytes < answer.before_bytes


def test_a_wheel_keeps_modes_dates_links_and_folders(cut):
    def listing(data):
        infos = zipfile.ZipFile(io.BytesIO(data)).infolist()
        infos = [each for each in infos if "gpuobj-pruned" not in each.filename]
        return [(i.filename, i.date_time, i.external_attr, i.create_system) for i in infos]

    extra = {"sample": archives.FOLDER, "sample/link.so": archives.Symlink("lib.so")}
    data = archives.zip_archive(extra | samples.package({"sample/lib.so": LIBRARY}))
    result = cut(data, gpus="a100")[1]
    assert (listing(result), len(result) < len(data)) == (listing(data), True)


def test_a_member_of_several_blocks_is_the_same_on_any_number_of_threads(tmp_path):
    large = samples.library(fatbin("sm_80", "sm_90", size=5 << 20))
    trees.write(tmp_path, {WHEEL_NAME: samples.wheel({"lib.so": large})})
    for jobs in (1, 3):
        prune(tmp_path / WHEEL_NAME, f"{tmp_path}/{jobs}/", gpus="a100", jobs=jobs)
    result = (tmp_path / "1" / WHEEL_NAME).read_bytes()
    assert result == (tmp_path / "3" / WHEEL_NAME).read_bytes()
    assert fatbin("sm_80", size=5 << 20) in members(result)["lib.so"]


def environment(library):
    loose = {"sample/k.hsaco": amd.code_object(), "sample/k.co": amd.ccob(bundle("gfx90a"))}
    files = samples.package({"sample/lib.so": library, "../bin/tool": library, **loose})
    return {os.path.normpath(f"site/{name}").replace(os.sep, "/"): d for name, d in files.items()}


@posix
@pytest.mark.parametrize("in_place", [False, True])
def test_an_environment(tmp_path, smaller, in_place):
    root = trees.write(tmp_path / "env", environment(LIBRARY))
    cache = trees.write(tmp_path / "cache", {"linked.so": LIBRARY})
    library, record = root / "site/sample/lib.so", root / "site/sample-1.0.dist-info/RECORD"
    library.chmod(0o551)
    os.link(library, root / "second-name.so")
    os.link(library, cache / "lib.so")
    os.link(record, cache / "RECORD")
    (root / "site/lib.so.1").symlink_to("sample/lib.so")
    (root / "site/outside.so").symlink_to(cache / "linked.so")
    (root / "empty").mkdir()
    before, cached = files_in(root), files_in(cache)

    result = root if in_place else tmp_path / "new" / "env"
    answer = prune(
        root, None if in_place else result, in_place=in_place, gpus="a100", compress=False
    )
    assert without_cut_lists(files_in(result)) == environment(smaller) | {"second-name.so": smaller}
    assert (result / "site/sample/lib.so").stat().st_mode & 0o777 == 0o551
    assert (result / "site/sample/lib.so").samefile(result / "second-name.so")
    assert (os.readlink(result / "site/lib.so.1"), (result / "empty").is_dir()) == (
        "sample/lib.so",
        True,
    )
    assert (files_in(cache), skips(answer)) == (cached, {"outside.so": "unsupported"})
    assert in_place or files_in(root) == before
    assert answer.before_bytes - answer.after_bytes == 2 * (len(LIBRARY) - len(smaller))


@posix
def test_one_installed_file_in_place_through_a_link(tmp_path, smaller):
    trees.write(tmp_path, samples.package({"sample/lib.so": LIBRARY}))
    (tmp_path / "link").symlink_to("sample/lib.so")
    prune(tmp_path / "link", in_place=True, gpus="a100")
    assert (tmp_path / "link").is_symlink()
    assert without_cut_lists(files_in(tmp_path)) == samples.package({"sample/lib.so": smaller})


def test_a_dry_run_gives_the_same_answer_and_writes_nothing(tmp_path):
    files = environment(LIBRARY) | {WHEEL_NAME: samples.wheel({"lib.so": LIBRARY})}
    trees.write(tmp_path, files)
    dry = prune(tmp_path, dry_run=True, gpus="a100", compress=True)
    assert (files_in(tmp_path), dry.output) == (files, None)
    dry.output = str(tmp_path)
    assert prune(tmp_path, in_place=True, gpus="a100", compress=True) == dry


def test_a_refusal_comes_before_any_change(tmp_path):
    files = {
        "a.so": samples.library(fatbin("sm_80", "compute_80")),
        "b.fatbin": fatbin("compute_80"),
    }
    with pytest.raises(gpuobj.RequestError, match=r"b\.fatbin: A100"):
        prune(trees.write(tmp_path, files), in_place=True, gpus="a100", drop="ptx")
    assert files_in(tmp_path) == files


def test_nvidias_libraries_are_left_alone(tmp_path):
    theirs = {
        "libcublasLt.so.13": LIBRARY,
        "libnvjpeg.36e11081.so.13": LIBRARY,
        "libcudnn_ops-0a1b2c3d.so.9.1.0": LIBRARY,
        "renamed.so": samples.library(soname="libcusparse.so.12"),
        "renamed.dll": linked.dll([fatbin()], name="cublas64_12.dll"),
        "libcufft_static.a": archives.ar({"a.o": fixtures.read("cuda/reference.o")}),
        WHEEL_NAME: samples.wheel({"lib.so": LIBRARY}, "NVIDIA Proprietary Software"),
    }
    installed = samples.package({"new/libnew.so": LIBRARY}, "LicenseRef-NVIDIA-Proprietary")
    others = dict.fromkeys(("libcublas_wrapper.so", "libcuda_ops.so", "libtorch_cuda.so"), LIBRARY)
    notices = "BSD\n        It bundles parts under the NVIDIA End User License Agreement."
    others["open-1-py3-none-any.whl"] = samples.wheel({"lib.so": LIBRARY}, notices)
    trees.write(tmp_path, theirs | installed | others)
    result = run("prune", tmp_path, "--gpu", "a100", "--in-place")
    assert files_in(tmp_path).items() >= (theirs | installed).items()
    assert not files_in(tmp_path).items() & others.items()
    (line,) = result.stderr.splitlines()
    assert all(words in line for words in ("8 files", "licence forbids", "--allow-nvidia"))
    assert run("prune", tmp_path, "--gpu", "a100", "--in-place", "--allow-nvidia").stderr == ""
    assert not files_in(tmp_path).items() & theirs.items()


def test_a_large_library_of_nvidia_is_only_listed(tmp_path):
    undecodable = nv.cubin_entry(sm=80, codec="zstd", stored=bytes(5 << 20))
    theirs = samples.package(
        {"new.fatbin": nv.fatbin(undecodable, nv.cubin_entry(sm=70))}, "NVIDIA Proprietary Software"
    )
    trees.write(tmp_path, theirs | {"lib.so": LIBRARY, "old.fatbin": fatbin("sm_75", "sm_90")})
    answer = prune(tmp_path, in_place=True, gpus="a100", drop="sm_70", jobs=1)
    assert skips(answer) == {"new.fatbin": "licence"}
    assert [each.notes for each in answer.files] == [[], ["no code in it serves a kept GPU"], []]


def _signed_wheel():
    files = samples.package({"lib.so": LIBRARY})
    return archives.zip_archive(files | {"sample-1.0.dist-info/RECORD.jws": b"{}"})


@pytest.mark.parametrize(
    ("signed", "unsigned"),
    [
        (linked.dll([fatbin()], signature=b"certificate" * 8), linked.dll([fatbin()])),
        (_signed_wheel(), samples.wheel({"lib.so": LIBRARY})),
        (samples.library(appended=b"~Module signature appended~\n"), None),
    ],
    ids=["dll", "wheel", "elf"],
)
def test_a_signed_file_is_refused(cut, tmp_path, signed, unsigned):
    trees.write(tmp_path, {"signed": signed})
    result = run("prune", tmp_path / "signed", "--gpu", "a100", "-o", tmp_path / "out", "--json")
    assert (result.status, result.json["output"], list(files_in(tmp_path))) == (1, None, ["signed"])
    assert result.json["files"][0]["skipped"].startswith("signed: ")
    allowed = cut(signed, gpus="a100", allow_signed=True)[1]
    assert allowed == cut(unsigned, gpus="a100")[1] if unsigned else allowed != signed


def _with_bad_member():
    data = samples.wheel({"lib.so": LIBRARY, "text.txt": b"x" * 5000}, method=zipfile.ZIP_STORED)
    return data.replace(b"x" * 5000, b"x" * 4999 + b"y")


_ENTRY = samples.cuda_entry("sm_80")
DAMAGED = {
    "truncated": LIBRARY[:-700],
    "cut fatbin": fatbin()[:-9],
    "stream that stays": nv.fatbin(
        nv.cubin_entry(sm=80, codec="zstd", stored=b"junk"), nv.cubin_entry()
    ),
    "stream that would go": nv.fatbin(_ENTRY, nv.cubin_entry(codec="zstd", stored=b"junk")),
    "wrong target": nv.fatbin(nv.cubin_entry(nv.cubin(sm=90), sm=80), nv.cubin_entry()),
    "stray bytes": samples.library(fatbin(), b"not a fatbin....", fatbin()),
    "wrong hash": fatbin() + amd.ccob(bundle(), hash=bytes(8)),
    "another member": samples.wheel({"a.so": LIBRARY, "b.so": LIBRARY[:-700]}),
    "checksum of a text": _with_bad_member(),
    "truncated wheel": samples.wheel({"a.so": LIBRARY})[:-30],
    "export table": patch(linked.dll([fatbin()]), 0x58 + 112, "<I", 1 << 30),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_left_as_it_is(tmp_path, smaller, name):
    trees.write(tmp_path, {"bad": DAMAGED[name], "good": LIBRARY})
    with pytest.raises(gpuobj.MalformedError, match="bad: "):
        prune(tmp_path / "bad", tmp_path / "out", gpus="a100", jobs=1)
    answer = prune(tmp_path, in_place=True, gpus="a100", jobs=1)
    assert files_in(tmp_path) == {"bad": DAMAGED[name], "good": smaller}
    assert set(skips(answer).values()) == {"damaged"}


@pytest.mark.parametrize(
    "data",
    [
        archives.tar({"a.so": LIBRARY}),
        archives.zip_archive({"a.so": LIBRARY}),
        archives.stream(LIBRARY, "gzip"),
    ],
    ids=["tar", "zip", "gzip"],
)
def test_other_archives_have_to_be_unpacked(cut, tmp_path, data):
    with pytest.raises(gpuobj.UnsupportedError, match="unpack that first"):
        cut(data, gpus="a100")
    assert list(skips(prune(tmp_path, in_place=True, gpus="a100")).values()) == ["unsupported"]


def test_outputs_that_would_destroy_something(tmp_path):
    files = {"in/lib.so": LIBRARY, "full/precious": b"data"}
    trees.write(tmp_path, files)
    for source, output in (
        ("in/lib.so", "in/lib.so"),
        ("in/lib.so", "in"),
        ("in", "in/out"),
        ("in", "full"),
    ):
        with pytest.raises(gpuobj.GpuobjError, match=r"is the input|exists and is not empty"):
            prune(tmp_path / source, tmp_path / output, gpus="a100")
    assert files_in(tmp_path) == files


@posix
@pytest.mark.parametrize(
    "arguments", [("in", "--in-place"), ("in", "-o", "out"), ("in/lib.so", "-o", "out")]
)
def test_a_full_disk_leaves_nothing(tmp_path, arguments):
    import resource

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))

    trees.write(tmp_path, {"in/lib.so": LIBRARY})
    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    result = run("prune", *arguments, "--gpu", "a100", cwd=tmp_path, preexec_fn=limit, env=env)
    assert (result.status, "cannot write" in result.stderr) == (3, True)
    assert (files_in(tmp_path), os.listdir(tmp_path)) == ({"in/lib.so": LIBRARY}, ["in"])


KILLED_WHILE_WRITING = """
import os, sys
from gpuobj import prune
from gpuobj.rewrite import replacing
replacing.crc32_of = lambda chunks: os.kill(os.getpid(), 9)
prune(sys.argv[1], in_place=True, gpus="a100", jobs=1)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has files without a name")
def test_a_kill_leaves_nothing(tmp_path):
    trees.write(tmp_path, environment(LIBRARY))
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path]).returncode == -9
    assert files_in(tmp_path) == environment(LIBRARY)


@pytest.mark.parametrize("nameless", [True, False])
def test_a_disk_that_returns_other_bytes(cut, tmp_path, monkeypatch, smaller, nameless):
    if not nameless:
        monkeypatch.setattr(replacing, "_open_nameless", lambda folder: None)
    assert cut(LIBRARY, gpus="a100")[1] == smaller
    monkeypatch.setattr(replacing, "crc32_of", lambda chunks: 0)
    with pytest.raises(gpuobj.AccessDeniedError, match="reads back differently"):
        cut(LIBRARY, gpus="h100")
    assert files_in(tmp_path) == {"in": LIBRARY, "out": smaller}


def test_the_command(tmp_path, smaller):
    trees.write(tmp_path, {"lib.so": LIBRARY})
    result = run("prune", "lib.so", "--gpu", "a100", "-o", "new/lib.so", "--json", cwd=tmp_path)
    sizes = {"before_bytes": len(LIBRARY), "after_bytes": len(smaller)}
    assert result.json.items() >= (sizes | {"gpus_jit": []}).items()
    assert "H100" in result.json["gpus_lost"]
    (file,) = result.json["files"]
    assert (
        file.items() >= (sizes | {"path": "lib.so", "removed_objects": 8, "skipped": None}).items()
    )
    assert (tmp_path / "new/lib.so").read_bytes() == smaller
    rows = run("prune", "lib.so", "--drop", "ptx", "--dry-run", "--format", "csv", cwd=tmp_path).csv
    assert [row["removed_objects"] for row in rows] == ["2"]
    for wrong in (["--gpu", "a100"], ["--gpu", "a100", "--in-place", "-o", "x"], ["--dry-run"]):
        assert run("prune", "lib.so", *wrong, cwd=tmp_path).status == 2
    assert run("prune", "missing.so", "--compress", "--dry-run", cwd=tmp_path).status == 3
