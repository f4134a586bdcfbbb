"""What to do about a verdict."""

from collections.abc import Iterator, Sequence

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.software import Software
from gpuobj.gpus.targets import architecture_of
from gpuobj.gpus.vendors import vendor_of
from gpuobj.inventory.serving import Portion, needed_images, portion_of


def remedies(found: Sequence[Portion], gpu: Gpu, software: Software) -> list[str]:
    flag = vendor_of(gpu).build_flag(gpu)
    causes = {each.fit.cause for each in found}
    listed = [text] if (text := software_remedy(found, gpu, software)) else []
    if "cpu" in causes:
        listed.append("get the aarch64 build")
    if "feature" in causes:
        listed.append("if these are needed, use a GPU that has what they require")
    if lacking := lacking_code(found, gpu):
        is_served = any(each.fit.serves for each in found)
        start = f"if these are needed, get them built for {gpu.target}:"
        start = start if is_served else f"get a build for {gpu.target}, or compile with"
        listed += [f"{start} {flag}", *override_remedy(lacking, gpu)]
    elif any(each.image and each.image.absence == "emptied" for each in found):
        listed.append("to be sure, check the file as it was before code was taken out of it")
    elif "open" in causes and not _is_kept_out_by_order(found, gpu, software):
        listed.append(f"to be sure, check a linked build made with {flag}")
    elif any(each.fit.verdict == "jit" for each in found):
        listed.append(f"to avoid compiling at load, compile with {flag}")
    if "unread" in causes:
        listed.append("replace the files whose code cannot be read, or ignore them by name")
    return listed


def lacking_code(found: Sequence[Portion], gpu: Gpu) -> list[Portion]:
    """Those that would be missing under any driver or ROCm."""
    missing = (each for each in found if each.fit.verdict == "no" and each.fit.cause != "feature")
    return [each for each in missing if portion_of(each.unit, each.group, gpu).fit.verdict == "no"]


def software_remedy(found: Sequence[Portion], gpu: Gpu, software: Software) -> str | None:
    kept_out = list(needed_images((each for each in found if _is_held_back(each)), gpu))
    update = vendor_of(gpu).software_remedy(gpu, software, kept_out)
    return ", and ".join(filter(None, (update, _order_remedy(found, gpu, software)))) or None


def _is_held_back(portion: Portion) -> bool:
    return portion.fit.cause in ("driver", "runtime", "open")


def _is_kept_out_by_order(found: Sequence[Portion], gpu: Gpu, software: Software) -> bool:
    alone = software.without_device_order()
    unserved = (each for each in found if not each.fit.serves)
    return any(portion_of(each.unit, each.group, gpu, alone).fit.serves for each in unserved)


def _order_remedy(found: Sequence[Portion], gpu: Gpu, software: Software) -> str | None:
    if not (software.hip_devices and _is_kept_out_by_order(found, gpu, software)):
        return None
    numbers = ",".join(str(each.number) for each in software.hip_devices if each.gpu == gpu)
    return f"set HIP_VISIBLE_DEVICES={numbers}, which hides the other GPUs"


def override_remedy(lacking: Sequence[Portion], gpu: Gpu) -> Iterator[str]:
    held = [{architecture_of(image.target) for image in each.group.holders} for each in lacking]
    shared = set.intersection(*held) if held else set()
    if text := vendor_of(gpu).workaround(gpu, list(filter(None, shared))):
        yield text
