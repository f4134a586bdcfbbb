"""Makes `auto` find a computer with some AMD GPUs."""

import os


def install(folder, monkeypatch, gpus, release=None):
    """Only this installation is found, and none of this computer's own settings count."""
    tool = folder / "bin" / "amdgpu-arch"
    tool.parent.mkdir(parents=True, exist_ok=True)
    tool.write_text("#!/bin/sh\n" + "".join(f"echo {gpu}\n" for gpu in gpus))
    tool.chmod(0o755)
    if release:
        (folder / ".info").mkdir(exist_ok=True)
        (folder / ".info" / "version").write_text(f"{release}-74\n")
    for name in list(os.environ):
        if name.endswith("_VISIBLE_DEVICES") or name.startswith(("HSA_OVERRIDE", "HIP_PATH")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(tool.parent))
    monkeypatch.setenv("ROCM_PATH", str(folder))
