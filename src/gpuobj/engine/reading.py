"""The engine's one entry: a stream of nodes for any inputs."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Self

from gpuobj.engine.coverage import CoverageTracker
from gpuobj.engine.index_marker import index_among
from gpuobj.engine.nodes import FileInfo, Node, Probed
from gpuobj.engine.parallel.schedule import POOL_COST, Scheduler, usable_cores
from gpuobj.engine.request import Plan, Progress, ReadOptions, Request
from gpuobj.engine.sources import Inputs, Source, SourceFinder, as_list
from gpuobj.model.errors import CancelledError, RequestError
from gpuobj.model.kernel import Kernel
from gpuobj.model.limitations import Limitation, limitation
from gpuobj.model.limits import Limits
from gpuobj.packages.attribution import Attribution
from gpuobj.system.files import Roots, shown_path

if TYPE_CHECKING:
    from gpuobj.system.demangle import Demangler

# This process takes in every record, which is the bottleneck well before that many.
_MOST_WORKERS = 16


class Reading(Generic[Probed]):
    """A context manager, which on exit stops the workers and removes temporary files.

    with Reading(request, options) as reading:
        for node in reading.nodes(reading.find(paths)):
            ...  # node.holder is the file that the node belongs to
    """

    def __init__(
        self, request: Request[Probed], options: ReadOptions, *, all_packages: bool = False
    ) -> None:
        """Binaries, lists of cuts and faulty files get a `package`; with `all_packages`, all do."""
        if unknown := options.keys() - ReadOptions.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        jobs = options.get("jobs")
        if jobs is not None and jobs < 1:
            raise RequestError("jobs must be 1 or more")
        self.workers = jobs or min(usable_cores(), _MOST_WORKERS)
        self.plan = Plan(request, options.get("limits") or Limits(), options.get("scan", True))
        self.tracker = CoverageTracker(request.analysis, scan=self.plan.scan)
        self._options = options
        self._resources = ExitStack()
        self._packages = Attribution(Roots(options.get("roots")))
        self._all_packages = all_packages
        self._ready: Scheduler | None = None
        self._done = self._total = 0.0

    @cached_property
    def _demangler(self) -> "Demangler":
        from gpuobj.system.demangle import Demangler

        return Demangler()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._resources.__exit__(*failure)

    def tick(self) -> None:
        cancel = self._options.get("cancel")
        if cancel is not None and cancel.is_set():
            raise CancelledError("cancelled")

    def find(self, inputs: Inputs, *, folders: bool = True, eager: bool = True) -> list[Source]:
        """`eager` starts the workers meanwhile, for a caller that will read all that is found."""
        inputs, roots = as_list(inputs), self._options.get("roots")
        if index := index_among(inputs):
            raise RequestError(
                f"{shown_path(index)} is an index, which only query, targets, check and doctor"
                " answer from; name the files themselves"
            )
        finder = SourceFinder(
            self._resources, self.plan.limits, roots, self.tick, self.report_download
        )
        sources, size = [], 0
        for source in finder.find(inputs, folders=folders):
            sources.append(source)
            size += source.size
            if eager and size >= POOL_COST and len(sources) > 1 and self._ready is None:
                self._ready = self._new_scheduler()
                self._ready.start_workers()
        return sources

    def report_download(self, done: int, total: int) -> None:
        self.tick()
        if report := self._options.get("progress"):
            report(Progress(done, total))

    def _new_scheduler(self) -> Scheduler:
        scheduler = Scheduler(self.plan, self.workers, self.tick, self._advance)
        return self._resources.enter_context(closing(scheduler))

    def nodes(self, sources: list[Source]) -> Iterator[Node[Probed]]:
        """Every node in a fixed order, each entered in the tracker before it is yielded."""
        self._total += sum(source.size for source in sources)
        scheduler, self._ready = self._ready or self._new_scheduler(), None
        remaining, source = iter(sources), None
        for node in self._resources.enter_context(closing(scheduler.run(sources))):
            if node.file and node.file.depth == 0:
                self._packages.end_input()
                source = next(remaining)
            self.tracker.observe(node)
            if source and node.file:
                self.attribute(node.file, source)
            if node.kernels and self.plan.request.needs.demangling:
                self.demangle(node.kernels, node.holder)
            yield node
        self._packages.end_input()
        self.tracker.finish()

    def attribute(self, info: FileInfo, source: Source) -> None:
        if info.package_list:
            self._packages.note_list(info.path, info.package_list)
        is_of_note = info.format or info.error or info.limitations or info.cut_list is not None
        if is_of_note or self._all_packages:
            self._packages.attribute(info, source.path, source.size)

    @property
    def names_gap(self) -> Limitation | None:
        """The limitation of an answer that depends on demangled names, if some were never tried."""
        return self._demangler.first_gap

    def demangled(self, names: Iterable[str], file: FileInfo | None) -> list[str | None]:
        found = self._demangler.demangle(names)
        # A search by name would otherwise take the file's kernels for absent.
        if file and (gap := self._demangler.gap) and gap not in file.limitations:
            file.limitations = [*file.limitations, gap]
        return found

    def demangle(self, kernels: list[Kernel], file: FileInfo | None = None) -> None:
        """Fill in `demangled_name`, for callers that want it for only some kernels."""
        from gpuobj.system.demangle import is_mangled

        names = self.demangled((kernel.name for kernel in kernels), file)
        for kernel, name in zip(kernels, names, strict=True):
            kernel.demangled_name = name
            if name is None and is_mangled(kernel.name):
                note = limitation("name-not-demangled", self._demangler.why_not)
                kernel.limitations = list(dict.fromkeys([*kernel.limitations, note]))

    def _advance(self, weight: float) -> None:
        self._done += weight
        if weight and (report := self._options.get("progress")):
            report(Progress(round(min(self._done, self._total)), round(self._total)))
