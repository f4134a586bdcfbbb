"""What the instructions of a cubin's kernels say: their features and mix, and which are stubs."""

from functools import cached_property

from gpuobj.binary.elf import ElfFile
from gpuobj.formats.instructions import RUNTIME_CALLS, as_mix, in_order, mark_unknown, reached
from gpuobj.formats.needs import Needs
from gpuobj.formats.nvidia.cubin import nvinfo
from gpuobj.formats.nvidia.cubin.opcodes import FIRST_SM, INSTRUCTION_BYTES, table_for
from gpuobj.formats.nvidia.cubin.tables import CubinTables, KernelSymbol
from gpuobj.model.kernel import Kernel
from gpuobj.model.limits import RecordBudget

_CALL_FEATURES = frozenset(RUNTIME_CALLS.values())


class CubinCode:
    """A kernel's section holds the functions that it calls, unless they were linked to it."""

    def __init__(
        self, elf: ElfFile, tables: CubinTables, sm: int | None, needs: Needs, budget: RecordBudget
    ) -> None:
        self._elf, self._tables, self._needs, self._budget = elf, tables, needs, budget
        self._sm = sm
        self._opcodes = table_for(sm) if sm else None
        self._code = elf.region.read_all()
        self._unaliased = 4 * len(self._code)
        self._features: dict[int, set[str]] = {}

    def is_wanted(self, symbol: KernelSymbol) -> bool:
        """False for a kernel that surely has none of `Needs.any_feature`."""
        wanted, index = self._needs.any_feature, symbol.text_index
        if not (wanted and self._opcodes and (span := self._span(index))):
            return True
        if index in self._tables.callees:
            return True
        if not wanted.isdisjoint(_CALL_FEATURES) and index in self._runtime_calls:
            return True
        self._charge(span)
        return bool(self._opcodes.features(self._code, *span, wanted))

    def describe(self, kernel: Kernel, text_index: int) -> None:
        needs, opcodes, span = self._needs, self._opcodes, self._span(text_index)
        if opcodes is None or span is None:
            mark_unknown([kernel], self._why_unknown())
            return
        if needs.stubs:
            kernel.stub = opcodes.is_stub(self._code, *span)
        if needs.features or needs.mix:
            kernel.instructions = (span[1] - span[0]) // INSTRUCTION_BYTES
        if needs.mix:
            self._charge(span)
            kernel.instruction_mix = as_mix(opcodes.mix(self._code, *span))
        if needs.features:
            features = self._own_features(text_index)
            if text_index in self._tables.callees:
                functions = reached(text_index, self._tables.callees_of, self._budget)
                features = features.union(*map(self._own_features, functions))
            kernel.uses = in_order(features)

    def _why_unknown(self) -> str:
        if self._opcodes:
            return "the kernel's code lies outside the cubin"
        if self._sm and self._sm < FIRST_SM:
            return f"instructions are read from sm_{FIRST_SM} on"
        return f"the instructions of {f'sm_{self._sm}' if self._sm else 'the target'} are not known"

    def _span(self, text_index: int) -> tuple[int, int] | None:
        columns = self._elf.columns
        if text_index >= len(columns.offset):
            return None
        start = columns.offset[text_index]
        end = start + columns.size[text_index]
        return (start, end) if end <= len(self._code) else None

    def _charge(self, span: tuple[int, int]) -> None:
        """Sections that overlap would multiply the work, so far more than the file is charged."""
        self._unaliased -= span[1] - span[0]
        if self._unaliased < 0:
            self._budget.spend((span[1] - span[0]) // 256)

    def _own_features(self, text_index: int) -> set[str]:
        found = self._features.get(text_index)
        if found is None:
            found = self._features[text_index] = set(self._runtime_calls.get(text_index, ()))
            if self._opcodes and (span := self._span(text_index)):
                self._charge(span)
                found |= self._opcodes.features(self._code, *span)
        return found

    @cached_property
    def _runtime_calls(self) -> dict[int, list[str]]:
        """By section, the features that its calls stand for."""
        tables, calls = self._tables, dict[int, list[str]]()
        if tables.has_call_graph:
            pairs = [(tables.section_of(caller), callee) for caller, callee in tables.calls]
        else:
            pairs = [
                (text_index, symbol)
                for text_index, indices in tables.function_info.items()
                for symbol in nvinfo.external_symbols(
                    self._elf.read(self._elf.section(indices[0])), self._budget
                )
            ]
        names = {symbol: tables.symbol_name(symbol) for symbol in {symbol for _, symbol in pairs}}
        for text_index, symbol in pairs:
            if feature := RUNTIME_CALLS.get(names[symbol]):
                calls.setdefault(text_index, []).append(feature)
        return calls
