"""pip's and conda's records stay true, and conda's base keeps its cache and its environments."""

import hashlib
import json
import os
import signal
import subprocess
import sys

import pytest

import gpuobj
from gpuobj import prune
from gpuobj.rewrite import installed
from tests import trees
from tests.builders import archives
from tests.command import run
from tests.prune import samples
from tests.prune.samples import without_cut_lists
from tests.prune.test_outputs import LIBRARY, files_in, members, posix, skips

RECORD = "sample-1.0.dist-info/RECORD"
CONDA_RECORD = "conda-meta/sample-1.0-0.json"
NAMES = [f"sample/lib{number}.so" for number in range(8)]


def conda_environment(library, names=NAMES[:2], licence="MIT"):
    """As conda installs a Python package: its record lists RECORD too."""
    package = samples.package(dict.fromkeys(names, library))
    files = {f"site/{name}": data for name, data in package.items()}
    rows = [{"_path": name} | samples.conda_stamp(data) for name, data in files.items()]
    record = {"name": "sample", "version": "1.0", "license": licence, "files": list(files)}
    record["paths_data"] = {"paths": rows, "paths_version": 1}
    return files | {CONDA_RECORD: json.dumps(record, indent=2).encode() + b"\n"}


def listed_in(folder):
    return without_cut_lists(files_in(folder))


def in_place(path):
    return prune(path, in_place=True, gpus="a100", jobs=1)


def test_both_records_follow_in_place_and_in_a_copy(tmp_path, smaller):
    root = trees.write(tmp_path / "env", conda_environment(LIBRARY))
    prune(root, tmp_path / "copy", gpus="a100", jobs=1)
    in_place(root)
    assert files_in(root) == files_in(tmp_path / "copy")
    assert listed_in(root) == conda_environment(smaller)


@posix
def test_mambas_line_for_a_link_follows_its_file(tmp_path, smaller):
    def record(data):
        digest = hashlib.sha256(data).hexdigest()
        rows = [{"_path": name, "sha256_in_prefix": digest} for name in ("lib.so", "lib.so.1")]
        rows[1]["sha256"] = "that of the package's file, before its prefix was replaced"
        return {"paths_data": {"paths": rows}}

    trees.write(tmp_path, {"lib.so.1": LIBRARY, CONDA_RECORD: json.dumps(record(LIBRARY)).encode()})
    (tmp_path / "lib.so").symlink_to("lib.so.1")
    in_place(tmp_path)
    assert json.loads(listed_in(tmp_path)[CONDA_RECORD]) == record(smaller)


WAITING_FOR_THE_OTHERS = """
import sys
from gpuobj import prune
from gpuobj.rewrite import destinations
replace = destinations.replace_in_place
def wait_and_replace(*arguments):
    print(flush=True)
    sys.stdin.read()
    replace(*arguments)
destinations.replace_in_place = wait_and_replace
prune(sys.argv[1], in_place=True, gpus="a100", jobs=1)
"""


def test_several_runs_at_once(tmp_path, smaller):
    trees.write(tmp_path, conda_environment(LIBRARY, NAMES[:4]))
    command = [sys.executable, "-c", WAITING_FOR_THE_OTHERS]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    runs = [subprocess.Popen([*command, tmp_path / "site" / name], **pipes) for name in NAMES[:4]]
    for each in runs:
        with each.stdout:
            each.stdout.readline()
    for each in runs:
        each.stdin.close()
    assert [each.wait() for each in runs] == [0] * 4
    assert listed_in(tmp_path) == conda_environment(smaller, NAMES[:4])


SIGNALLED_AFTER_A_RENAME = """
import os, sys
from gpuobj.cli.program import run
ending, number, replace = sys.argv.pop(1), int(sys.argv.pop(1)), os.replace
def replace_and_signal(draft, path):
    replace(draft, path)
    if path.endswith(ending):
        os.kill(os.getpid(), number)
os.replace = replace_and_signal
run()
"""


def stopped(folder, ending, number):
    command = [sys.executable, "-c", SIGNALLED_AFTER_A_RENAME, ending, str(int(number))]
    request = ["prune", folder, "--gpu", "a100", "--in-place", "--jobs", "1"]
    return subprocess.run([*command, *request], capture_output=True, text=True)


