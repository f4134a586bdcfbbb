"""Turns a module's text into findings."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial

from gpuobj.binary.region import Region, is_padding
from gpuobj.formats.base import Context, Identity, Observation, PtxText
from gpuobj.formats.nvidia.build_facts import with_ptx_facts
from gpuobj.formats.nvidia.ptx.launch import read_launch
from gpuobj.formats.nvidia.ptx.signature import read_signature
from gpuobj.formats.nvidia.ptx.syntax import Entry, EntryFinder, Span
from gpuobj.formats.nvidia.ptx.tokens import without_comments
from gpuobj.formats.nvidia.ptx.variables import plus, read_registers, read_shared_bytes
from gpuobj.model.kernel import Kernel, Launch, Location, Registers, Sources, VirtualRegisters
from gpuobj.model.limitations import Limitation, Limitations, limitation
from gpuobj.model.limits import Limits

_PADDING = re.compile(rb"[\0\s]*+")
_LONGEST_PADDING, _WIDEST_ALIGNMENT = 16, 64
_FIRST_VERSIONS = ("1.0", "1.1", "1.2", "1.3")
_PARAMETER_IN_BODY = rb"(?<![\w.])\.param\b[^;]*+"
_UNKNOWN_REGISTERS = limitation(
    "registers-unknown",
    "a .reg declaration is an array, too large or not valid, so it has no count",
)
_UNKNOWN_SHARED = limitation(
    "shared-unknown", "a .shared declaration has no fixed size, is too large or is not valid"
)


def read_module(region: Region, context: Context, identity: Identity) -> Iterator[Observation]:
    context.limits.check("object_bytes", region.size, "bytes of PTX")
    text = region.read_all()
    if context.needs.details or context.needs.stubs:
        yield with_ptx_facts(identity, text)
    if context.needs.ptx_text:
        yield _decode(text.rstrip(b"\0") if context.padded else text)
    # The driver takes PTX as a C string.
    end = text.find(b"\0")
    if end < 0:
        end = len(text)
    elif not _PADDING.fullmatch(text, end):
        message = f"a NUL ends the PTX at offset {end:,}, and what follows it was not read"
        yield limitation("unrecognised-bytes", message)
    elif not is_padding(end, len(text), _LONGEST_PADDING, _WIDEST_ALIGNMENT):
        message = f"the PTX has only zeros from offset {end:,} on, so kernels may be missing"
        yield limitation("truncated", message)
    entries = EntryFinder(text, end, context.limits, declarations=context.needs.resources)
    yield from map(_KernelMaker(region, text, context, identity).make, entries)


def _decode(text: bytes) -> PtxText | Limitation:
    try:
        return PtxText(text.decode())
    except UnicodeDecodeError as error:
        message = f"byte {error.start:,} is not UTF-8, so the text is left out; save it as UTF-8"
        return limitation("ptx-not-utf8", message)


def _read_registers(limits: Limits, declaration: bytes) -> VirtualRegisters:
    """Not a method: a cache that held its owner would keep the text until a garbage collection."""
    return read_registers(without_comments(declaration), limits)


class _KernelMaker:
    def __init__(self, region: Region, text: bytes, context: Context, identity: Identity) -> None:
        self._has_parameters_in_body = (
            identity.producer and identity.producer.ptx_isa
        ) in _FIRST_VERSIONS
        self._region = region
        self._text = text
        self._limits = context.limits
        self._needs = context.needs

    @cached_property
    def _registers(self) -> Callable[[bytes], VirtualRegisters]:
        """Inline assembly repeats the same few declarations thousands of times."""
        return lru_cache(maxsize=4096)(partial(_read_registers, self._limits))

    @cached_property
    def _launch(self) -> Callable[[bytes], tuple[Launch, Limitations]]:
        return lru_cache(maxsize=256)(read_launch)

    def make(self, entry: Entry) -> Kernel:
        virtual = [self._registers(self._text[start : end - 1]) for start, end in entry.registers]
        shared: int | None = 0 if self._needs.resources else None
        for span in entry.shared:
            shared = plus(shared, self._shared_bytes(span))
        kernel = Kernel(
            id="",
            object_id="",
            target=None,
            representation="ptx-declarations",
            name=entry.name,
            symbol=entry.name,
            location=self._locate(entry.whole),
            registers=Registers(virtual=virtual if self._needs.resources else None),
            shared_bytes=shared,
            static_shared_bytes=shared,
        )
        if self._needs.details:
            self._add_details(kernel, entry)
        if any(row.count is None for row in virtual):
            kernel.limitations.append(_UNKNOWN_REGISTERS)
        if shared is None and self._needs.resources:
            kernel.limitations.append(_UNKNOWN_SHARED)
        if self._needs.sources:
            kernel.code_location = self._locate((entry.directives[1], entry.whole[1]))
            kernel.sources = Sources(
                parameters=self._locate(entry.parameters) if entry.parameters else None,
                registers=self._locate_all(entry.registers),
                shared=self._locate_all(entry.shared),
            )
        return kernel

    def _add_details(self, kernel: Kernel, entry: Entry) -> None:
        listed = self._code(entry.parameters)[1:-1] if entry.parameters else b""
        if self._has_parameters_in_body and not entry.parameters:
            body = self._code((entry.directives[1], entry.whole[1]))
            listed = b",".join(re.findall(_PARAMETER_IN_BODY, body))
        signature = read_signature(listed, self._limits)
        kernel.parameters = signature.parameters
        kernel.parameter_count = len(signature.parameters)
        kernel.parameter_bytes = signature.size
        kernel.parameter_align = signature.alignment
        kernel.launch, unread = self._launch(self._text[slice(*entry.directives)])
        kernel.limitations += signature.limitations + unread

    def _shared_bytes(self, span: Span) -> int | None:
        return read_shared_bytes(self._code(span)[:-1], self._limits)

    def _code(self, span: Span) -> bytes:
        return without_comments(self._text[slice(*span)])

    def _locate(self, span: Span) -> Location:
        start, end = span
        return self._region.location(start, end - start)

    def _locate_all(self, spans: list[Span]) -> Location | None:
        return self._locate((spans[0][0], spans[-1][1])) if spans else None
