"""Listing kernels: narrowed, rated on GPUs, sorted and limited."""

from collections import Counter
from collections.abc import Collection, Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Final, TypeVar

from msgspec.structs import asdict, replace

from gpuobj.analysis.listing.kernel_fields import (
    checked_features,
    checked_fields,
    needs_of,
    sorted_by,
)
from gpuobj.analysis.rows.kernels import (
    CODE_FIELDS,
    GPU_FIELDS,
    KERNEL_FIELDS,
    KernelBatch,
    KernelRow,
    OccupancyRow,
    for_rows_only,
    kernel_batches,
    row_batches,
)
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Request
from gpuobj.engine.sources import Inputs, Source
from gpuobj.formats.instructions import declared_features, perhaps_inlined
from gpuobj.gpus.targets import features_lacking_on
from gpuobj.inventory.answers import Listing, listing_of, selection_of
from gpuobj.model.amounts import Quantity, amount_of
from gpuobj.model.errors import RequestError
from gpuobj.model.kernel import Kernel
from gpuobj.model.kinds import KINDS
from gpuobj.model.limitations import Limitation, Limitations, codes_of, limitation
from gpuobj.model.name_patterns import name_pattern
from gpuobj.model.options import Words, option
from gpuobj.model.paths import NestedPath
from gpuobj.model.wording import counted

if TYPE_CHECKING:
    from gpuobj.analysis.listing.rating import OnGpus
    from gpuobj.gpus.catalogue import Gpu
    from gpuobj.gpus.occupancy import NextStep

_UNREAD: Final = "instructions-unknown"
_Listed = TypeVar("_Listed", Kernel, KernelRow)


def on_gpus(gpus: Words, block_size: int | None, dynamic_shared: Quantity) -> "OnGpus | None":
    """None without a GPU, and then none of the modules for GPUs is imported."""
    dynamic_shared = amount_of(dynamic_shared, option("dynamic_shared"))
    if gpus:
        from gpuobj.analysis.listing.rating import OnGpus

        return OnGpus(gpus, block_size, dynamic_shared)
    if block_size is not None or dynamic_shared:
        raise RequestError(
            f"a block size or dynamic shared memory needs a GPU, as in {option('gpus', 'h100')}"
        )
    return None


