"""What to do about a verdict."""

from collections.abc import Iterator, Sequence

from gpuobj.gpus import drivers, rocm
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.compatibility import remedy
from gpuobj.gpus.software import Software
from gpuobj.gpus.targets import AmdTarget, parse_amd
from gpuobj.inventory.serving import Portion, driver_for, portion_of, rocm_for


def remedies(found: Sequence[Portion], gpu: Gpu, software: Software) -> list[str]:
    causes = {each.fit.cause for each in found}
    listed = [text] if (text := software_remedy(found, gpu, software)) else []
    if "cpu" in causes:
        listed.append("get the aarch64 build")
    if lacking := lacking_code(found, gpu):
        is_served = any(each.fit.serves for each in found)
        start = f"if these are needed, get them built for {gpu.target}:"
        start = start if is_served else f"get a build for {gpu.target}, or compile with"
        listed += [f"{start} {_flag(gpu)}", *override_remedy(lacking, gpu)]
    elif any(each.image and each.image.absence == "emptied" for each in found):
        listed.append("to be sure, check the file as it was before code was taken out of it")
    elif "open" in causes and not _is_kept_out_by_order(found, gpu, software):
        listed.append(f"to be sure, check a linked build made with {_flag(gpu)}")
    elif any(each.fit.verdict == "jit" for each in found):
        listed.append(f"to avoid compiling at load, compile with {_flag(gpu)}")
    if "unread" in causes:
        listed.append("replace the files whose code cannot be read, or ignore them by name")
    return listed


def lacking_code(found: Sequence[Portion], gpu: Gpu) -> list[Portion]:
    """Those that would be missing under any driver or ROCm."""
    missing = (each for each in found if each.fit.verdict == "no")
    return [each for each in missing if portion_of(each.unit, each.group, gpu).fit.verdict == "no"]


def software_remedy(found: Sequence[Portion], gpu: Gpu, software: Software) -> str | None:
    """Names only versions that both load the code and know the GPU."""
    if isinstance(gpu.target, AmdTarget):
        steps = (
            _rocm_remedy(found, gpu, gpu.target, software),
            _order_remedy(found, gpu, software),
        )
        return ", and ".join(filter(None, steps)) or None
    if software.driver is None:
        return None
    last = drivers.last_branch(gpu)
    if drivers.has_dropped(software.driver, gpu):
        return f"go back to driver {last}, the last for this GPU"
    need = driver_for([each for each in found if each.fit.cause == "driver"], gpu)
    branch = max(need.at_least if need else 0, drivers.first_branch(gpu.target) or 0)
    if software.driver >= branch:
        return None
    if gpu.tegra:
        return f"install a JetPack release that loads {need.cause}" if need else None
    if last is None:
        return f"update the driver to {branch} or later"
    span = f"{last}" if branch >= last else f"{branch} or later, up to {last}"
    return f"update the driver to {span}, the last for this GPU"


def _rocm_remedy(
    found: Sequence[Portion], gpu: Gpu, device: AmdTarget, software: Software
) -> str | None:
    if (given := software.rocm) is None or device.processor in rocm.NEVER_KNOWN:
        return None
    if (dropped := rocm.dropped_by(device)) and given >= dropped:
        return f"go back to a ROCm before {rocm.spelled(dropped)}"
    need = rocm_for([each for each in found if not each.fit.serves], gpu)
    release = max(need.release if need else (0, 0), rocm.first_release(device) or (0, 0))
    is_usable = given < release and not (dropped and release >= dropped)
    return f"update ROCm to {rocm.spelled(release)} or later" if is_usable else None


def _is_kept_out_by_order(found: Sequence[Portion], gpu: Gpu, software: Software) -> bool:
    alone = software.without_device_order()
    unserved = (each for each in found if not each.fit.serves)
    return any(portion_of(each.unit, each.group, gpu, alone).fit.serves for each in unserved)


def _order_remedy(found: Sequence[Portion], gpu: Gpu, software: Software) -> str | None:
    if not _is_kept_out_by_order(found, gpu, software):
        return None
    numbers = ",".join(str(each.number) for each in software.hip_devices if each.gpu == gpu)
    return f"set HIP_VISIBLE_DEVICES={numbers}, which hides the other GPUs"


def override_remedy(lacking: Sequence[Portion], gpu: Gpu) -> Iterator[str]:
    """Within an RDNA generation, ROCm can be told to take one processor for another."""
    own = gpu.target.processor if isinstance(gpu.target, AmdTarget) else ""
    if own[:-1] not in ("gfx101", "gfx103", "gfx110"):
        return
    shared = set.intersection(*(_processors(each) for each in lacking))
    if other := min(
        (each for each in shared if each[:-1] == own[:-1] and each != own), default=None
    ):
        version = f"{other[3:5]}.{other[5]}.{other[6]}"
        yield f"unofficially, HSA_OVERRIDE_GFX_VERSION={version} makes ROCm load the {other} code"


def _processors(portion: Portion) -> set[str]:
    targets = (parse_amd(image.target or "") for image in portion.group.holders)
    return {target.processor for target in targets if target}


def _flag(gpu: Gpu) -> str:
    """A current nvcc refuses the flag for an old GPU."""
    last = drivers.last_toolkit(gpu.target)
    return remedy(gpu) + (f" (CUDA {last} at the latest)" if last else "")
