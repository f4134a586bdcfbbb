"""Compares what a set of commands prints now with what an earlier commit printed.

`python -m tests.same_output COMMIT [WORD]` runs the lines of `tests/same_output.txt`, or those that
hold WORD. It is for changes that should change nothing, and needs git, bash and `script`.
"""

import difflib
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests import fixtures
from tests.corpus import packages

ROOT = Path(__file__).parents[1]
_PREPARE = """
cp -r "$FIXTURES"/* "$ROOT/examples/libexample.so" "$ROOT/tests/stored" .
mkdir env && (cd env && for wheel in ../nvjpeg13.whl ../jax-rocm7.whl; do unzip -q $wheel; done)
export TAR_OPTIONS='--sort=name --mtime=@0'
tar cf env.tar env && tar czf mixed.tgz cuda amd && ar rc lib.a cuda/reference.o cuda/rdc.o
head -c 60000 libexample.so > short.so && head -c 900 cuda/zstd.fatbin > short.fatbin
head -c 9000 mixed.tgz > short.tgz && echo hello > text.txt && touch empty.so
mkdir damaged && cp short.* empty.so libexample.so damaged
"""


def _scratch(folder):
    for name in packages.SMALL:
        archive = packages.download(name)
        shutil.copy(archive, folder / f"{name}{archive.suffix}")
        shutil.copy(archive, folder)
    names = {"FIXTURES": str(fixtures.COMPILED), "ROOT": str(ROOT)}
    subprocess.run(["bash", "-ec", _PREPARE], cwd=folder, env=os.environ | names, check=True)
    (folder / "bin").mkdir()
    (folder / "bin/gpuobj").write_text(f'#!/bin/sh\nexec {sys.executable} -m gpuobj "$@"\n')
    (folder / "bin/gpuobj").chmod(0o755)


def _printed(command, source, folder):
    """A command may write `out`, which is gone before the next."""
    path = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PYTHONPATH": str(source), "PATH": path, "COLUMNS": "120"}
    done = subprocess.run(
        ["bash", "-c", f"rm -rf out; {command}"],
        cwd=folder,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
    )
    text = f"{done.stdout.decode()}--\n{done.stderr.decode()}-- {done.returncode}\n"
    return text.replace(str(folder), ".")


def main(commit, word=""):
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    commands = [line for line in lines if word in line]
    commit = subprocess.check_output(["git", "rev-parse", commit], cwd=ROOT, text=True).strip()
    earlier = packages.cache_folder() / "same-output" / commit
    if not (earlier / "src").exists():
        earlier.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=earlier, check=True)
    different = 0
    with tempfile.TemporaryDirectory() as name:
        _scratch(folder := Path(name))
        for command in commands:
            record = earlier / hashlib.sha256(command.encode()).hexdigest()
            if not record.exists():
                record.write_bytes(_printed(command, earlier / "src", folder).encode())
            was, now = record.read_bytes().decode(), _printed(command, ROOT / "src", folder)
            if was != now:
                different += 1
                changes = difflib.unified_diff(was.splitlines(), now.splitlines(), n=0)
                print(f"$ {command}", *(line[:300] for line in list(changes)[2:14]), sep="\n")
    print(f"{len(commands) - different} of {len(commands)} commands are the same.")
    return bool(different)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