class KernelQuery:
    """The rows of `list_kernels` as a stream; `listing` then says how the reading went."""

    def __init__(
        self,
        *,
        targets: Words,
        kinds: Words,
        name: str | None,
        spills: bool,
        uses: Words,
        gpus: Words,
        block_size: int | None,
        dynamic_shared: Quantity,
        fields: Words,
        sort: str | None,
        reverse: bool,
        limit: int | None,
        include_relocatable: bool,
    ) -> None:
        self._gpus = on_gpus(gpus, block_size, dynamic_shared)
        known = (*KERNEL_FIELDS, *GPU_FIELDS) if self._gpus else KERNEL_FIELDS
        self._features = checked_features(uses)
        self._sort = checked_fields(sort or (), known)
        implied = [*self._sort, "uses"] if self._features else self._sort
        usual = [each for each in known if each not in CODE_FIELDS or each in implied]
        self.fields = checked_fields(fields, known) or usual
        self._reads_code = not {*self.fields, *implied}.isdisjoint(CODE_FIELDS)
        self._needs_kernels = self._reads_code or self._gpus is not None
        """Rows do not tell all that it takes to rate a kernel, or why its code is unknown."""
        self._selection = selection_of(targets, kinds)
        self._pattern = name_pattern(name)
        self._only_spilling = spills
        if reverse and not self._sort:
            raise RequestError(
                f"reversing needs a field to sort by, as in {option('sort', 'registers')}"
            )
        self._reverse = reverse
        if limit is not None and limit < 0:
            raise RequestError("the limit must be 0 or more")
        self._limit = limit
        self._include_relocatable = include_relocatable
        self._awaiting_step: dict[tuple[str | None, ...], tuple[Kernel, Gpu, NestedPath]] = {}
        self.steps: dict[str | None, NextStep | None] = {}
        """What each row's `next_step` says, as data."""
        self.matched = 0
        """How many rows there were before the limit."""
        self.failed_launches = 0
        """How many of those cannot have the launch that the caller gave."""
        self.matched_paths: set[str | None] = set()
        """The files that those rows are from."""
        self.name_unmatched = name is not None
        """Whether no selected kernel has the name, whatever `uses` and `spills` then keep."""
        self._undecided = 0
        """The kernels that `uses` or `spills` left out for want of an answer."""
        self._unknown_spills = Counter[bool]()
        """By whether they are compiled, the kernels that `spills` left out, yet may spill."""
        self._unread = Counter[Limitation]()
        """By reason, the kernels whose instructions were asked for and could not be read."""

    def _request(self) -> Request[object]:
        """For the fields that are asked for, and for those that pick and order the rows."""
        picked_by = {
            "spills": self._only_spilling,
            "demangled_name": self._pattern,
            "uses": self._features,
            "launch": self._gpus and self._gpus.has_given_launch,
        }
        needs = needs_of({*self.fields, *self._sort, *filter(picked_by.get, picked_by)})
        if self._gpus:
            return self._gpus.narrowed(Request("kernels", self._selection, needs))
        if not self._pattern:
            # With a name, the kernels without the features still tell that it matches.
            needs = replace(needs, any_feature=self._features)
        return Request("kernels", self._selection, needs)

    def run(
        self, inputs: Inputs, options: ReadOptions
    ) -> Generator[Sequence[KernelRow], None, None]:
        request: Request[Any] = self._request()
        if not self._needs_kernels:
            request = for_rows_only(request)
        with Reading(request, options) as reading:
            sources = reading.find(inputs)
            if self._gpus:
                self._gpus.find_launches_in(sources, options)
            yield from self._limited(reading, sources)

    def _limited(
        self, reading: Reading[Any], sources: list[Source]
    ) -> Iterator[Sequence[KernelRow]]:
        self._tracker = reading.tracker
        batches = self._matching(reading, sources)
        if self._sort:
            rows = [row for batch in batches for row in batch]
            if "next_step" in self._sort:
                self._add_next_steps(rows)
            for field in reversed(self._sort):
                rows = sorted_by(rows, field, reverse=self._reverse)
            batches = iter([rows])
        for batch in batches:
            room = len(batch) if self._limit is None else max(0, self._limit - self.matched)
            self.matched += len(batch)
            self.matched_paths.update(row.path for row in (batch if self._sort else batch[:1]))
            self._add_next_steps(batch[:room])
            if room and batch:
                yield batch[:room]

    def _matching(self, reading: Reading[Any], sources: list[Source]) -> Iterator[list[KernelRow]]:
        relocatable = self._include_relocatable
        if not self._needs_kernels:
            for rows in row_batches(reading, sources, include_relocatable=relocatable):
                yield self._spilling(self._named(rows), rows[0].kind)
        elif self._gpus is None:
            for batch in kernel_batches(reading, sources, include_relocatable=relocatable):
                yield self._narrowed(batch).rows()
        else:
            for path, row, kernels, gpus, _ in self._gpus.loaded(reading.nodes(sources)):
                batch = self._narrowed(KernelBatch(path, row, kernels))
                yield list(self._rated(batch, gpus, self._gpus))

    def _narrowed(self, batch: KernelBatch) -> KernelBatch:
        kernels = self._named(batch.kernels)
        if self._reads_code:
            notes = (text for each in kernels for text in each.limitations)
            self._unread.update(text for text in notes if text.code == _UNREAD)
        if self._features:
            kernels = self._using(kernels, KINDS[batch.object.kind].declared_features)
        return batch._replace(kernels=self._spilling(kernels, batch.object.kind))

    def _named(self, kernels: list[_Listed]) -> list[_Listed]:
        if not (pattern := self._pattern):
            return kernels
        named = [each for each in kernels if pattern.matches(each.name, each.demangled_name)]
        if named:
            self.name_unmatched = False
        return named

    def _using(self, kernels: list[Kernel], declared: Sequence[str]) -> list[Kernel]:
        kept = []
        is_beyond = bool(declared and self._features.difference(declared))
        for kernel in kernels:
            if not self._features.isdisjoint(_known_uses(kernel)):
                kept.append(kernel)
            elif (
                is_beyond or _may_use(kernel, self._features)
            ) and not self._is_ruled_out_by_spills(kernel):
                self._undecided += 1
        return kept

    def _is_ruled_out_by_spills(self, kernel: Kernel) -> bool:
        return self._only_spilling and kernel.spills == 0

    def _spilling(self, kernels: list[_Listed], kind: str) -> list[_Listed]:
        if not self._only_spilling:
            return kernels
        unknown = sum(each.spills is None for each in kernels)
        self._unknown_spills[KINDS[kind].is_machine_code] += unknown
        return [each for each in kernels if each.spills]

    def _rated(self, batch: KernelBatch, gpus: "list[Gpu]", on: "OnGpus") -> Iterator[KernelRow]:
        wants_step = "next_step" in (*self.fields, *self._sort)
        for kernel, plain in zip(batch.kernels, batch.rows(), strict=True):
            for gpu in gpus:
                rating = on.rating(kernel, gpu, relocatable=plain.relocatable, path=batch.path)
                row = OccupancyRow(**asdict(plain), **rating._asdict(), next_step=None)
                self.failed_launches += on.has_given_launch and row.launch == "fails"
                if wants_step and row.occupancy not in (None, 1):
                    self._awaiting_step[_key(row)] = kernel, gpu, batch.path
                yield row

    def _add_next_steps(self, rows: Sequence[KernelRow]) -> None:
        """Each costs a search, so it waits until the row is known to be within the limit."""
        if self._gpus is None:
            return
        for row in rows:
            if isinstance(row, OccupancyRow) and (case := self._awaiting_step.get(_key(row))):
                step = self._gpus.step(*case)
                row.next_step = str(step) if step else None
                self.steps[row.next_step] = step
        self._awaiting_step.clear()

    def listing(self, rows: list[KernelRow]) -> Listing[KernelRow]:
        answer = listing_of(rows, self._tracker, self._selection)
        if self._gpus:
            self._gpus.explain(answer)
            answer.limitations += self._gpus.launch_limitations()
        answer.limitations += _spill_limitations(self._unknown_spills)
        for why, count in self._unread.items():
            message = f"{counted(count, 'kernel')} not fully examined: {why.text}"
            answer.limitations.append(limitation(_UNREAD, message))
        # Code that is not compiled has no registers yet, so it does not spill.
        if undecided := self._undecided + self._unknown_spills[True]:
            message = (
                f"the list is incomplete: {counted(undecided, 'kernel')} left out may match too"
            )
            answer.limitations.append(limitation("filter-undecided", message))
        return answer


def _may_use(kernel: Kernel, features: frozenset[str]) -> bool:
    """Whether one of the features could be inlined, or lie in instructions that were not read."""
    if features & perhaps_inlined(_known_uses(kernel)):
        return True
    if _UNREAD not in codes_of(kernel.limitations):
        return False
    # Only a hidden argument tells of a hostcall.
    features -= {"hostcall"}
    return bool(features - features_lacking_on(kernel.target))


def _known_uses(kernel: Kernel) -> Collection[str]:
    return declared_features(kernel) if kernel.uses is None else kernel.uses


def _key(row: OccupancyRow) -> tuple[str | None, ...]:
    return row.path, row.object_id, row.name, row.gpu


def _spill_limitations(unknown: Counter[bool]) -> Limitations:
    causes = {
        "compiled kernel": (unknown[True], "the file records no spill count"),
        "PTX or SPIR-V kernel": (unknown[False], "spills are settled when the code is compiled"),
    }
    return [
        limitation("spills-unknown", f"{counted(count, what)} left out: {why}")
        for what, (count, why) in causes.items()
        if count
    ]
