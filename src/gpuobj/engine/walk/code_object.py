"""Reads one code object: its identity and, if it is selected, its kernels."""

from collections.abc import Sequence
from contextlib import closing, suppress
from typing import Any

from msgspec.structs import replace

from gpuobj.binary.codecs import decode_start
from gpuobj.binary.lazy import decoded_lazily
from gpuobj.binary.region import Region
from gpuobj.engine.nodes import Node
from gpuobj.engine.request import Request
from gpuobj.engine.walk.decoding import Decoder, sha256_of
from gpuobj.engine.walk.reader_output import ReaderOutput
from gpuobj.engine.walk.tasks import Task
from gpuobj.formats import FORMATS
from gpuobj.formats.base import CodeFormat, Context, Identity, Reader
from gpuobj.formats.build_facts import merged
from gpuobj.formats.instructions import in_order, mark_unknown
from gpuobj.gpus.targets import compare, short_form
from gpuobj.model.errors import CONTENT_ERRORS, UnsupportedError
from gpuobj.model.kernel import Kernel
from gpuobj.model.kinds import KINDS, is_foreign
from gpuobj.model.limitations import (
    Inspection,
    Limitation,
    Limitations,
    codes_of,
    condensed,
    limitation,
    problems_in,
    status_of,
)
from gpuobj.model.report import GpuObject, Producer, PtxArtifact

_NAMES_STEP = 1 << 16
"""Small, so that little is decoded past a cubin's names."""
CODE_READERS = {
    each.name: each.read for each in FORMATS if isinstance(each, CodeFormat) and each.read
}
_NAME_READERS = {
    each.name: each.names for each in FORMATS if isinstance(each, CodeFormat) and each.names
}


def needs_payload(task: Task, request: Request[Any]) -> bool:
    """Whether the code object's own bytes will be read, if only to learn its target."""
    child = task.child
    if _is_unreachable(task):
        return False
    if child.kind not in CODE_READERS:
        return request.payloads and is_selected(task, child.target, request)
    return child.target is None or is_selected(task, child.target, request)


def is_only_listed(task: Task, request: Request[Any]) -> bool:
    """Its container declares all that is wanted of it, and nothing is amiss."""
    child = task.child
    return bool(child.target) and not (
        child.limitations or is_selected(task, child.target, request)
    )


def names_alone(task: Task, request: Request[Any], decoder: Decoder) -> Sequence[str] | None:
    """Its kernels' names, where those suffice and it would have to be decompressed."""
    child, encoding = task.child, task.child.encoding
    read = _NAME_READERS.get(child.kind)
    if not (read and encoding and encoding.decoded_size):
        return None
    if child.limitations or not (child.target and is_selected(task, child.target, request)):
        return None
    # Reading it whole will say what is wrong with it.
    with suppress(*CONTENT_ERRORS), closing(decode_start(encoding, task.stored)) as pieces:
        decoder.check(encoding.decoded_size, task.stored, "object_bytes")
        names = read(pieces, Identity(child.target, relocatable=bool(task.relocatable)))
        if names is not None:
            decoder.admit(encoding.decoded_size, task.stored, "object_bytes")
        return names
    return None


def _is_unreachable(task: Task) -> bool:
    """Its container says why its bytes are not there."""
    if any(each.code in ("malformed", "capacity") for each in task.child.limitations):
        return True
    return task.stored.size != task.child.size


def clean_status(request: Request[Any], *, selected: bool) -> Inspection:
    if request.analysis == "inventory":
        return "inventory"
    return "complete" if selected else "not-selected"


def is_selected(task: Task, target: str | None, request: Request[Any]) -> bool:
    return task.chosen and request.decodes and request.selection.covers(task.child.kind, target)


