"""A zebin's target and kernels, its symbols, and what its bytes serve."""

from collections.abc import Iterator
from functools import cached_property
from hashlib import sha256

from gpuobj.binary.elf import (
    EM_INTELGT,
    SHF_EXECINSTR,
    SHT_NOBITS,
    SHT_NOTE,
    SHT_PROGBITS,
    SHT_STRTAB,
    SHT_SYMTAB,
    ElfFile,
)
from gpuobj.binary.region import Region, text_of
from gpuobj.formats.base import Context, Identity, Observation
from gpuobj.formats.digests import Digests, Only
from gpuobj.formats.intel import ze_info
from gpuobj.formats.intel.ocloc import SHT_SPIRV
from gpuobj.formats.spirv.declarations import read_declarations
from gpuobj.formats.symbols import DeviceSymbol
from gpuobj.formats.usage import CODE, CONSTANTS, DEBUG, METADATA, NAMES, Usage
from gpuobj.gpus.intel_targets import IntelTarget
from gpuobj.model.errors import MalformedError
from gpuobj.model.kernel import Kernel, Launch, Registers, Sources
from gpuobj.model.limitations import limitation
from gpuobj.model.limits import Limits, RecordBudget
from gpuobj.model.report import Producer

_SHT_INFO = 0xFF000011
_TEXT, _NO_KERNEL = ".text.", "Intel_Symbol_Table_Void_Program"
_FAMILY_NOTE, _FLAGS_NOTE, _VERSION_NOTE = 1, 3, 6
_FAMILIES = {
    29: "tgl", 30: "rkl", 31: "adl-s", 32: "adl-p", 33: "adl-n", 1210: "dg1",
    1270: "acm-g10", 1271: "pvc", 1272: "mtl-u", 1274: "bmg-g21",
}  # fmt: skip
_BY_STEPPING = {(1270, 5): "acm-g11", (1270, 0): "acm-g12"}
_LONGEST_OPTIONS = 4096


class _Zebin:
    def __init__(self, region: Region, limits: Limits) -> None:
        self.elf, self.budget = ElfFile(region, limits), RecordBudget(limits)
        if self.elf.machine != EM_INTELGT:
            raise MalformedError(f"the zebin is an ELF file for machine {self.elf.machine}")
        if self.elf.section_names is None:
            raise MalformedError("the names of the zebin's sections cannot be read")

    @cached_property
    def names(self) -> list[str]:
        return [self.elf.name_of_index(index) or "" for index in range(self.elf.section_count)]

    @cached_property
    def code(self) -> dict[str, int]:
        """Each kernel's section, so that no YAML has to be read for the names."""
        texts = ((name, at) for at, name in enumerate(self.names) if name.startswith(_TEXT))
        return {name[len(_TEXT) :]: at for name, at in texts if name != _TEXT + _NO_KERNEL}

    @cached_property
    def info(self) -> bytes:
        section = self.elf.first_of_type(_SHT_INFO)
        return self.elf.read(section) if section else b""

    def target(self) -> str | None:
        """An old file states only its family, whose chips differ in their stepping."""
        elf, notes = self.elf, {}
        for index in elf.indices_of_type(SHT_NOTE):
            if elf.name_of_index(index) == ".note.intelgt.compat":
                for note in elf.notes(elf.contents(elf.section(index))):
                    self.budget.spend(1)
                    notes[note.type] = int.from_bytes(note.data.peek(0, 4), "little")
        if version := notes.get(_VERSION_NOTE):
            return str(IntelTarget((version >> 22, version >> 14 & 0xFF, version & 0x3F)))
        family, flags = notes.get(_FAMILY_NOTE, 0), notes.get(_FLAGS_NOTE, 0)
        by_stepping = _BY_STEPPING.get((family, flags >> 8 & 0x1F)) if flags else None
        return by_stepping or _FAMILIES.get(family)

    def producer(self) -> Producer:
        elf, declared, options = self.elf, None, None
        if spirv := elf.first_of_type(SHT_SPIRV):
            declared = read_declarations(elf.contents(spirv), self.budget.limits)
        if ".misc.buildOptions" in self.names:
            section = elf.section(self.names.index(".misc.buildOptions"))
            options = text_of(elf.contents(section).peek(0, _LONGEST_OPTIONS)).strip("\0 ")
        return Producer(
            options=options,
            capabilities=declared.capabilities if declared else None,
            sub_group_size=declared.narrowest_sub_group if declared else None,
            has_spirv=spirv is not None,
        )