@posix
def test_a_signal_between_the_renames(tmp_path, smaller):
    trees.write(tmp_path, conda_environment(LIBRARY))
    result = stopped(tmp_path, "lib1.so", signal.SIGTERM)
    assert (result.returncode, listed_in(tmp_path)) == (130, conda_environment(smaller))
    changed = ", ".join(str(tmp_path / "site" / name) for name in NAMES[:2])
    assert f"had already changed {changed}\n" in result.stderr


@posix
@pytest.mark.parametrize(
    "ending", ["RECORD.pending", "pruned.json", "lib1.so", "RECORD", "-0.json"]
)
def test_the_next_run_mends_what_a_kill_left(tmp_path, smaller, ending):
    trees.write(tmp_path, conda_environment(LIBRARY))
    assert stopped(tmp_path, ending, signal.SIGKILL).returncode == -signal.SIGKILL
    in_place(tmp_path)
    found = {name: data for name, data in files_in(tmp_path).items() if not name.endswith(".part")}
    assert without_cut_lists(found) == conda_environment(smaller)


@posix
def test_mending_does_not_vouch_for_another_file(tmp_path):
    files = samples.package({"lib.so": LIBRARY})
    stopped(trees.write(tmp_path, files), "lib.so", signal.SIGKILL)
    (tmp_path / "lib.so").write_bytes(samples.library(samples.fatbin("sm_80")))
    in_place(tmp_path)
    assert listed_in(tmp_path)[RECORD] == files[RECORD]


def test_only_the_record_that_fitted_follows(tmp_path, smaller):
    overwritten = {"old-1.dist-info/RECORD": samples.record_line("lib.so", b"other").encode()}
    in_place(trees.write(tmp_path, samples.package({"lib.so": LIBRARY}) | overwritten))
    assert listed_in(tmp_path) == samples.package({"lib.so": smaller}) | overwritten


def test_a_record_is_parsed_once(tmp_path, monkeypatch):
    parsed, parse = [], installed.WheelRecord
    monkeypatch.setattr(installed, "WheelRecord", lambda data: parsed.append(data) or parse(data))
    in_place(trees.write(tmp_path, samples.package(dict.fromkeys(NAMES, LIBRARY))))
    assert len(parsed) == 1


def test_broken_records_of_other_packages(tmp_path, smaller):
    broken = {
        "a-1.dist-info/RECORD": b'"lib.so' + b"x" * 200_000,
        "b-1.dist-info/RECORD/folder": b"",
        "c-1.dist-info/RECORD": b"\0\xff/lib.so,,\n",
        "conda-meta/d-1-0.json": b'{"files": ["lib.so"',
        "conda-meta/e-1-0.json": b'["lib.so"]',
    }
    in_place(trees.write(tmp_path, samples.package({"lib.so": LIBRARY}) | broken))
    assert listed_in(tmp_path) == samples.package({"lib.so": smaller}) | broken


