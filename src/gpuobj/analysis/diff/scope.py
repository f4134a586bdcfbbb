"""The filters, applied alike to both sides."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import cache, lru_cache

from gpuobj.analysis.diff.snapshot import FileFacts, Filter, ImageKey, KernelFacts, Snapshot, Value
from gpuobj.engine.request import Selection
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.compatibility import judge
from gpuobj.gpus.image import Image
from gpuobj.gpus.launching import GivenLaunch
from gpuobj.gpus.loading import loading
from gpuobj.inventory.units import Unit
from gpuobj.model.errors import CapacityError
from gpuobj.model.kinds import CODE_KINDS, KERNEL_KINDS
from gpuobj.model.name_patterns import NamePattern
from gpuobj.system.demangle import Demangler
from gpuobj.system.worker import NoWorkerError, Worker, WorkerLostError, WorkerTimeoutError

_MATCHING_SECONDS = 60


class Scope:
    """The caller's filter together with those that the baselines were saved with."""

    def __init__(
        self,
        filters: Iterable[Filter],
        gpus: Sequence[Gpu],
        *,
        include_relocatable: bool,
        launch_of: Callable[[str], GivenLaunch] = lambda _: GivenLaunch(),
    ) -> None:
        filters = list(filters)
        self.gpus, self.launch_of = gpus, launch_of
        self._selections = [Selection(f.targets, f.kinds) for f in filters if f.targets or f.kinds]
        self._patterns = [pattern for each in filters if (pattern := each.pattern)]
        self._include_relocatable = include_relocatable
        self._covers = cache(self._decide)

    @property
    def selects_code(self) -> bool:
        return bool(self._selections or self.gpus)

    def _decide(self, kind: str, target: str | None) -> bool:
        if not all(selection.covers(kind, target) for selection in self._selections):
            return False
        image = Image(kind, target)
        return not self.gpus or any(judge(gpu, image).verdict != "no" for gpu in self.gpus)

    def narrow(self, snapshot: Snapshot) -> dict[str, FileFacts]:
        """The files with only their selected code. Names are filtered later, in pairs."""
        has_copies = snapshot.has_relocatable and not self._include_relocatable
        if not self.selects_code and not has_copies:
            return snapshot.files
        files = {path: self._narrow_file(file) for path, file in snapshot.files.items()}
        return {path: file for path, file in files.items() if file.stored or file.gaps}

    def _narrow_file(self, file: FileFacts) -> FileFacts:
        linked = any(slot.kind in KERNEL_KINDS and not slot.relocatable for slot in file.stored)
        without_copies = linked and not self._include_relocatable

        @cache
        def keeps(slot: ImageKey) -> bool:
            return self._covers(slot.kind, slot.target) and not (
                without_copies and slot.relocatable
            )

        kernels = {name: _narrow_kernel(kernel, keeps) for name, kernel in file.kernels.items()}
        return FileFacts(
            file.size,
            {slot: n for slot, n in file.stored.items() if self._covers(slot.kind, slot.target)},
            [narrowed for unit in file.units if (narrowed := self._narrow_unit(unit)).images],
            {name: kernel for name, kernel in kernels.items() if kernel.builds},
            {gap for gap in file.gaps if gap.slot is None or keeps(gap.slot)},
            file.is_loose,
            {key: kept for key, code in file.symbols.items() if (kept := _narrow(code, keeps))},
            set(filter(keeps, file.undigested)),
            _narrow(file.build, keeps),
            file.is_bare,
        )

    def _narrow_unit(self, unit: Unit) -> Unit:
        """`gpus` has no say here: a unit with nothing for a GPU is what makes that GPU lost."""
        images = (
            image
            for image in unit.images
            if image.kind not in CODE_KINDS
            or all(each.covers(image.kind, image.target) for each in self._selections)
        )
        return Unit(tuple(images), unit.count, unit.is_pool)

    def matching(self, names: Iterable[str], demangler: Demangler) -> set[str]:
        listed = list(dict.fromkeys(names))
        if not (self._patterns and listed):
            return set(listed)
        pairs = list(zip(listed, demangler.demangle(listed), strict=True))
        demangler.require_all_tried()
        # A baseline brings its own pattern, and nothing stops one that backtracks but a kill.
        try:
            with closing(Worker()) as worker:
                return worker.call(_matching, self._patterns, pairs, deadline=_MATCHING_SECONDS)
        except NoWorkerError:
            return _matching(self._patterns, pairs)
        except WorkerTimeoutError as error:
            message = f"matching the name filter took over {_MATCHING_SECONDS} s; simplify it"
            raise CapacityError(message) from error
        except WorkerLostError as error:
            message = f"the process that matches the name filter died ({error})"
            raise CapacityError(message) from error

    def is_loaded(self, kernel: KernelFacts) -> bool:
        return not self.gpus or any(loaded_slots(gpu, kernel) for gpu in self.gpus)


def _matching(patterns: list[NamePattern], names: list[tuple[str, str | None]]) -> set[str]:
    return {
        name for name, demangled in names if all(each.matches(name, demangled) for each in patterns)
    }


def _narrow_kernel(kernel: KernelFacts, keeps: Callable[[ImageKey], bool]) -> KernelFacts:
    builds = {key: copies for key, copies in kernel.builds.items() if keeps(key[0])}
    absent = frozenset(filter(keeps, kernel.absent))
    return KernelFacts(builds, absent, _narrow(kernel.code, keeps), _narrow(kernel.uses, keeps))


def _narrow(
    pairs: set[tuple[ImageKey, Value]], keeps: Callable[[ImageKey], bool]
) -> set[tuple[ImageKey, Value]]:
    return {pair for pair in pairs if keeps(pair[0])}


def loaded_slots(gpu: Gpu, kernel: KernelFacts, *, surely: bool = False) -> tuple[ImageKey, ...]:
    """The kernel's code that `gpu` would load or, unless `surely`, might. The best comes first."""
    return _loaded_slots(gpu, kernel.slots, kernel.absent, surely)


@lru_cache(maxsize=8192)
def _loaded_slots(
    gpu: Gpu, present: frozenset[ImageKey], absent: frozenset[ImageKey], surely: bool
) -> tuple[ImageKey, ...]:
    slots = {slot.image: slot for slot in sorted(present | absent, key=repr)}
    found = loading(gpu, tuple(slots))
    if surely and not found.fit.serves:
        return ()
    return tuple(slots[image] for image in found.images if slots[image] in present)
