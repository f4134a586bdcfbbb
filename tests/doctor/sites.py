"""Environments of libraries that gcc links, so that the system's loader can judge them too."""

import base64
import hashlib
import os
import subprocess
import sys

from tests.gpu_code import fatbin
from tests.oracles import tool
from tests.trees import write

SITE = "lib/python3.12/site-packages"


def kernels(count, *targets, prefix="k"):
    return fatbin(" ".join(f"{prefix}{at}" for at in range(count)), *targets, toolkit=128)


ALL = kernels(20, "sm_75", "sm_80", "sm_90")


def link(path, source="", *flags, code=b""):
    """A library that holds the fatbins in `code`. Its symbols are bound as it is loaded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if code:
        text = "".join(f"\\{byte:03o}" for byte in code)
        placed = '__attribute__((section(".nv_fatbin"), aligned(8), used))'
        source += f'\n{placed} static const char code[{len(code)}] = "{text}";'
    command = [tool("gcc"), "-w", "-shared", "-fPIC", "-xc", "-", "-xnone", "-o", path]
    soname = f"-Wl,-z,now,--no-as-needed,-soname,{path.name}"
    subprocess.run([*command, soname, *flags], input=source.encode(), check=True)
    return path


def load_error(path, **variables):
    """What the real loader says, in a process of its own; None if it loads."""
    command = [sys.executable, "-IS", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", path]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    return (done.stderr.splitlines() or ["it crashed"])[-1] if done.returncode else None


class Site:
    """A virtual environment."""

    def __init__(self, prefix, config=""):
        write(prefix, {"pyvenv.cfg": f"version = 3.12.1\n{config}".encode(), "bin/python": b""})
        self.prefix, self.path = prefix, prefix / SITE
        self.path.mkdir(parents=True)

    def __truediv__(self, name):
        return self.path / name

    def install(self, name, version, *files, requires=(), installer="pip"):
        """Enters the files as they are now."""
        lines = []
        for each in files:
            data = (self.path / each).read_bytes()
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            lines.append(f"{each},sha256={digest},{len(data)}\n")
        fields = [f"Name: {name}", *(f"Requires-Dist: {each}" for each in requires)]
        texts = {"RECORD": "".join(lines), "METADATA": "\n".join(fields), "INSTALLER": installer}
        folder = self.path / f"{name.replace('-', '_')}-{version}.dist-info"
        return write(folder, {key: text.encode() for key, text in texts.items()})

    def add(self, name, version, files, **keywords):
        write(self.path, files)
        return self.install(name, version, *files, **keywords)
