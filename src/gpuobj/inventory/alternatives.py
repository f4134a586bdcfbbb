"""Sorts the code objects of one file into sets of alternatives.

A GPU needs one image of each fatbin or bundle. The rest of the code is *loose*: a program picks
from it by rules of its own.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.engine.nodes import KernelNames
from gpuobj.formats import FORMATS
from gpuobj.formats.base import ContainerFormat
from gpuobj.gpus.image import Image
from gpuobj.gpus.intel_targets import SPIR64, is_named_by_version, lacks_fp64
from gpuobj.gpus.targets import architecture_of, narrowed
from gpuobj.gpus.unrecorded import unrecorded_in
from gpuobj.gpus.vendors import maker_of_container
from gpuobj.inventory.records import NOT_DECODED, FileRecord, why_kernels_may_be_missing
from gpuobj.model.kinds import (
    CODE_KINDS,
    FILE_KINDS,
    KERNEL_KINDS,
    KINDS,
    LOADABLE_KINDS,
    Maker,
    is_foreign,
)
from gpuobj.model.limitations import PROBLEMS, codes_of
from gpuobj.model.report import GpuObject, Producer

HOLDS = {each.kind: each.holds for each in FORMATS if isinstance(each, ContainerFormat)}
EXTERNAL = "external"
_SECTION = "native-section"
# Clang puts one of these for each target into a section, and the runtime picks among them.
_ONE_PER_TARGET = "offload-binary"
_NO_PRODUCER = Producer()
_FATBIN_64_BIT = 0x1
# A library has few distinct images, and equal ones compare at once if they are one object.
_image = lru_cache(maxsize=1024)(Image)


class Member(Struct, frozen=True, gc=False):
    """One alternative."""

    image: Image
    row: GpuObject | None = None
    """None for a stand-in."""
    kernels: KernelNames | None = None
    """None if they were not read."""
    is_registered: bool = False
    """Its host hands its container to the runtime, which unpacks it for every device."""
    is_common: bool = False
    """It is a loose file, and nothing in its path says that it is for only some GPUs."""

    @property
    def names(self) -> Sequence[str] | None:
        """None unless all are known."""
        kernels = self.kernels
        if kernels is None or len(kernels.names) < kernels.count:
            return None
        doubt = self.row and why_kernels_may_be_missing(self.row)
        return kernels.names if doubt in (None, NOT_DECODED) else None


class Sorted(NamedTuple):
    containers: list[list[Member]]
    loose: list[Member]
    linker_input: list[list[Member]]
    """The containers of relocatable code that are left out, since the file holds linked code."""

    @property
    def members(self) -> Iterator[Member]:
        return chain(*self.containers, self.loose, *self.linker_input)


def sort_code(record: FileRecord, *, without_external: bool = False) -> Sorted:
    groups, loose_ids = _grouped(record.objects, without_external=without_external)
    code = [row for group in groups.values() for row in group.rows]
    linked = {(row.kind, row.target) for row in code if not row.relocatable}
    makers = {Image(*each).vendor for each in linked if each[0] in LOADABLE_KINDS}
    vendors = {each for each in makers if not is_foreign(each)}
    toolkit = _newest_toolkit(code)
    found = Sorted([], [], [])
    for unit_id, group in groups.items():
        members = list(_members(group, record, toolkit, is_one_build=unit_id is not None))
        copies = [each for each in members if _is_copy(each.image, vendors)]
        kept = (
            [each for each in members if not _is_copy(each.image, vendors)] if copies else members
        )
        if stand_in := _stand_in(group, has_linked_code=bool(vendors)):
            kept.append(Member(stand_in))
        if copies and unit_id is not None:
            found.linker_input.append(copies)
        if unit_id in loose_ids:
            found.loose.extend(kept if unit_id is None else _sharing_kernels(kept))
        elif kept:
            found.containers.append(kept)
    return found


class _Group(Struct, gc=False):
    """The code objects of one container, or the bare ones."""

    container: GpuObject | None
    rows: list[GpuObject] = []
    fault: GpuObject | None = None
    is_registered: bool = False


def _grouped(
    objects: Iterable[GpuObject], *, without_external: bool
) -> tuple[dict[str | None, _Group], set[str | None]]:
    """Also the ids of the groups that count as loose code."""
    groups: dict[str | None, _Group] = {None: _Group(None)}
    owners: dict[str | None, str | None] = {}
    sections, may_be_loose = set(), []
    for row in objects:
        owner = owners.get(row.parent_id)
        if row.kind in CODE_KINDS:
            groups[owner].rows.append(row)
            continue
        if row.kind in FILE_KINDS or (without_external and row.kind == EXTERNAL):
            continue
        if (holds := HOLDS.get(row.kind, "loose-code")) != "loose-code":
            is_registered = row.parent_id in sections and row.kind != _ONE_PER_TARGET
            owner, groups[row.id] = row.id, _Group(row, is_registered=is_registered)
            if holds == "one-or-alternatives" and not is_registered:
                may_be_loose.append(row.id)
        owners[row.id] = owner
        if row.kind == _SECTION:
            sections.add(row.id)
        if row.inspection in PROBLEMS:
            group = groups.setdefault(owner or row.id, _Group(row))
            group.fault = group.fault or row
    return groups, {None, *(at for at in may_be_loose if _has_one_architecture(groups[at]))}


def _has_one_architecture(group: _Group) -> bool:
    return not group.fault and len({architecture_of(row.target) for row in group.rows}) == 1


def _members(
    group: _Group, record: FileRecord, toolkit: str | None, *, is_one_build: bool
) -> Iterator[Member]:
    """In one build, what only decoding shows of an image is taken to hold for its siblings."""
    version, lacks_strings = 0, False
    siblings = group.rows if is_one_build else ()
    for row in siblings:
        if row.producer and row.producer.code_object_version:
            version = max(version, row.producer.code_object_version)
        if row.limitations and "string-table-missing" in codes_of(row.limitations):
            lacks_strings = True
    container = (group.container and group.container.producer) or _NO_PRODUCER
    shared = Producer(
        toolkit=(_newest_toolkit(group.rows) if is_one_build else None) or toolkit,
        code_object_version=version,
        ccob_version=container.ccob_version,
    )
    damaged = group.fault is not None and group.fault.inspection == "malformed"
    for row in group.rows:
        image = image_of(row, shared, damaged=damaged)
        if lacks_strings and row.inspection == "not-selected":
            image = image._replace(lacks_string_table=True)
        yield Member(image, row, record.kernels.get(row.id), group.is_registered)


def image_of(row: GpuObject, shared: Producer = _NO_PRODUCER, *, damaged: bool = False) -> Image:
    """`shared` stands in for what the object would tell if it were decoded."""
    producer, codes = row.producer or _NO_PRODUCER, codes_of(row.limitations)
    is_sycl = row.target is None and (row.bundle_id or "").startswith("sycl-spir")
    has_kernels, kind = row.kind in KERNEL_KINDS, KINDS[row.kind]
    unread = row.compression == "unsupported" or why_kernels_may_be_missing(row) not in (
        None,
        NOT_DECODED,
    )
    # A driver unpacks the entries of a fatbin. Whatever else is compressed, a program unpacks.
    is_fatbin_entry = row.raw_flags is not None
    version = producer.code_object_version or shared.code_object_version or None
    # SYCL's runtime refuses by the aspects. Without those, code that compiled will run.
    emulates_fp64 = (
        producer.needs_fp64
        and kind.is_machine_code
        and producer.aspects is None
        and lacks_fp64(row.target)
    )
    return _image(
        row.kind,
        SPIR64 if is_sycl else row.target,
        producer.ptx_isa,
        (producer.toolkit or shared.toolkit) if kind.versioned_by == "toolkit" else None,
        row.compression if is_fatbin_entry else "none",
        row.relocatable,
        producer.generic_version,
        damaged
        or (unread if has_kernels else row.inspection == "malformed")
        or row.target_consistency == "conflict",
        version if kind.versioned_by == "code object" else None,
        shared.ccob_version,
        has_kernels and ("address-size-32" in codes or _is_declared_32_bit(row)),
        "string-table-missing" in codes,
        own_target=narrowed(row.target, row.payload_target),
        unrecorded=unrecorded_in(row.limitations) if codes else (),
        needs_fp64=producer.needs_fp64 and not emulates_fp64,
        sub_group_size=producer.sub_group_size,
        has_spirv=bool(producer.has_spirv),
        is_picked_by_version=row.name is not None and is_named_by_version(row.name),
    )


def _is_declared_32_bit(row: GpuObject) -> bool:
    if row.cuda_target_header:
        return row.cuda_target_header.location.size < 64
    return row.raw_flags is not None and not int(row.raw_flags, 16) & _FATBIN_64_BIT


def _stand_in(group: _Group, *, has_linked_code: bool) -> Image | None:
    container = group.fault or group.container
    is_sound = group.rows and not group.fault
    if is_sound or container is None or (container.relocatable and has_linked_code):
        return None
    vendor = maker_of_container(_name_of(container))
    if group.fault:
        return Image.stand_in("unlisted", vendor)
    return Image.stand_in("emptied", vendor) if vendor else None


def _sharing_kernels(members: list[Member]) -> list[Member]:
    """The variants in one bundle have the kernels of the one that was decoded."""
    sample = next((each for each in members if each.names is not None), None)
    if sample is None:
        return members
    return [
        each if each.kernels or each.image.damaged else replace(each, kernels=sample.kernels)
        for each in members
    ]


def _is_copy(image: Image, linked_vendors: Collection[Maker | None]) -> bool:
    return image.relocatable and bool(linked_vendors) and image.vendor in (None, *linked_vendors)


def _newest_toolkit(rows: Iterable[GpuObject]) -> str | None:
    toolkits = {row.producer.toolkit for row in rows if row.producer and row.producer.toolkit}
    return max(sorted(toolkits, reverse=True), key=len) if toolkits else None


def _name_of(container: GpuObject) -> str:
    is_section = container.kind in (_SECTION, EXTERNAL)
    return (container.location.section_name or "") if is_section else container.kind
