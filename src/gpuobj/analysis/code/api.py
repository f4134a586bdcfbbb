"""The functions that hand out code: as bytes, as files, or as instructions."""

from __future__ import annotations

import os
import re
from collections import Counter
from contextlib import closing
from typing import Annotated, Unpack

import msgspec
from msgspec.structs import asdict, astuple, replace

from gpuobj.analysis.code.answer import (
    DisassembledSymbol,
    Disassembly,
    ExtractedFile,
    ExtractedObject,
    Manifest,
    Origin,
)
from gpuobj.analysis.code.disassembly import disassemble_one
from gpuobj.analysis.code.extraction import Extraction, payload_of
from gpuobj.analysis.code.many import ManyDisassemblies
from gpuobj.analysis.listing.finding import Search
from gpuobj.analysis.listing.kernel_query import on_gpus
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import NOTHING_EXTRA, ReadOptions, Request
from gpuobj.engine.sources import Inputs, as_list
from gpuobj.inventory.answers import Listing, selection_of
from gpuobj.inventory.keywords import ExpectedDigest, Kinds, LoadedBy, Relocatable, Targets
from gpuobj.model.errors import AccessDeniedError
from gpuobj.model.kernel import Kernel
from gpuobj.model.kinds import KINDS
from gpuobj.model.names import best_name, family
from gpuobj.model.options import Option, Words
from gpuobj.model.paths import NestedPath
from gpuobj.system.overwriting import Overwriting
from gpuobj.system.staging import StagedFolder

MANIFEST = "manifest.json"
_UNSAFE = re.compile(r"[^A-Za-z0-9_+-]")
_LONGEST_PART = 48
_HolderPattern = Annotated[
    str | None,
    Option("Only objects with a kernel whose name matches this regular expression.", "REGEX"),
]
_ObjectIds = Annotated[
    Words,
    Option(
        "Only these objects, or all in these containers, by the ids in the list of objects.", "ID"
    ),
]
_Lines = Annotated[bool, Option("Add the source's file names and line numbers.")]


def read_code_objects(
    inputs: Inputs,
    *,
    targets: Targets = (),
    kinds: Kinds = (),
    name: _HolderPattern = None,
    gpus: LoadedBy = (),
    object_ids: _ObjectIds = (),
    expected_sha256: ExpectedDigest = None,
    **options: Unpack[ReadOptions],
) -> Listing[ExtractedObject]:
    """The selected code objects, decoded, all in memory. `gpuobj.open` reads them one by one."""
    extraction = Extraction(selection_of(targets, kinds, object_ids), name, gpus, expected_sha256)
    found = extraction.run(inputs, options)
    rows = [ExtractedObject(**asdict(origin), data=data) for origin, data, _ in found]
    return extraction.listing(rows)


def extract(
    inputs: Inputs,
    folder: str | os.PathLike[str],
    *,
    targets: Targets = (),
    kinds: Kinds = (),
    name: _HolderPattern = None,
    gpus: LoadedBy = (),
    object_ids: _ObjectIds = (),
    expected_sha256: ExpectedDigest = None,
    force: Annotated[bool, Option("Replace files that exist.")] = False,
    raw: Annotated[bool, Option("Write only the instructions of each selected kernel.")] = False,
    **options: Unpack[ReadOptions],
) -> Manifest:
    """Write what `read_code_objects` selects into `folder`, one at a time, then `manifest.json`.

    Nothing is written if nothing is selected, or if a file exists and `force` is not given.
    """
    selection = selection_of(targets, kinds, object_ids)
    extraction = Extraction(selection, name, gpus, expected_sha256, raw=raw)
    rows: list[ExtractedFile] = []
    taken: Counter[str] = Counter()
    inputs = as_list(inputs)
    # An input folder may hold what an earlier run extracted, which `force` is there to replace.
    files = (
        each for each in inputs if isinstance(each, str | os.PathLike) and os.path.isfile(each)
    )
    overwriting = Overwriting(files, force=force, refusal=AccessDeniedError)
    with (
        StagedFolder(folder, MANIFEST, overwriting) as staged,
        closing(extraction.run(inputs, options)) as found,
    ):
        for origin, data, kernel in found:
            rows.append(ExtractedFile(**asdict(origin), file=_file_name(origin, kernel, taken)))
            if kernel:
                rows[-1].kernel, rows[-1].code_location = kernel.name, kernel.code_location
            staged.add(rows[-1].file, data)
        manifest = Manifest(*astuple(extraction.listing(rows)))
        if rows:
            staged.commit(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
    return manifest


def _file_name(origin: Origin, kernel: Kernel | None, taken: Counter[str]) -> str:
    """Such as `libfoo-o0.3.1-sm_90.cubin`: safe in any shell and on any file system."""
    holder = NestedPath.parse(origin.path).name.partition(".")[0].lstrip("-+")
    holder, target = (
        _UNSAFE.sub("_", part[:_LONGEST_PART])
        for part in (holder or "input", origin.target or "unknown")
    )
    stem, extension = f"{holder}-{origin.object_id}-{target}", KINDS[origin.kind].extension
    if kernel:
        plain = family(best_name(kernel)).rpartition("::")[2]
        stem += f"-{kernel.id.rpartition(':')[2]}-{_UNSAFE.sub('_', plain[:_LONGEST_PART])}"
        extension = "bin" if KINDS[origin.kind].is_machine_code else extension
    # Files in different folders can share a name, and some file systems ignore case.
    taken[stem.lower()] += 1
    copy = taken[stem.lower()]
    return f"{stem}{f'.{copy}' if copy > 1 else ''}.{extension}"


def disassemble(
    inputs: Inputs,
    name: str,
    *,
    targets: Targets = (),
    kinds: Kinds = (),
    gpus: LoadedBy = (),
    include_relocatable: Relocatable = False,
    lines: _Lines = False,
    symbols: bool = True,
    **options: Unpack[ReadOptions],
) -> Disassembly:
    """The code that `find_kernel` finds: PTX as it is, other code through the vendor's tool.

    Of several copies it takes the one that an id names, else machine code for the newest target,
    NVIDIA's before AMD's. A variable gives its initial bytes; `symbols=False` finds only kernels.
    """
    needs = replace(NOTHING_EXTRA, details=True, sources=True)
    request = Request("kernels", selection_of(targets, kinds), needs, True, probe=payload_of)
    on = on_gpus(gpus, None, 0)
    with Reading(request, options) as reading:
        search = Search(reading.find(inputs), request, options, include_relocatable, on)
        return disassemble_one(search, name, lines=lines, symbols=symbols)


def disassemble_matching(
    inputs: Inputs,
    pattern: str,
    *,
    targets: Targets = (),
    kinds: Kinds = (),
    gpus: LoadedBy = (),
    include_relocatable: Relocatable = False,
    lines: _Lines = False,
    **options: Unpack[ReadOptions],
) -> Listing[DisassembledSymbol]:
    """Every selected copy of each kernel and device function whose raw or demangled name matches.

    The vendor's tool runs once for each code object.
    """
    query = ManyDisassemblies(pattern, targets, kinds, gpus, include_relocatable, lines)
    return query.listing([row for rows in query.run(inputs, options) for row in rows])
