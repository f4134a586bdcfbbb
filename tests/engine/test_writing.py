import os
import subprocess
import sys

import pytest

from gpuobj.system.overwriting import Overwriting
from gpuobj.system.writing import written_whole

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs symlinks and /dev/stdout")


@pytest.mark.parametrize("exists", [True, False])
def test_a_symlink_stays_one_and_its_target_is_written(tmp_path, exists):
    link, target = tmp_path / "link", tmp_path / "kept" / "target"
    target.parent.mkdir()
    link.symlink_to("kept/target")
    if exists:
        target.write_bytes(b"old")
    with written_whole(link, Overwriting([], force=True)) as file:
        file.write(b"new")
    assert (link.is_symlink(), target.read_bytes()) == (True, b"new")


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    path = tmp_path / "private"
    path.touch(0o600)
    with written_whole(path, Overwriting([], force=False)) as file:
        file.write(b"new")
    assert path.stat().st_mode & 0o777 == 0o600


def test_stdout_that_is_appended_to_a_file_is_not_replaced(tmp_path):
    link, log = tmp_path / "stdout", tmp_path / "log"
    link.symlink_to("/dev/stdout")
    log.write_bytes(b"old ")
    script = (
        "import sys; from gpuobj.system.writing import written_whole\n"
        "from gpuobj.system.overwriting import Overwriting\n"
        "with written_whole(sys.argv[1], Overwriting([], force=False)) as file: file.write(b'new')"
    )
    with log.open("ab") as stdout:
        subprocess.run([sys.executable, "-c", script, link], stdout=stdout, check=True)
    assert log.read_bytes() == b"old new"
