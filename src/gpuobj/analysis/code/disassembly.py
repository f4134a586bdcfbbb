"""The instructions of functions, and the initial bytes of variables, as text."""

from collections.abc import Sequence
from contextlib import closing

from msgspec.structs import astuple

from gpuobj.analysis.code.annotation import annotated, quoted
from gpuobj.analysis.code.answer import Disassembly
from gpuobj.analysis.code.disassemblers import Instructions, disassemble_amdgpu, disassemble_cubin
from gpuobj.analysis.listing.answer import KernelDetail
from gpuobj.analysis.listing.finding import Holder, Search, read_again
from gpuobj.analysis.rows.symbols import SymbolRow
from gpuobj.binary.elf import ElfFile
from gpuobj.binary.region import Region, text_of
from gpuobj.formats.dwarf.facts import debug_facts
from gpuobj.formats.dwarf.sections import unloaded_sections
from gpuobj.formats.symbols import NO_LINES
from gpuobj.gpus.targets import natural_order, selector_for
from gpuobj.model.errors import CapacityError, UnsupportedError, naming
from gpuobj.model.kernel import Location
from gpuobj.model.kinds import KINDS
from gpuobj.model.limits import Limits
from gpuobj.model.options import option
from gpuobj.model.paths import NestedPath

_TOOLS = {"nvdisasm": disassemble_cubin, "llvm-objdump": disassemble_amdgpu}
_BYTES_PER_LINE = 16


def disassemble_one(search: Search[bytes], name: str, *, lines: bool, symbols: bool) -> Disassembly:
    holders: list[Holder] = []

    def narrow(found: list[Holder]) -> list[Holder]:
        holders.extend(found)
        named = [each for each in found if name.startswith(f"{each.object.id}:k")]
        return [max(named or found, key=lambda each: _preference(*_code_of_holder(each)))]

    found, payloads = search.find(name, narrow, symbols=symbols)
    answer = Disassembly(*astuple(found))
    chosen: KernelDetail | SymbolRow
    if answer.rows:
        copies = list(map(_code_of_holder, holders))
        chosen, answer.rows = answer.rows[0], answer.rows[:1]
        kind, data = chosen.kind, payloads[0]
    elif answer.symbols:
        copies = list(map(_code_of_symbol, answer.symbols))
        chosen = max(answer.symbols, key=lambda each: _preference(*_code_of_symbol(each)))
        answer.symbols, kind, place = [chosen], chosen.object_kind, (chosen.path, chosen.object_id)
        with closing(read_again(search.sources, [place], search.request, search.options)) as again:
            data = next(again)[1].probed
    else:
        return answer
    limits = search.options.get("limits") or Limits()
    with naming(str(NestedPath.parse(chosen.path))):
        if data is None:
            raise CapacityError(
                f"the object {chosen.object_id} is over a limit; see {option('limits')}"
            )
        [answer.text], answer.tool = named_instructions_of(
            kind, [chosen], data, limits, lines=lines
        )
    if lines and answer.tool and lacks_lines(data, limits):
        answer.limitations.append(NO_LINES)
    others = {selector_for(kind, target) for kind, target, _ in copies}
    others.discard(selector_for(kind, chosen.target))
    answer.other_targets, answer.copies = sorted(sorted(others), key=natural_order), len(copies)
    return answer


def _code_of_holder(holder: Holder) -> tuple[str, str | None, bool]:
    return holder.object.kind, holder.object.target, holder.object.relocatable


def _code_of_symbol(row: SymbolRow) -> tuple[str, str | None, bool]:
    return row.object_kind, row.target, row.relocatable


def _preference(kind: str, target: str | None, relocatable: bool) -> tuple[object, ...]:
    group, number, suffix = natural_order(target)
    is_specific = group < 2
    rank = KINDS[kind].is_machine_code, -list(KINDS).index(kind)
    return rank, not relocatable, is_specific, number, suffix


def named_instructions_of(
    kind: str, rows: Sequence[KernelDetail | SymbolRow], data: bytes, limits: Limits, *, lines: bool
) -> Instructions:
    """With comments that say what the numbers stand for."""
    texts, tool = instructions_of(kind, rows, data, limits, lines=lines)
    if KINDS[kind].is_machine_code:
        texts = annotated(kind, [each.name for each in rows], texts, data, limits)
    return Instructions(texts, tool)


def instructions_of(
    kind: str, rows: Sequence[KernelDetail | SymbolRow], data: bytes, limits: Limits, *, lines: bool
) -> Instructions:
    """For some functions, or one variable, of the code object whose bytes are `data`."""
    first, disassembler = rows[0], KINDS[kind].disassembler
    if disassembler == "text":
        return Instructions([text_of(_bytes_at(data, each.location)) + "\n" for each in rows], None)
    if isinstance(first, SymbolRow) and first.kind not in ("kernel", "function"):
        return Instructions([_initial_value(first, data)], None)
    if disassembler is None:
        raise UnsupportedError(
            f"gpuobj does not disassemble {kind} code; `gpuobj extract` writes it out for"
            " `ocloc disasm` or spirv-dis"
        )
    elf, names = ElfFile(Region.of(data), limits), [each.name for each in rows]
    texts, tool = _TOOLS[disassembler](elf, names, first.target, lines=lines)
    return Instructions([text.strip("\n") + "\n" for text in texts], tool)


def lacks_lines(machine_code: bytes, limits: Limits) -> bool:
    elf = ElfFile(Region.of(machine_code), limits)
    return debug_facts(elf, unloaded_sections(elf))[0] == "none"


def _bytes_at(data: bytes, location: Location | None) -> bytes:
    return data[location.offset : location.offset + location.size] if location else b""


def _initial_value(variable: SymbolRow, data: bytes) -> str:
    """Pointers in it are filled in when the code is loaded."""
    if variable.location is None:
        size = "an unknown number of" if variable.size is None else f"{variable.size:,}"
        return f"{variable.name}:\n  {size} bytes that start as zeros\n"
    value = _bytes_at(data, variable.location)
    rows = (
        f"  {offset:08x}  {value[offset : offset + _BYTES_PER_LINE].hex(' ')}\n"
        for offset in range(0, len(value), _BYTES_PER_LINE)
    )
    text = f"  {quoted(variable.text)}\n" if variable.text else ""
    return f"{variable.name}:\n{text}{''.join(rows)}"
