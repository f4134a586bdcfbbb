"""The functions that hand out code: as bytes, as files, or as instructions."""

import os
import re
from collections import Counter
from contextlib import closing
from typing import Unpack

import msgspec
from msgspec.structs import asdict, astuple, replace

from gpuobj.analysis.code.answer import (
    Disassembly,
    ExtractedFile,
    ExtractedObject,
    Manifest,
    Origin,
)
from gpuobj.analysis.code.disassembly import instructions_of, preference
from gpuobj.analysis.code.extraction import Extraction, payload_of
from gpuobj.analysis.listing.finding import Holder, find_with
from gpuobj.analysis.listing.kernel_query import on_gpus
from gpuobj.engine.request import NOTHING_EXTRA, ReadOptions, Request
from gpuobj.engine.sources import Inputs, last_name
from gpuobj.engine.staging import StagedFolder
from gpuobj.gpus.targets import natural_order, selector_for
from gpuobj.inventory.answers import Listing, Words, selection_of
from gpuobj.model.kinds import KINDS
from gpuobj.model.limits import Limits

MANIFEST = "manifest.json"


_UNSAFE = re.compile(r"[^A-Za-z0-9_+-]")


_LONGEST_PART = 48


def read_code_objects(
    inputs: Inputs,
    *,
    targets: Words = (),
    kinds: Words = (),
    name: str | None = None,
    gpus: Words = (),
    object_ids: Words = (),
    expected_sha256: str | None = None,
    **options: Unpack[ReadOptions],
) -> Listing[ExtractedObject]:
    """The selected code objects, decoded, all in memory.

    `name` keeps those with a kernel whose raw or demangled name matches. A container's id selects
    all that is in it; an id that no object has is a `RequestError`. `gpus` keeps the objects with
    kernels that these GPUs would load.
    """
    extraction = Extraction(selection_of(targets, kinds, object_ids), name, gpus, expected_sha256)
    found = extraction.run(inputs, options)
    return extraction.listing([ExtractedObject(**asdict(each), data=data) for each, data in found])


def extract(
    inputs: Inputs,
    folder: str | os.PathLike[str],
    *,
    targets: Words = (),
    kinds: Words = (),
    name: str | None = None,
    gpus: Words = (),
    object_ids: Words = (),
    expected_sha256: str | None = None,
    force: bool = False,
    **options: Unpack[ReadOptions],
) -> Manifest:
    """Write what `read_code_objects` selects into `folder`, one at a time, then `manifest.json`.

    Nothing is written if nothing is selected, or if a file exists and `force` is not given.
    """
    extraction = Extraction(selection_of(targets, kinds, object_ids), name, gpus, expected_sha256)
    rows: list[ExtractedFile] = []
    taken: Counter[str] = Counter()
    with (
        StagedFolder(folder, MANIFEST, force=force) as staged,
        closing(extraction.run(inputs, options)) as found,
    ):
        for origin, data in found:
            rows.append(ExtractedFile(**asdict(origin), file=_file_name(origin, taken)))
            staged.add(rows[-1].file, data)
        manifest = Manifest(*astuple(extraction.listing(rows)))
        if rows:
            staged.commit(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return manifest


def _file_name(origin: Origin, taken: Counter[str]) -> str:
    """Such as `libfoo-o0.3.1-sm_90.cubin`: safe in any shell and on any file system."""
    holder = last_name(origin.path or "input").partition(".")[0].lstrip("-+")
    holder, target = (
        _UNSAFE.sub("_", part[:_LONGEST_PART])
        for part in (holder or "input", origin.target or "unknown")
    )
    stem = f"{holder}-{origin.object_id}-{target}"
    # Files in different folders can share a name, and some file systems ignore case.
    taken[stem.lower()] += 1
    copy = taken[stem.lower()]
    return f"{stem}{f'.{copy}' if copy > 1 else ''}.{KINDS[origin.kind].extension}"


def disassemble(
    inputs: Inputs,
    name: str,
    *,
    targets: Words = (),
    kinds: Words = (),
    gpus: Words = (),
    include_relocatable: bool = False,
    **options: Unpack[ReadOptions],
) -> Disassembly:
    """The kernel that `find_kernel` finds: PTX as it is, other code through the vendor's tool.

    Of several copies it takes the one that an id names, else machine code for the newest target,
    NVIDIA's before AMD's.
    """
    holders: list[Holder] = []

    def narrow(found: list[Holder]) -> list[Holder]:
        holders.extend(found)
        return [max(found, key=lambda holder: preference(holder, name))]

    needs = replace(NOTHING_EXTRA, details=True, sources=True)
    request = Request("kernels", selection_of(targets, kinds), needs, True, probe=payload_of)
    on = on_gpus(gpus, None, 0)
    found, payloads = find_with(
        inputs,
        name,
        request,
        options,
        include_relocatable=include_relocatable,
        on=on,
        narrow=narrow,
    )
    answer = Disassembly(*astuple(found))
    if answer.rows:
        kernel, answer.rows = answer.rows[0], answer.rows[:1]
        limits = options.get("limits") or Limits()
        answer.text, answer.tool = instructions_of(kernel, payloads[0], limits)
        others = {selector_for(each.object.kind, each.object.target) for each in holders}
        others.discard(selector_for(kernel.kind, kernel.target))
        answer.other_targets = sorted(sorted(others), key=natural_order)
        answer.copies = len(holders)
    return answer
