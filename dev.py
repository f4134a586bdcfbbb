#!/usr/bin/env python3
"""Run gpuobj or its tests from a checkout. The first use sets up .venv; only Python is needed.

python dev.py run ARGUMENTS...    run gpuobj
python dev.py test [ARGUMENTS...] run pytest on all cores; -n0 runs it in one process
python dev.py setup [EXTRAS]      only set up, by default with the extra `dev`
"""

import compileall
import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def set_up(extras: str) -> None:
    """Install the project, unless that was done for these extras and this pyproject.toml."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    stamp = ENVIRONMENT / f"installed-{extras or 'core'}"
    if stamp.is_file() and stamp.read_text() == digest:
        return
    print(f"Setting up {ENVIRONMENT} ...", file=sys.stderr)
    if not (ENVIRONMENT / "created").exists():
        venv.create(ENVIRONMENT, with_pip=True)
        (ENVIRONMENT / "created").touch()
    pip = [str(PYTHON), "-m", "pip", "--disable-pip-version-check", "install", "--quiet"]
    if subprocess.call([*pip, "--editable", f".[{extras}]" if extras else "."], cwd=ROOT):
        sys.exit("The set-up failed; pip's message is above.")
    # pip compiles what it copies, and an editable install copies nothing.
    compileall.compile_dir(ROOT / "src", quiet=1)
    stamp.write_text(digest)


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("gpuobj needs Python 3.11 or later.")
    action, arguments = "".join(sys.argv[1:2]), sys.argv[2:]
    if action == "run":
        set_up("")
        return subprocess.call([str(PYTHON), "-m", "gpuobj", *arguments])
    if action == "test":
        set_up("dev")
        compileall.compile_dir(ROOT / "src", quiet=1)
        pytest = [str(PYTHON), "-m", "pytest", "--numprocesses=logical", "--dist=worksteal"]
        return subprocess.call([*pytest, *arguments], cwd=ROOT)
    if action == "setup":
        set_up(",".join(arguments) or "dev")
        return 0
    sys.exit(__doc__)


if __name__ == "__main__":
    sys.exit(main())
