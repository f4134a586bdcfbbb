"""The instructions of every function whose name matches, with one run of the tool per object."""

from collections.abc import Generator

from msgspec.structs import asdict

from gpuobj.analysis.code.answer import DisassembledSymbol
from gpuobj.analysis.code.disassembly import lacks_lines, named_instructions_of
from gpuobj.analysis.code.extraction import payload_of
from gpuobj.analysis.listing.finding import Place, read_again
from gpuobj.analysis.listing.kernel_query import on_gpus
from gpuobj.analysis.rows.symbols import SymbolRow, SymbolSearch
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions, Request
from gpuobj.engine.sources import Inputs
from gpuobj.formats.symbols import NO_LINES
from gpuobj.inventory.answers import Listing, listing_of, selection_of
from gpuobj.model.errors import GpuobjError, MalformedError, NotFoundError, UnsupportedError
from gpuobj.model.limitations import Limitation, failure, limitation
from gpuobj.model.limits import Limits
from gpuobj.model.name_patterns import name_pattern
from gpuobj.model.options import Words


class ManyDisassemblies:
    """`run` yields the rows of one code object at a time; `listing` then says how it went."""

    def __init__(
        self,
        pattern: str,
        targets: Words,
        kinds: Words,
        gpus: Words,
        include_relocatable: bool,
        lines: bool,
    ) -> None:
        self._pattern = name_pattern(pattern)
        self._selection = selection_of(targets, kinds)
        self._gpus = on_gpus(gpus, None, 0)
        self._include_relocatable, self._lines = include_relocatable, lines
        self._limitations: dict[Limitation, None] = {}

    def run(
        self, inputs: Inputs, options: ReadOptions
    ) -> Generator[list[DisassembledSymbol], None, None]:
        limits = options.get("limits") or Limits()
        self._search = search = SymbolSearch(
            self._selection,
            limits,
            ("kernel", "function"),
            include_relocatable=self._include_relocatable,
            loader=self._gpus,
            with_users=False,
        )
        with Reading(search.request, options) as reading:
            self._tracker, sources = reading.tracker, reading.find(inputs)
            wanted: dict[Place, list[SymbolRow]] = {
                (rows[0].path, rows[0].object_id): matches
                for rows in search.batches(reading.nodes(sources))
                if (matches := self._matches(rows))
            }
            request = Request(selection=self._selection, payloads=True, probe=payload_of)
            error, has_text = None, False
            for place, node in read_again(sources, wanted, request, options):
                reading.tick()
                rows = [DisassembledSymbol(**asdict(each)) for each in wanted[place]]
                try:
                    self._fill_in(rows, node.probed or b"", limits)
                    has_text = True
                except (NotFoundError, UnsupportedError, MalformedError) as refusal:
                    error = refusal
                    search.remark(node.holder.path, _as_limitation(refusal))
                yield rows
            if error and not has_text:
                raise error

    def _matches(self, rows: list[SymbolRow]) -> list[SymbolRow]:
        """Without the functions that are printed as part of a kernel that matches too."""
        pattern = self._pattern
        matches = [r for r in rows if pattern and pattern.matches(r.name, r.demangled_name)]
        kernels = {r.location.section_name for r in matches if r.kind == "kernel" and r.location}
        return [
            row
            for row in matches
            if row.kind == "kernel"
            or not (
                row.name.startswith("$") and row.location and row.location.section_name in kernels
            )
        ]

    def _fill_in(self, rows: list[DisassembledSymbol], data: bytes, limits: Limits) -> None:
        texts, tool = named_instructions_of(
            rows[0].object_kind, rows, data, limits, lines=self._lines
        )
        for row, text in zip(rows, texts, strict=True):
            row.text, row.tool = text, tool
        if self._lines and tool and lacks_lines(data, limits):
            self._limitations[NO_LINES] = None

    def listing(self, rows: list[DisassembledSymbol]) -> Listing[DisassembledSymbol]:
        answer = listing_of(rows, self._tracker, self._selection)
        self._search.add_remarks(answer.files)
        if self._gpus:
            self._gpus.explain(answer)
        answer.limitations += self._limitations
        return answer


def _as_limitation(error: GpuobjError) -> Limitation:
    is_missing_tool = isinstance(error, NotFoundError)
    return limitation("unsupported", error.message) if is_missing_tool else failure(error)
