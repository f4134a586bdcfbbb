"""Whether some code runs on the system's ROCm, or may run on a HIP runtime that came with it."""

from collections.abc import Sequence
from glob import glob

from gpuobj.engine.coverage import CoverageTracker
from gpuobj.gpus.software import Software
from gpuobj.inventory.code_files import CodeFile

_RUNTIME = "amdhip64"
_PYTORCH = ("c10_hip", "torch_hip")


def with_system_rocm(
    software: Software, files: Sequence[CodeFile], tracker: CoverageTracker
) -> Software:
    """The detected release counts like a given one, unless there is a sign of another runtime."""
    if software.rocm or software.system_rocm is None:
        return software
    needed = {name.lower() for file in files if file.linkage for name in file.linkage.needed}
    folders = {
        file.path.folder.input for file in files if file.path.input and not file.path.members
    }
    has_another = (
        any(_RUNTIME in file.info.path.name for file in tracker.files)
        or any(_leads_to_another(name, software.system_rocm[0]) for name in needed)
        or any(glob(f"*{_RUNTIME}*", root_dir=folder or ".") for folder in folders)
    )
    return software if has_another else software._replace(rocm=software.system_rocm)


def _leads_to_another(library: str, major: int) -> bool:
    """PyTorch ships a runtime. One of another major version, or renamed, is not the system's."""
    if _RUNTIME not in library:
        return any(part in library for part in _PYTORCH)
    on_linux = "libamdhip64.so", f"libamdhip64.so.{major}"
    return library not in (*on_linux, "amdhip64.dll", f"amdhip64_{major}.dll")
