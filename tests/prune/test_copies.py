"""The copy of a folder that `-o` makes."""

import os
import subprocess
import sys

import pytest

import gpuobj
from gpuobj import prune
from tests import trees
from tests.prune.test_outputs import LIBRARY, files_in, posix

FILES = {"lib/lib.so": LIBRARY, "a.txt": b"text"}


@posix
def test_links_in_a_copy(tmp_path, smaller):
    root, out = trees.write(tmp_path / "in", FILES), tmp_path / "deep" / "out"
    (tmp_path / "alias").symlink_to("in")
    os.link(root / "a.txt", root / "lib/b.txt")
    inward = {
        "absolute": root / "lib/lib.so",
        "aliased": tmp_path / "alias/lib/lib.so",
        "roundabout": "../in/lib/lib.so",
    }
    kept = {"relative": "lib/lib.so", "sibling": f"{root}-2/lib.so"}
    for name, target in (inward | kept).items():
        (root / name).symlink_to(target)
    (root / "lib").chmod(0o555)
    prune(root, out, gpus="a100", jobs=1)
    expected = dict.fromkeys(inward, str(out / "lib/lib.so")) | kept
    assert {name: os.readlink(out / name) for name in expected} == expected
    assert (out / "absolute").read_bytes() == smaller
    assert (out / "a.txt").samefile(out / "lib/b.txt")
    assert not (out / "a.txt").samefile(root / "a.txt")
    assert (out / "lib").stat().st_mode & 0o777 == 0o555


def test_an_empty_folder_stays_that_folder(tmp_path, smaller):
    out = tmp_path / "out"
    (out / "lost+found").mkdir(parents=True)
    inode = out.stat().st_ino
    prune(trees.write(tmp_path / "in", FILES), out, gpus="a100", jobs=1)
    assert (out.stat().st_ino, files_in(out)) == (inode, FILES | {"lib/lib.so": smaller})
    assert sorted(os.listdir(out)) == ["a.txt", "lib", "lost+found"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a mount namespace")
def test_an_empty_mount_point(tmp_path, smaller):
    def when_mounted(script):
        command = ["sh", "-c", 'unshare -rm sh -c "$0" "$1"', f"mount -t tmpfs x out && {script}"]
        return subprocess.run([*command, sys.executable], cwd=tmp_path).returncode

    trees.write(tmp_path / "in", FILES)
    (tmp_path / "out").mkdir()
    if when_mounted("true"):
        pytest.skip("this user may not mount")
    assert when_mounted('"$0" -m gpuobj prune in --gpu a100 -o out && cp -r out seen') == 0
    assert files_in(tmp_path / "seen") == FILES | {"lib/lib.so": smaller}


def test_force_replaces_files_and_deletes_no_other(tmp_path, smaller):
    root = trees.write(tmp_path / "in", FILES)
    out = trees.write(tmp_path / "out", {"lib/lib.so": b"old", "lib/mine": b"mine"})
    prune(root, out, gpus="a100", force=True, jobs=1)
    assert files_in(out) == FILES | {"lib/lib.so": smaller, "lib/mine": b"mine"}
    with pytest.raises(gpuobj.RequestError, match="holds an input"):
        prune(root, tmp_path, gpus="a100", force=True, jobs=1)


def test_a_folder_in_the_way_stops_all(tmp_path):
    out = trees.write(tmp_path / "out", {"lib/lib.so/mine": b"mine"})
    with pytest.raises(gpuobj.RequestError, match="is a folder"):
        prune(trees.write(tmp_path / "in", FILES), out, gpus="a100", force=True, jobs=1)
    assert files_in(out) == {"lib/lib.so/mine": b"mine"}
