"""Decoded code objects, as bytes or as files with a manifest."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from gpuobj.analysis.code.answer import Origin
from gpuobj.analysis.listing.kernel_query import on_gpus
from gpuobj.binary.region import Region
from gpuobj.engine.digest import check_spelling, verified_digest
from gpuobj.engine.nodes import Node, Probed
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import NOTHING_EXTRA, ReadOptions, Request, Selection, Visit
from gpuobj.engine.sources import Inputs, Source, pinned
from gpuobj.engine.walk.decoding import sha256_of
from gpuobj.inventory.answers import Listing, listing_of
from gpuobj.model.errors import RequestError, naming
from gpuobj.model.kernel import Kernel
from gpuobj.model.limitations import limitation
from gpuobj.model.name_patterns import name_pattern
from gpuobj.model.options import Words
from gpuobj.model.paths import NestedPath
from gpuobj.model.report import GpuObject

Row = TypeVar("Row")


def payload_of(visit: Visit) -> bytes | None:
    """A probe for `Request(payloads=True)`. The PTX of a fatbin loses its NUL padding."""
    row = visit.object
    if row is None or not visit.selected or visit.decoded is None or row.inspection == "capacity":
        return None
    data = visit.decoded.read_all()
    return data.rstrip(b"\0") if row.kind == "ptx" and row.raw_flags is not None else data


def _payload_with_digest(visit: Visit) -> tuple[bytes, str] | None:
    data = payload_of(visit)
    return None if data is None else (data, sha256_of(Region.of(data)))


class Piece(NamedTuple):
    origin: Origin
    data: bytes
    kernel: Kernel | None
    """Set if the bytes are only its instructions."""


class Extraction:
    """The selected objects one at a time; `listing` then says how the reading went."""

    def __init__(
        self,
        selection: Selection,
        name: str | None,
        gpus: Words,
        expected_sha256: str | None,
        *,
        raw: bool = False,
    ) -> None:
        """With `raw`, it gives each selected kernel's instructions in place of its object."""
        check_spelling(expected_sha256)
        self._selection = selection
        self._pattern = name_pattern(name)
        self._gpus = on_gpus(gpus, None, 0)
        self._expected = expected_sha256
        self._raw = raw
        self._unlocated = 0
        self._unseen_ids = set(selection.object_ids)

    def run(self, inputs: Inputs, options: ReadOptions) -> Generator[Piece, None, None]:
        raw = self._raw
        request = Request(
            "kernels" if self._pattern or self._gpus or raw else "inventory",
            self._selection,
            replace(NOTHING_EXTRA, demangling=bool(self._pattern) or raw, details=raw, sources=raw),
            payloads=True,
            probe=_payload_with_digest,
        )
        if self._gpus:
            request = self._gpus.narrowed(request)
        with Reading(request, options) as reading:
            self._tracker = reading.tracker
            sources = reading.find(inputs)
            if self._expected:
                _require_digest(reading, sources, self._expected)
            for path, row, kernels, probed in self._objects(reading.nodes(sources)):
                named = [each for each in kernels if self._is_named(each)]
                if probed and raw:
                    yield from self._instructions(path, row, named, probed[0])
                elif probed and (named or not self._pattern):
                    yield _piece(path, row, *probed)

    def _instructions(
        self, path: NestedPath, row: GpuObject, kernels: Sequence[Kernel], data: bytes
    ) -> Iterator[Piece]:
        for kernel in kernels:
            if place := kernel.code_location:
                code = data[place.offset : place.offset + place.size]
                yield _piece(path, row, code, sha256_of(Region.of(code)), kernel)
            else:
                self._unlocated += 1

    def _objects(
        self, nodes: Iterable[Node[Probed]]
    ) -> Iterator[tuple[NestedPath, GpuObject, Sequence[Kernel], Probed | None]]:
        nodes = map(self._seen, nodes)
        if self._gpus:
            for each in self._gpus.loaded(nodes):
                yield each.path, each.object, each.kernels, each.probed
            return
        for node in nodes:
            if node.object:
                yield node.holder.path, node.object, node.kernels, node.probed

    def _seen(self, node: Node[Probed]) -> Node[Probed]:
        if node.object:
            self._unseen_ids.discard(node.object.id)
        return node

    def _is_named(self, kernel: Kernel) -> bool:
        return not self._pattern or self._pattern.matches(kernel.name, kernel.demangled_name)

    def listing(self, rows: list[Row]) -> Listing[Row]:
        answer = listing_of(rows, self._tracker, self._selection)
        if self._unseen_ids:
            is_whole = all(file.coverage.discovery == "complete" for file in answer.files)
            raise RequestError(
                f"no object {'' if is_whole else 'that could be read '}has the id"
                f" {', '.join(sorted(self._unseen_ids))}; `gpuobj objects` lists the ids"
            )
        if self._gpus:
            self._gpus.explain(answer)
        if self._unlocated:
            message = f"kernels left out, as no symbol locates their code: {self._unlocated:,}"
            answer.limitations.append(limitation("metadata-missing", message))
        return answer


def _piece(
    path: NestedPath, row: GpuObject, data: bytes, digest: str, kernel: Kernel | None = None
) -> Piece:
    place = path.shown, row.id, row.kind, row.target
    storage = row.relocatable, row.compression, row.location
    return Piece(Origin(*place, *storage, len(data), digest), data, kernel)


def _require_digest(reading: Reading[object], sources: list[Source], expected: str) -> None:
    if len(sources) != 1 or not sources[0].named:
        raise RequestError("an expected SHA-256 belongs to one file, not to a folder or several")
    [source] = sources
    with naming(source.shown), pinned(source) as contents:
        verified_digest(contents, expected, reading.tick)
