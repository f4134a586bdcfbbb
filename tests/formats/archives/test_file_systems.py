"""SquashFS, SIF, RPM and cpio, and the trees and databases that name packages."""

import json
import os
import random
import subprocess

import pytest

import gpuobj
from tests.builders import archives, images
from tests.gpu_code import fatbin, library
from tests.oracles import tool
from tests.trees import write

SMALL = library(fatbin("a b", "sm_80", "sm_90"))
LARGE = library(
    fatbin("c", "sm_90"), constants=random.Random(1).randbytes(300_000) + bytes(400_000)
)
FILES = {"usr/lib/libsmall.so": SMALL, "usr/lib/libsame.so": SMALL, "opt/x/liblarge.so": LARGE}


def answers(source):
    """The kernels by their path below the input, and the verdicts."""
    listing = gpuobj.list_kernels(source)
    assert [text for file in listing.files for text in file.problems] == []
    rows = sorted((row.path[len(str(source)) + 1 :], row.target, row.name) for row in listing.rows)
    return rows, [each.verdict for each in gpuobj.check(source, gpus="a100,h100,t4").verdicts]


@pytest.fixture
def root(tmp_path):
    many = {f"etc/many/{number:04}-{'n' * 40}": b"text" for number in range(700)}
    folder = write(tmp_path / "root", FILES | many)
    (folder / "usr/lib/libsmall.so.1").symlink_to("libsmall.so")
    os.link(folder / "opt/x/liblarge.so", folder / "opt/x/libsecond-name.so")
    assert len(answers(folder)[0]) == 9
    return folder


def made(name, *arguments, **keywords):
    subprocess.run([tool(name), *arguments], check=True, capture_output=True, **keywords)


@pytest.mark.oracle
@pytest.mark.parametrize(
    "options", ["gzip", "lzo", "xz", "lz4", "zstd", "gzip -noD -noI -noF -b 4K"]
)
def test_what_mksquashfs_makes(root, tmp_path, options):
    made("mksquashfs", root, tmp_path / "image", "-comp", *options.split())
    assert answers(tmp_path / "image") == answers(root)


@pytest.mark.oracle
def test_what_apptainer_builds(root, tmp_path):
    path = os.pathsep.join([os.path.dirname(tool("mksquashfs")), os.environ["PATH"]])
    made("apptainer", "build", tmp_path / "x.sif", root, env=os.environ | {"PATH": path})
    assert answers(tmp_path / "x.sif") == answers(root)


def built_rpm(root, folder, payload):
    spec = "Name: solver\nVersion: 2.1\nRelease: 3\nSummary: x\nLicense: MIT\nAutoReqProv: no\n"
    spec += f"%description\nx\n%install\ncp -a {root}/. %{{buildroot}}\n%files\n/usr\n/opt\n/etc\n"
    settings = {"_topdir": folder, "_binary_payload": payload, "__os_install_post": "%{nil}"}
    settings |= {"debug_package": "%{nil}", "_build_id_links": "none"}
    defines = (f"--define={key} {value}" for key, value in settings.items())
    made("rpmbuild", "-bb", *defines, write(folder, {"x.spec": spec.encode()}) / "x.spec")
    return next(folder.rglob("*.rpm"))


@pytest.mark.oracle
@pytest.mark.parametrize("payload", ["w9.gzdio", "w6.xzdio", "w19.zstdio"])
def test_what_rpmbuild_makes(root, tmp_path, payload):
    package = built_rpm(root, tmp_path / "rpm", payload)
    rows, verdicts = answers(package)
    # Of hard links, rpm stores the last.
    rows = sorted((path.replace("second-name", "large"), *rest) for path, *rest in rows)
    assert (rows, verdicts) == answers(root)
    assert names(package) == {("solver", "2.1-3")}


def test_an_rpm_whose_payload_leaves_names_and_sizes_to_the_header():
    linked, other = fatbin("k", "sm_90"), fatbin("m", "sm_80")
    files = [("lib", 0o40755, 1, b""), ("link", 0o120777, 2, b"odd")]
    files += [("a", 0o100644, 3, linked), ("b", 0o100644, 3, linked), ("c", 0o100644, 4, other)]
    listing = gpuobj.list_kernels(images.large_rpm(files))
    assert [(row.path[-1], row.name) for row in listing.rows] == [("b", "k"), ("c", "m")]
    assert [text for file in listing.files for text in file.problems] == []