def read_zebin(region: Region, context: Context) -> Iterator[Observation]:
    zebin, needs = _Zebin(region, context.limits), context.needs
    yield Identity(zebin.target(), zebin.producer())
    if context.identity_only:
        return
    is_described = needs.resources or needs.features
    records = dict(ze_info.entries(zebin.info, "kernels")) if is_described else {}
    details = dict(ze_info.entries(zebin.info, "kernels_misc_info")) if needs.details else {}
    for name, index in zebin.code.items():
        place = zebin.elf.locate(index)
        kernel = Kernel("", "", None, "zebin-metadata", name, name, place, Registers())
        kernel.code_location, kernel.code_bytes = place, place.size
        if record := records.get(name):
            _describe(kernel, record, zebin, has_features=needs.features)
        elif is_described:
            kernel.limitations = [limitation("metadata-missing", "the kernel is not in .ze_info")]
        if record and needs.details:
            payload, detail = record.rows("payload_arguments", zebin.budget), details.get(name)
            described = detail.rows("args_info", zebin.budget) if detail else []
            kernel.parameters = ze_info.parameters(payload, described)
            kernel.parameter_count = len(kernel.parameters)
        yield kernel


def _describe(kernel: Kernel, record: ze_info.Entry, zebin: _Zebin, *, has_features: bool) -> None:
    [facts, *_] = record.rows("execution_env", zebin.budget) or [{}]
    rows = record.rows("per_thread_memory_buffers", zebin.budget)
    buffers = {row.get("usage"): ze_info.number(row, "size") or 0 for row in rows}
    spills, private = (ze_info.number(facts, key) for key in ("spill_size", "private_size"))
    # An older compiler does not say how it divides a single space.
    is_open = "single_space" in buffers and spills is None and private is None
    kernel.spills = None if is_open else spills or buffers.get("spill_fill_space", 0)
    kernel.private_bytes = max(sum(buffers.values()), (private or 0) + (spills or 0))
    kernel.registers = Registers(ze_info.number(facts, "grf_count"))
    kernel.shared_bytes = kernel.static_shared_bytes = ze_info.number(facts, "slm_size") or 0
    shape = ze_info.numbers(facts, "required_work_group_size")
    kernel.launch = Launch(
        required_block=(shape[0], shape[1], shape[2]) if len(shape) == 3 and any(shape) else None,
        barriers=ze_info.number(facts, "barrier_count") or 0,
        wavefront_size=ze_info.number(facts, "simd_size"),
    )
    if has_features:
        kernel.uses = ["tensor"] if facts.get("has_dpas") == "true" else []
    source = zebin.elf.locate(
        zebin.elf.index_of_type(_SHT_INFO) or 0, record.offset, len(record.text)
    )
    kernel.sources = Sources(source, source, source, source)


def zebin_symbols(region: Region, limits: Limits) -> Iterator[DeviceSymbol]:
    zebin = _Zebin(region, limits)
    for name, index in zebin.code.items():
        place = zebin.elf.locate(index)
        yield DeviceSymbol(name, "kernel", place.size, place, index, 0)


def zebin_digests(region: Region, limits: Limits, only: Only) -> Digests:
    """Functions that kernels share lie in one section, and data in a few."""
    zebin = _Zebin(region, limits)

    def digest(index: int) -> str:
        data = zebin.elf.read(zebin.elf.section(index))
        zebin.budget.spend(len(data) >> 12)
        return sha256(data).hexdigest()

    named = [(zebin.names[at], at) for at in zebin.elf.indices_of_type(SHT_PROGBITS)]
    return Digests(
        {name: digest(index) for name, index in zebin.code.items()},
        {name: digest(at) for name, at in named if name in (".text", _TEXT + _NO_KERNEL)},
        {name: digest(at) for name, at in named if name.startswith(".data")},
    )


def zebin_usage(region: Region, limits: Limits) -> Usage:
    """A kernel has its code and its part of the metadata."""
    zebin, usage = _Zebin(region, limits), Usage(region.size)
    owners, columns = [usage.shared] * len(zebin.names), zebin.elf.columns
    for name, index in zebin.code.items():
        owners[index] = usage.of(name)
    categories = list(map(_category, zebin.names, columns.type, columns.flags))
    usage.move_sections(zebin.elf, categories, owners, [SHT_NOBITS])
    for key in ("kernels", "kernels_misc_info"):
        for name, entry in ze_info.entries(zebin.info, key):
            if name in zebin.code:
                usage.move(len(entry.text), METADATA, usage.of(name), METADATA)
    return usage


def _category(name: str, kind: int, flags: int) -> int:
    if flags & SHF_EXECINSTR or kind == SHT_SPIRV:
        return CODE
    if kind in (SHT_SYMTAB, SHT_STRTAB):
        return NAMES
    return DEBUG if ".debug" in name else CONSTANTS if name.startswith(".data") else METADATA