SPELLINGS = {
    "byte order mark": lambda text: b"\xef\xbb\xbf" + text,
    "backslashes": lambda text: text.replace(b"/", b"\\"),
    "dot": lambda text: b"./" + text,
    "line feeds": lambda text: text.replace(b"\r\n", b"\n").rstrip(),
    "open quote before": lambda text: b'"broken\r\n\r\n' + text,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_record_as_other_tools_write_it(cut, tmp_path, smaller, spelling):
    def package(library):
        files = samples.package({"sample/lib.so": library})
        return files | {RECORD: SPELLINGS[spelling](files[RECORD])}

    root = trees.write(tmp_path / "site", package(LIBRARY))
    assert {file.package for file in gpuobj.list_targets(root).files} == {"sample==1.0"}
    in_place(root)
    expected = package(smaller)
    if spelling == "line feeds":
        expected[RECORD] += b"\n"
    assert listed_in(root) == expected
    wheel = cut(archives.zip_archive(package(LIBRARY)), gpus="a100")[1]
    assert without_cut_lists(members(wheel)) == expected


@pytest.mark.parametrize("algorithm", ["sha256", "sha512"])
def test_a_hash_of_another_form(tmp_path, smaller, algorithm):
    line = f"lib.so,{algorithm}={hashlib.new(algorithm, LIBRARY).hexdigest()},{len(LIBRARY)}\r\n"
    in_place(trees.write(tmp_path, {"lib.so": LIBRARY, RECORD: line.encode()}))
    assert listed_in(tmp_path)[RECORD] == samples.record_line("lib.so", smaller).encode()


@pytest.mark.parametrize(
    "licence",
    ["LicenseRef-NVIDIA-End-User-License-Agreement", "LicenseRef-cuDNN-Software-License-Agreement"],
)
def test_the_licence_in_condas_record(tmp_path, licence):
    files = conda_environment(LIBRARY, NAMES[:1], licence)
    answer = in_place(trees.write(tmp_path, files))
    assert (skips(answer), files_in(tmp_path)) == ({"lib0.so": "licence"}, files)


CACHED, OTHER = "pkgs/demo-1.0-0/lib/libdemo.so", "envs/other/lib/libdemo.so"
BASE = {"conda-meta/history": b"", "lib/libdemo.so": LIBRARY, CACHED: LIBRARY, OTHER: LIBRARY}


def read_in(path):
    paths = (file.path for file in gpuobj.list_targets(path, jobs=1).files if file.path)
    names = (each.removeprefix(str(path))[1:].replace(os.sep, "/") for each in paths)
    return {name for name in names if name.endswith(".so")}


@posix
@pytest.mark.parametrize("install", [None, os.link])
def test_condas_base(tmp_path, smaller, install):
    base = trees.write(tmp_path / "base", BASE)
    for name in ("lib/libdemo.so", OTHER) if install else ():
        (base / name).unlink()
        install(base / CACHED, base / name)
    assert read_in(base) == {"lib/libdemo.so"}
    answer = prune(base, tmp_path / "copy", gpus="h100,a100", jobs=1)
    assert answer.after_bytes == sum(map(len, files_in(tmp_path / "copy").values()))
    assert sorted(os.listdir(tmp_path / "copy")) == ["conda-meta", "lib"]
    assert run("prune", base, "--gpu", "a100", "--in-place").status == 0
    assert files_in(base) == BASE | {"lib/libdemo.so": smaller}


@posix
def test_a_file_that_is_installed_as_a_link_into_the_cache(tmp_path):
    base = trees.write(tmp_path / "base", BASE)
    (base / "lib/linked.so").symlink_to(f"../{CACHED}")
    prune(base, tmp_path / "copy", gpus="a100", jobs=1)
    assert skips(in_place(base)) == {"linked.so": "unsupported"}
    assert (tmp_path / "copy/lib/linked.so").read_bytes() == (base / CACHED).read_bytes() == LIBRARY


def test_what_is_named_is_read(tmp_path):
    base = trees.write(tmp_path / "base", BASE)
    assert read_in(base / "pkgs") == {"demo-1.0-0/lib/libdemo.so"}
    assert read_in(base / "envs") == {"other/lib/libdemo.so"}
    assert read_in(tmp_path) == {"base/lib/libdemo.so", f"base/{OTHER}"}
    (base / "conda-meta/history").unlink()
    (base / "conda-meta").rmdir()
    assert read_in(base) == {"lib/libdemo.so", CACHED, OTHER}
    (base / "pkgs/urls.txt").touch()
    assert read_in(base) == {"lib/libdemo.so", OTHER}


@pytest.mark.parametrize("is_image", [False, True])
@pytest.mark.parametrize("marker", ["conda-meta/history", "pkgs/urls.txt"])
def test_a_base_in_an_archive(tmp_path, is_image, marker):
    files = {
        "pkgs/unused/lib.so": LIBRARY,
        CACHED: LIBRARY,
        "lib/libdemo.so": archives.Hardlink(f"opt/conda/{CACHED}"),
        "pkgs/linked/lib.so": LIBRARY,
        "lib/linked.so": archives.Symlink("../pkgs/linked/lib.so"),
        OTHER: LIBRARY,
        marker: b"",
    }
    data = archives.tar({f"opt/conda/{name}": each for name, each in files.items()})
    trees.write(tmp_path, {"a.tar": archives.tar(archives.oci_files([data])) if is_image else data})
    expected = ("lib/libdemo.so", "pkgs/linked/lib.so", OTHER)
    assert read_in(tmp_path / "a.tar") == {f"opt/conda/{name}" for name in expected}
