import errno
import hashlib
import json
import os

import pytest

from gpuobj import AccessDeniedError, CapacityError, ChangedError, Limits, RequestError
from gpuobj.analysis.code.api import extract, read_code_objects
from tests import fixtures, oracles
from tests.builders import archives, nvidia
from tests.corpus import packages

REFERENCE = fixtures.path("cuda/libreference.so")


def digest(data):
    return hashlib.sha256(data).hexdigest()


def tree(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "name", ["cuda/libvaried.so", "cuda/librdc.so", "cuda/concat.fatbin", "amd/libtwo_ccobs.so"]
)
def test_the_bytes_are_those_that_the_vendors_tools_extract(name):
    rows = read_code_objects(fixtures.path(name), kinds="cubin,amdgpu").rows
    compiled = [each for each in fixtures.objects(name) if each["kind"] != "ptx"]
    assert sorted(digest(row.data) for row in rows) == sorted(each["sha256"] for each in compiled)


@pytest.mark.parametrize("codec", ["none", "lz4", "zstd"])
def test_ptx_loses_only_the_fatbins_padding(codec):
    fatbin = nvidia.fatbin(nvidia.ptx_entry(nvidia.ptx(), codec=codec))
    assert [row.data for row in read_code_objects(fatbin).rows] == [nvidia.ptx()]


def test_a_bare_file_is_kept_byte_for_byte():
    assert read_code_objects(nvidia.ptx() + b"\0").rows[0].data == nvidia.ptx() + b"\0"


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"targets": "sm_80"}, ["o0.0.0", "o0.1.0"]),
        ({"name": "^sca"}, ["o0.1.0"]),
        ({"object_ids": "o0.0.1"}, ["o0.0.1"]),
        ({"object_ids": "o0.0"}, ["o0.0.0", "o0.0.1"]),
        ({"kinds": "ptx"}, []),
    ],
)
def test_selection(request_, expected):
    answer = read_code_objects(fixtures.path("cuda/libpartial.so"), **request_)
    assert [row.object_id for row in answer.rows] == expected


def test_an_absent_id_is_refused_and_nothing_is_written(tmp_path):
    with pytest.raises(RequestError, match="no object has the id o9"):
        extract(REFERENCE, tmp_path / "out", object_ids="o0,o9")
    assert os.listdir(tmp_path) == []


def test_a_gpu_selects_what_it_would_load():
    rows = read_code_objects(fixtures.EXAMPLE, gpus="rtx5090,mi300x").rows
    assert [(row.target, row.kind) for row in rows] == [("sm_90", "ptx"), ("gfx942", "amdgpu")]


def test_an_expected_digest_is_checked_first(tmp_path):
    with pytest.raises(ChangedError, match="libreference"):
        extract(REFERENCE, tmp_path / "out", expected_sha256="0" * 64)
    with pytest.raises(RequestError, match="one file"):
        extract(REFERENCE.parent, tmp_path / "out", expected_sha256="0" * 64)
    assert list(tmp_path.iterdir()) == []
    assert extract(REFERENCE, tmp_path, expected_sha256=digest(REFERENCE.read_bytes())).rows


def test_the_manifest_describes_exactly_the_files(tmp_path):
    extract(REFERENCE, tmp_path)
    rows = json.loads((tmp_path / "manifest.json").read_text())["rows"]
    assert sorted(os.listdir(tmp_path)) == sorted(["manifest.json", *(r["file"] for r in rows)])
    assert [(row["path"], row["target"], row["kind"]) for row in rows] == [
        (str(REFERENCE), each["target"], each["kind"])
        for each in fixtures.objects("cuda/libreference.so")
    ]
    for row in rows:
        data = (tmp_path / row["file"]).read_bytes()
        assert (row["size"], row["sha256"]) == (len(data), digest(data))


def test_a_bad_or_oversized_object_costs_only_itself():
    large = nvidia.cubin([nvidia.Kernel(code_bytes=1 << 16)], sm=86)
    fatbin = nvidia.fatbin(
        nvidia.cubin_entry(sm=80, codec="zstd", stored=b"not zstd"),
        nvidia.cubin_entry(large, sm=86),
        nvidia.cubin_entry(sm=90),
    )
    answer = read_code_objects(fatbin, limits=Limits(object_bytes=1 << 15))
    assert [row.target for row in answer.rows] == ["sm_90"]
    assert [text.split(":")[0] for text in answer.files[0].limitations] == ["malformed", "capacity"]


