"""Reads the input, a file or a folder, and plans the cut of all that is in it."""

import os
from contextlib import suppress
from typing import NamedTuple

from gpuobj.analysis.prune.inspection import Origin, request_for, seen_in
from gpuobj.analysis.prune.loose import LooseFiles
from gpuobj.analysis.prune.plan import FilePlan, Permissions, Planner
from gpuobj.analysis.prune.request import PruneRequest
from gpuobj.engine.extent import belongs
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Request
from gpuobj.engine.sources import Source
from gpuobj.inventory.answers import raise_if_nothing_read
from gpuobj.inventory.records import file_records
from gpuobj.model.limits import MIB
from gpuobj.rewrite.installed import InstalledFiles
from gpuobj.system.files import FileIdentity, Roots

_WORTH_SPARING = 4 * MIB


class InputPlan(NamedTuple):
    plans: list[FilePlan]
    named_file: FilePlan | None
    """The plan for the input itself, unless that is a folder."""
    size: int
    targets: set[tuple[str, str]]
    """Each target and kind of code that was met."""
    installed: InstalledFiles
    reading: Reading[object]
    """It has ended. Its limits, its number of workers and its way to cancel still hold."""
    loose: LooseFiles


def plan_input(
    path: str | os.PathLike[str],
    asked: PruneRequest,
    permissions: Permissions,
    options: ReadOptions,
) -> InputPlan:
    root = os.path.realpath(path)
    is_folder = os.path.isdir(root)
    with Reading(request_for(asked), options) as reading:
        sources = [_pinned(each) for each in reading.find(path)]
        own = {each.path: each.size for each in sources if each.path and belongs(each.path, root)}
        installed = InstalledFiles(own, Roots(options.get("roots")))
        loose = LooseFiles(root, asked)
        planner = Planner(root, asked, permissions, installed, loose.add)
        # Most of an environment's GPU code is NVIDIA's own, which need not be decoded.
        large = (each for each in sources if is_folder and each.size > _WORTH_SPARING)
        spared = {id(each): each for each in large if planner.is_installed_nvidia(each.path)}
        plans = _plans(planner, reading, [each for each in sources if id(each) not in spared])
    raise_if_nothing_read(reading.tracker)
    targets = set(reading.tracker.targets)
    if spared:
        with Reading(Request[Origin](), {**options, "progress": None}) as listing:
            plans += _plans(planner, listing, list(spared.values()))
        targets.update(listing.tracker.targets)
    named_file = None if is_folder else plans[0] if plans else FilePlan(sources[0])
    return InputPlan(plans, named_file, sum(own.values()), targets, installed, reading, loose)


def _plans(planner: Planner, reading: Reading[Origin], sources: list[Source]) -> list[FilePlan]:
    return list(planner.plans(sources, file_records(reading.nodes(sources), seen_in)))


def _pinned(source: Source) -> Source:
    """So that the file which is rewritten is the one that was planned for."""
    if source.path and not source.error:
        # If this fails, opening it says why.
        with suppress(OSError):
            source.identity = FileIdentity.of(os.stat(source.path))
    return source