class CodeReading:
    def __init__(
        self, task: Task, request: Request[Any], context: Context, decoder: Decoder
    ) -> None:
        self._task = task
        self._request = request
        self._context = context
        self._decoder = decoder
        self._row = task.row()
        self.decoded: Region | None = None
        self.selected = False

    def read(self, findings: ReaderOutput) -> None:
        row, reader = self._row, CODE_READERS.get(self._row.kind)
        self.selected = is_selected(self._task, row.target, self._request)
        if _is_unreachable(self._task):
            return
        parse = self._request.analysis == "kernels"
        if reader and row.target is None and not (self.selected and parse):
            self._run(reader, findings, identity_only=True)
            target = findings.identity.target if findings.identity else None
            self.selected = is_selected(self._task, target and short_form(target), self._request)
        if not self.selected or self._lacks_the_name():
            return
        if self._request.payloads or (reader and self._context.needs.digests):
            self.decoded = self._payload().in_memory()
            row.sha256 = sha256_of(self.decoded) if self._context.needs.digests else None
        if parse and reader:
            self._run(reader, findings, identity_only=False)
            self._add_code_facts(findings)
        elif parse and not findings.limitations:
            raise UnsupportedError(f"{row.kind} is listed; its kernels cannot be read")

    def _lacks_the_name(self) -> bool:
        """Whether the start of a compressed cubin shows that the rest need not be decoded."""
        task, part = self._task, self._context.needs.name_part
        encoding = task.child.encoding
        if not part or self.decoded is not None or not encoding or encoding.codec != "zstd":
            return False
        from gpuobj.formats.nvidia.cubin.names import lacks_name

        size = encoding.decoded_size or 0
        self._decoder.check(size, task.stored, "object_bytes")
        if lacks := lacks_name(decoded_lazily(encoding, task.stored, step=_NAMES_STEP), part):
            self._decoder.admit(size, task.stored, "object_bytes")
        return lacks

    def _payload(self) -> Region:
        if self.decoded is None:
            task = self._task
            self.decoded = self._decoder.code(task.child.encoding, task.stored, task.id)
            self._row.decoded_size = self.decoded.size
        return self.decoded

    def _run(self, reader: Reader, findings: ReaderOutput, *, identity_only: bool) -> None:
        context = replace(
            self._context, identity_only=identity_only, padded=self._task.child.padded
        )
        needs_arguments = context.needs.features and KINDS[self._row.kind].features_in_arguments
        # A digest covers launch facts.
        if context.needs.code_digests or needs_arguments:
            context = replace(context, needs=replace(context.needs, details=True))
        findings.collect(reader(self._payload(), context))

    def _add_code_facts(self, findings: ReaderOutput) -> None:
        needs, row = self._context.needs, self._row
        if findings.kernels and (
            needs.reads_instructions or needs.code_digests or needs.dynamic_shared
        ):
            from gpuobj.engine.walk.code_facts import add_code_facts

            target = row.target or (findings.identity.target if findings.identity else None)
            add_code_facts(
                row.kind,
                target and short_form(target),
                self._payload(),
                findings.kernels,
                self._context,
            )
        producer = findings.identity and findings.identity.producer
        if needs.features and KINDS[row.kind].declared_features:
            _add_fp64(findings.kernels, merged(row.producer, producer or None))
        if (
            needs.stubs
            and producer
            and producer.debug == "full"
            and KINDS[row.kind].debug_hides_stubs
        ):
            for kernel in findings.kernels:
                kernel.stub = kernel.stub or None

    def node(self, findings: ReaderOutput) -> Node[Any]:
        row, limitations = self._row, findings.limitations
        conflict = None
        if findings.identity:
            self._adopt(findings.identity)
            remark = _target_remark(row)
            if remark and remark.code not in codes_of(limitations):
                limitations.append(remark)
                conflict = remark if row.target_consistency == "conflict" else None
        kernel_problems: dict[str, Limitations] = {}
        object_id, target = row.id, row.target
        for number, kernel in enumerate(findings.kernels):
            kernel.id, kernel.object_id, kernel.target = f"{object_id}:k{number}", object_id, target
            if kernel.limitations:
                for each in problems_in(kernel.limitations):
                    kernel_problems.setdefault(each.code, []).append(each)
            if conflict:
                kernel.limitations = [*kernel.limitations, conflict]
        limitations += map(_on_behalf_of_kernels, kernel_problems.values())
        row.limitations = condensed(limitations)
        row.inspection = status_of(
            row.limitations, clean_status(self._request, selected=self.selected)
        )
        return Node(row, kernels=findings.kernels, ptx=self._artifact(findings.text))

    def _adopt(self, identity: Identity) -> None:
        row = self._row
        row.target_consistency = compare(row.target, identity.target)
        row.payload_target = identity.target
        if identity.target is None and not is_foreign(KINDS[row.kind].vendor):
            row.target_consistency = "unknown"
        elif row.target is None and identity.target:
            row.target = short_form(identity.target)
        row.cuda_target_header = identity.cuda_header
        row.producer = merged(row.producer, identity.producer)
        if self._task.relocatable is None:
            row.relocatable = identity.relocatable

    def _artifact(self, text: str | None) -> PtxArtifact | None:
        if text is None:
            return None
        encoded = Region.of(text.encode(), self._row.id)
        return PtxArtifact(
            id=f"{self._row.id}:ptx",
            object_id=self._row.id,
            sha256=sha256_of(encoded),
            byte_length=encoded.size,
            text=text,
            location=encoded.location(0, encoded.size),
        )


def _add_fp64(kernels: Sequence[Kernel], producer: Producer | None) -> None:
    """It is declared for a whole image, often by its container."""
    is_known = producer and (producer.aspects, producer.capabilities) != (None, None)
    if not is_known:
        mark_unknown(kernels, "nothing declares whether the kernel uses fp64")
    for kernel in kernels if producer and producer.needs_fp64 else ():
        kernel.uses = in_order([*(kernel.uses or ()), "fp64"])


def _target_remark(row: GpuObject) -> Limitation | None:
    if is_foreign(KINDS[row.kind].vendor):
        return None
    both = f"the container says {row.target}, the payload {row.payload_target}"
    if row.payload_target is None:
        return limitation("target-unknown", "the payload's target is in a form that is not known")
    match row.target_consistency:
        case "conflict":
            return limitation("target-conflict", both)
        case "base-only":
            return limitation("target-base-only", both)
        case "unknown" if row.target != row.payload_target:
            return limitation("target-features-differ", both)
    return None


def _on_behalf_of_kernels(alike: Limitations) -> Limitation:
    others = f" (and {len(alike) - 1:,} more like it)" if len(alike) > 1 else ""
    return alike[0].reworded(f"in a kernel, {alike[0].text}{others}")
