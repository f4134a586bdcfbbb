"""Listing kernels: narrowed, rated on GPUs, sorted and limited."""

from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Final

from msgspec.structs import asdict

from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Request
from gpuobj.engine.sources import Inputs
from gpuobj.engine.tasks import Source
from gpuobj.formats.instructions import declared_features
from gpuobj.formats.needs import Needs
from gpuobj.gpus.targets import natural_order, split_list
from gpuobj.inventory.answers import Listing, Words, listing_of, name_pattern, selection_of
from gpuobj.inventory.kernel_rows import (
    CODE_FIELDS,
    GPU_FIELDS,
    KERNEL_FIELDS,
    KernelBatch,
    KernelRow,
    OccupancyRow,
    kernel_batches,
)
from gpuobj.model.errors import RequestError
from gpuobj.model.kernel import FEATURES, Kernel
from gpuobj.model.kinds import KINDS
from gpuobj.model.limitations import code_of, limitation
from gpuobj.model.names import name_matches

if TYPE_CHECKING:
    from gpuobj.gpus.catalogue import Gpu
    from gpuobj.gpus.occupancy import NextStep
    from gpuobj.inventory.rating import OnGpus

_UNREAD: Final = "instructions-unknown"
_DETAIL_FIELDS = frozenset(
    {"code_bytes", "parameter_count", "parameter_bytes", "spills", "spills_to", "dynamic_stack"}
)
# Programs read CSV by position, so the fields of a GPU keep their place after `relocatable`.
_GPU_PLACE = KERNEL_FIELDS.index("relocatable") + 1
_FIELDS_WITH_GPU = (*KERNEL_FIELDS[:_GPU_PLACE], *GPU_FIELDS, *KERNEL_FIELDS[_GPU_PLACE:])


def on_gpus(gpus: Words, block_size: int | None, dynamic_shared: int) -> "OnGpus | None":
    """None without a GPU, and then none of the modules for GPUs is imported."""
    if gpus:
        from gpuobj.inventory.rating import OnGpus

        return OnGpus(gpus, block_size, dynamic_shared)
    if block_size is not None or dynamic_shared:
        raise RequestError("a block size or dynamic shared memory needs a GPU, as in --gpu h100")
    return None


def _checked_fields(fields: Words, known: Sequence[str]) -> list[str]:
    groups = (known if field == "all" else [field] for field in split_list(fields))
    listed = list(dict.fromkeys(field for group in groups for field in group))
    for field in listed:
        if field in GPU_FIELDS and field not in known:
            raise RequestError(f"the field {field} needs a GPU, as in --gpu h100")
        if field not in known:
            raise RequestError(f"unknown field {field!r}; use {', '.join(known)}")
    return listed


def _checked_features(uses: Words) -> frozenset[str]:
    listed = [each.lower() for each in split_list(uses)]
    if unknown := [each for each in listed if each not in FEATURES]:
        raise RequestError(f"unknown feature {unknown[0]!r}; use {', '.join(FEATURES)}")
    return frozenset(listed)