def names(source):
    return {(row.name, row.version) for row in gpuobj.doctor(source, gpus="h100").gpus[0].packages}


@pytest.mark.oracle
def test_the_rpm_database_names_packages(root, tmp_path):
    package = built_rpm(root, tmp_path / "rpm", "w9.gzdio")
    made("rpm", "--dbpath", root / "var/lib/rpm", "-i", "--justdb", "--nodeps", package)
    made("mksquashfs", root, tmp_path / "image")
    assert names(root) == names(tmp_path / "image") == {("solver", "2.1-3")}


def spack(name, version):
    return json.dumps({"spec": {"nodes": [{"name": name, "version": version}]}}).encode()


@pytest.mark.parametrize("is_packed", [False, True])
def test_trees_name_their_packages(tmp_path, is_packed):
    needy = library(fatbin("k", "sm_90"), needs=["libcudart.so.12"])
    files = {
        "spack/gromacs-2025.2-abc/.spack/spec.json": spack("gromacs", "2025.2"),
        "spack/gromacs-2025.2-abc/lib/a.so": needy,
        "spack/gromacs-2025.2-def/.spack/spec.json": spack("gromacs", "2025.2"),
        "spack/gromacs-2025.2-def/lib/a.so": library(fatbin("k", "sm_80")),
        "software/LAMMPS/2Aug2023-foss/easybuild/easybuild-LAMMPS-2Aug2023-foss-2024.1.log": b"x",
        "software/LAMMPS/2Aug2023-foss/lib/deep/a.so": needy,
        f"nix/store/{'a1' * 16}-cuda-magma-2.7.2/lib/a.so": needy,
    }
    source = write(tmp_path, {"all.tar": archives.tar(files)} if is_packed else files)
    rows = gpuobj.doctor(source, gpus="h100").gpus[0].packages
    assert [(row.name, row.version, row.status) for row in rows] == [
        ("gromacs", "2025.2", "fail"),
        ("cuda-magma", "2.7.2", "ok"),
        ("gromacs", "2025.2", "ok"),
        ("lammps", "2Aug2023-foss", "ok"),
    ]


ROOT = images.squashfs({"a.so": library(fatbin("k", "sm_90"))})


def test_an_overlay_that_is_not_read_is_a_gap():
    assert gpuobj.check(images.sif((ROOT, 1, 2)), gpus="h100")
    with_overlay = images.sif((ROOT, 1, 2), (bytes(64), 2, 4))
    assert gpuobj.check(with_overlay, gpus="h100").verdicts[0].verdict == "unknown"
    assert gpuobj.doctor(with_overlay, gpus="h100").gpus[0].status == "warn"


@pytest.mark.parametrize("data", [ROOT, images.rpm({"a.so": SMALL}), images.cpio({"a.so": SMALL})])
def test_one_that_is_cut_short_does_not_pass(data):
    assert gpuobj.check(data, gpus="h100")
    assert not gpuobj.check([data[:-30], SMALL], gpus="h100")


@pytest.mark.parametrize("limits", [{"entries": 2}, {"container_bytes": 100}])
@pytest.mark.parametrize("build", [images.squashfs, images.cpio, images.rpm])
def test_the_limits_hold(build, limits):
    data = build(dict.fromkeys(("a.fatbin", "b.fatbin", "c.fatbin"), fatbin("k", "sm_90")))
    if build is images.cpio and "container_bytes" in limits:
        data = archives.stream(data, "gzip")
    files = gpuobj.list_targets([data, b"\0"], limits=gpuobj.Limits(**limits)).files
    assert "capacity" in {text.code for file in files for text in file.problems}


def test_an_engine_is_for_no_known_gpu():
    engine = b"ftrt".ljust(24, b"\0") + b"\x0a\0\1\6" + fatbin("k", "sm_80", "sm_90")
    answer = gpuobj.check(engine, gpus="h100")
    assert answer.verdicts[0].verdict == "unknown"
    assert "TensorRT 10.0.1.6, and its GPU is not known" in answer.files[0].problems[0]
