"""Intel's GPUs in this computer, as the tools of SYCL, of the driver or of OpenCL name them."""

import re

from gpuobj.gpus.catalogue import Gpu, catalogue
from gpuobj.gpus.devices import Device, Devices, NoAnswerError, run_query, usable
from gpuobj.gpus.intel_targets import parse_intel
from gpuobj.gpus.naming import product_named
from gpuobj.system.programs import find_programs, search_path

_TOOLS = {"sycl-ls": (), "xpu-smi": ("discovery",), "clinfo": ("--list",)}
# Level Zero gives the IP version after the name; an older one gives its own, as 1.3.
_DEVICE = re.compile(
    r"(Intel\(R\) (?:Arc|Data Center GPU|Iris|UHD|Graphics)[\w ()]*?)"
    r"(?: \[0x\w+\])? *(?:(\d+\.\d+\.\d+)|\d+\.\d+ \[|OpenCL|[|\[]|$)",
    re.MULTILINE,
)


def ask_intel_tools() -> Devices:
    """The first answer."""
    failures = []
    for tool, arguments in _TOOLS.items():
        for path in find_programs(tool, search_path())[:1]:
            try:
                output, complaint = run_query(path, *arguments)
                if found := _DEVICE.findall(output):
                    return usable(_devices(found))
                failures.append(f"{tool} {complaint}")
            except NoAnswerError as failure:
                failures.append(f"{tool} {failure}")
    raise NoAnswerError("; ".join(failures) or "sycl-ls is not installed")


def _devices(found: list[tuple[str, str]]) -> list[Device]:
    """A device is listed once for each interface."""
    devices: dict[str, Device] = {}
    for name, version in sorted(found, key=lambda each: not each[1]):
        gpu, target = product_named(name), parse_intel(version)
        if target and str(target) in catalogue().products:
            gpu = Gpu(gpu.name if gpu else str(target), target)
        devices.setdefault(name, Device(gpu, name))
    return list(devices.values())