class KernelQuery:
    """The rows of `list_kernels` as a stream; `listing` then says how the reading went."""

    def __init__(
        self,
        *,
        targets: Words = (),
        kinds: Words = (),
        name: str | None = None,
        spills: bool = False,
        gpus: Words = (),
        block_size: int | None = None,
        dynamic_shared: int = 0,
        fields: Words = (),
        sort: str | None = None,
        reverse: bool = False,
        limit: int | None = None,
        include_relocatable: bool = False,
        uses: Words = (),
    ) -> None:
        self._gpus = on_gpus(gpus, block_size, dynamic_shared)
        known = _FIELDS_WITH_GPU if self._gpus else KERNEL_FIELDS
        self._features = _checked_features(uses)
        self._sort = _checked_fields(sort or (), known)
        implied = [*self._sort, *["uses"] * bool(self._features)]
        usual = [each for each in known if each not in CODE_FIELDS or each in implied]
        self.fields = _checked_fields(fields, known) or usual
        self._reads_code = not {*self.fields, *implied}.isdisjoint(CODE_FIELDS)
        self._selection = selection_of(targets, kinds)
        self._pattern = name_pattern(name)
        self._only_spilling = spills
        if reverse and not self._sort:
            raise RequestError("reversing needs a field to sort by, as in --sort registers")
        self._reverse = reverse
        if limit is not None and limit < 0:
            raise RequestError("the limit must be 0 or more")
        self._limit = limit
        self._include_relocatable = include_relocatable
        self._awaiting_step: dict[tuple[str | None, ...], tuple[Kernel, Gpu]] = {}
        self.steps: dict[str | None, NextStep | None] = {}
        """What each row's `next_step` says, as data."""
        self.matched = 0
        """How many rows there were before the limit."""
        self.matched_paths: set[str | None] = set()
        """The files that those rows are from."""
        self.unknown_spills = Counter[bool]()
        """By whether they are compiled, the kernels that `spills` left out, yet may spill."""
        self._unread = Counter[str]()
        """By reason, the kernels whose instructions were asked for and could not be read."""

    def _request(self) -> Request:
        used = {*self.fields, *self._sort}
        shows_instructions = not used.isdisjoint(("uses", "instructions"))
        needs = Needs(
            details=self._only_spilling or not used.isdisjoint({*_DETAIL_FIELDS, *GPU_FIELDS}),
            demangling="demangled_name" in used or self._pattern is not None,
            sources=False,
            digests=False,
            ptx_text=False,
            stubs="stub" in used,
            features=bool(self._features) or shows_instructions,
            code_digests="code_sha256" in used,
        )
        choose = self._gpus.choose if self._gpus else None
        return Request("kernels", self._selection, needs, choose=choose)

    def run(
        self, inputs: Inputs, options: ReadOptions
    ) -> Generator[Sequence[KernelRow], None, None]:
        with Reading(self._request(), options) as reading:
            self._tracker = reading.tracker
            if self._gpus:
                self._gpus.read_within(options.get("roots"))
            batches = self._matching(reading, reading.find(inputs))
            if self._sort:
                rows = [row for batch in batches for row in batch]
                if "next_step" in self._sort:
                    self._add_next_steps(rows)
                for field in reversed(self._sort):
                    rows = _sorted(rows, field, reverse=self._reverse)
                batches = iter([rows])
            for batch in batches:
                room = len(batch) if self._limit is None else max(0, self._limit - self.matched)
                self.matched += len(batch)
                self.matched_paths.update(row.path for row in (batch if self._sort else batch[:1]))
                self._add_next_steps(batch[:room])
                if room and batch:
                    yield batch[:room]

    def _matching(self, reading: Reading, sources: list[Source]) -> Iterator[list[KernelRow]]:
        if self._gpus is None:
            relocatable = self._include_relocatable
            for batch in kernel_batches(reading, sources, include_relocatable=relocatable):
                yield self._narrowed(batch).rows()
            return
        for path, row, kernels, gpus, _ in self._gpus.loaded(reading.nodes(sources)):
            batch = self._narrowed(KernelBatch(path, row, kernels))
            yield list(self._rated(batch, gpus, self._gpus))

    def _narrowed(self, batch: KernelBatch) -> KernelBatch:
        kernels = batch.kernels
        if pattern := self._pattern:
            kernels = [k for k in kernels if name_matches(pattern, k.name, k.demangled_name)]
        if self._reads_code:
            notes = (text for each in kernels for text in each.limitations)
            self._unread.update(text for text in notes if code_of(text) == _UNREAD)
        if wanted := self._features:
            kernels = [each for each in kernels if not wanted.isdisjoint(_known_uses(each))]
        if self._only_spilling:
            is_compiled = KINDS[batch.object.kind].is_machine_code
            self.unknown_spills[is_compiled] += sum(each.spills is None for each in kernels)
            kernels = [each for each in kernels if each.spills]
        return KernelBatch(batch.path, batch.object, kernels)

    def _rated(self, batch: KernelBatch, gpus: "list[Gpu]", on: "OnGpus") -> Iterator[KernelRow]:
        wants_step = "next_step" in (*self.fields, *self._sort)
        for kernel, plain in zip(batch.kernels, batch.rows(), strict=True):
            for gpu in gpus:
                rating = on.rating(kernel, gpu, relocatable=plain.relocatable, path=batch.path)
                row = OccupancyRow(**asdict(plain), **rating._asdict())
                row.dynamic_shared_bytes = on.dynamic_shared(kernel, batch.path)
                if wants_step and row.occupancy not in (None, 1):
                    self._awaiting_step[_key(row)] = kernel, gpu
                yield row

    def _add_next_steps(self, rows: Sequence[KernelRow]) -> None:
        """Each costs a search, so it waits until the row is known to be within the limit."""
        if self._gpus is None:
            return
        for row in rows:
            if isinstance(row, OccupancyRow) and (case := self._awaiting_step.get(_key(row))):
                step = self._gpus.step(*case, row.path)
                row.next_step = str(step) if step else None
                self.steps[row.next_step] = step
        self._awaiting_step.clear()

    def listing(self, rows: list[KernelRow]) -> Listing[KernelRow]:
        answer = listing_of(rows, self._tracker, self._selection)
        answer.limitations += self._gpus.limitations() if self._gpus else []
        answer.limitations += _spill_limitations(self.unknown_spills)
        for text, count in self._unread.items():
            kernels = f"{count:,} {'kernel' if count == 1 else 'kernels'}"
            why = text.partition(": ")[2]
            answer.limitations.append(limitation(_UNREAD, f"{kernels} not looked into: {why}"))
        return answer


def _known_uses(kernel: Kernel) -> Iterable[str]:
    return declared_features(kernel) if kernel.uses is None else kernel.uses


def _key(row: OccupancyRow) -> tuple[str | None, ...]:
    return row.path, row.object_id, row.name, row.gpu


def _spill_limitations(unknown: Counter[bool]) -> list[str]:
    causes = {
        "compiled {} left out: the file records no spill count": unknown[True],
        "PTX {} left out: spills are settled when PTX is compiled": unknown[False],
    }
    return [
        limitation(
            "spills-unknown", f"{count:,} {text.format('kernel' if count == 1 else 'kernels')}"
        )
        for text, count in causes.items()
        if count
    ]


def _sorted(rows: list[KernelRow], field: str, *, reverse: bool) -> list[KernelRow]:
    """Numbers largest first, text in order, unknown values last."""

    def key(row: KernelRow) -> Any:
        value = getattr(row, field)
        if field == "target":
            return natural_order(value)
        if field == "object_id":
            return [int(part) for part in value[1:].split(".")]
        return value if isinstance(value, str | list) else -value

    known = [row for row in rows if getattr(row, field) is not None]
    unknown = [row for row in rows if getattr(row, field) is None]
    return sorted(known, key=key, reverse=reverse) + unknown