def test_no_name_leads_out_of_the_folder(tmp_path):
    members = ["../../up.cubin", f"{tmp_path}/abs.cubin", "..\\b.cubin", "-rf", "con", "x" * 999]
    members += ["a/\x1b[2J\n$(id).cubin", ".hidden"]
    wheel = archives.zip_archive(dict.fromkeys(members, nvidia.cubin([nvidia.Kernel("../k")])))
    folder = tmp_path / "deep" / "er" / "out"
    rows = extract(wheel, folder).rows
    assert len(rows) == len(members)
    assert set(tree(tmp_path)) == {folder / "manifest.json", *(folder / row.file for row in rows)}
    for row in rows:
        assert row.file[0] not in "-."
        assert row.file.translate(str.maketrans("", "", "-_.")).isalnum()


def test_files_of_one_name_do_not_collide(tmp_path):
    for folder, name, registers in (("a", "k.cubin", 8), ("b", "K.cubin", 16)):
        (tmp_path / "in" / folder).mkdir(parents=True)
        cubin = nvidia.cubin([nvidia.Kernel(registers=registers)])
        (tmp_path / "in" / folder / name).write_bytes(cubin)
    rows = extract(tmp_path / "in", tmp_path / "out").rows
    assert len({row.file.lower() for row in rows}) == 2


@pytest.fixture
def last_name(tmp_path_factory):
    return extract(REFERENCE, tmp_path_factory.mktemp("names")).rows[-1].file


def test_one_existing_file_stops_everything_unless_forced(tmp_path, last_name):
    (tmp_path / last_name).write_bytes(b"mine")
    with pytest.raises(AccessDeniedError, match="`force`"):
        extract(REFERENCE, tmp_path)
    assert os.listdir(tmp_path) == [last_name]
    assert (tmp_path / last_name).read_bytes() == b"mine"
    extract(REFERENCE, tmp_path, force=True)
    assert (tmp_path / last_name).read_bytes() != b"mine"


@pytest.mark.skipif(os.name == "nt", reason="links need a privilege")
def test_links_in_the_folder_are_replaced_and_never_followed(tmp_path, last_name):
    folder, outside = tmp_path / "out", tmp_path / "outside"
    folder.mkdir()
    outside.mkdir()
    (outside / "kept").write_bytes(b"mine")
    (folder / last_name).symlink_to(outside / "dangling")
    with pytest.raises(AccessDeniedError, match="exists"):
        extract(REFERENCE, folder)
    (folder / "manifest.json").symlink_to(outside / "kept")
    extract(REFERENCE, folder, force=True)
    assert tree(outside) == {outside / "kept": b"mine"}
    assert not any(path.is_symlink() for path in folder.iterdir())


def test_a_failure_while_moving_leaves_no_manifest(tmp_path, monkeypatch):
    extract(REFERENCE, tmp_path)
    moves = iter([os.replace])

    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", lambda *paths: next(moves, fail)(*paths))
    with pytest.raises(CapacityError, match="No space left"):
        extract(REFERENCE, tmp_path, force=True)
    assert not [name for name in os.listdir(tmp_path) if name.startswith(("manifest", "."))]


@pytest.mark.parametrize("folder", ["file", "file/below"])
def test_a_folder_that_cannot_be_made_is_named(tmp_path, folder):
    (tmp_path / "file").touch()
    with pytest.raises(AccessDeniedError, match="file"):
        extract(REFERENCE, tmp_path / folder)


def test_nothing_selected_writes_nothing(tmp_path):
    assert extract(REFERENCE, tmp_path / "out", targets="sm_52").rows == []
    assert list(tmp_path.iterdir()) == []


def written(source, folder, **request):
    return [(folder / row.file).read_bytes() for row in extract(source, folder, **request).rows]


@pytest.mark.corpus
@pytest.mark.oracle
@pytest.mark.parametrize("package", ["nvjpeg12", "nvjpeg13"])
def test_real_cubins_equal_cuobjdumps(package, tmp_path):
    [library] = packages.libraries(package)
    expected = oracles.cuda_payloads(library, "cubin", "-all")
    assert len(expected) >= 100
    assert written(packages.download(package), tmp_path, kinds="cubin") == expected


@pytest.mark.corpus
@pytest.mark.oracle
@pytest.mark.parametrize("package", ["jax-rocm7", "jax-rocm10"])
def test_real_compressed_bundles_equal_the_bundlers(package, tmp_path):
    sections = {
        path: oracles.section_bytes(path, ".hip_fatbin") for path in packages.libraries(package)
    }
    bundled = [path for path, section in sections.items() if section]
    assert any(sections[path].startswith(b"CCOB") for path in bundled)
    expected = [data for path in bundled for _, _, data in oracles.amd_payloads(path)]
    assert sorted(written(packages.download(package), tmp_path)) == sorted(expected)
