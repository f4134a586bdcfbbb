"""A PTX module's bytes by category and kernel."""

import re

from gpuobj.binary.region import Region
from gpuobj.formats.nvidia.ptx.syntax import EntryFinder
from gpuobj.formats.usage import CODE, DEBUG, OVERHEAD, Usage
from gpuobj.model.limits import Limits

_DEBUG_SECTION = re.compile(rb"\.section\s++\.debug_")


def ptx_usage(region: Region, limits: Limits) -> Usage:
    """A kernel has its `.entry`. All other text is shared code, up to the debug sections."""
    text, usage = region.read_all(), Usage(region.size)
    end = text.find(0) if 0 in text else len(text)
    last = 0
    for entry in EntryFinder(text, end, limits, declarations=False):
        start, last = entry.whole
        usage.move(last - start, OVERHEAD, usage.of(entry.name), CODE)
    if debug := _DEBUG_SECTION.search(text, last, end):
        usage.move(end - debug.start(), OVERHEAD, usage.shared, DEBUG)
    padding = len(text) - end
    usage.move(usage.shared[OVERHEAD] - padding, OVERHEAD, usage.shared, CODE)
    return usage
