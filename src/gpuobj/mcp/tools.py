"""The tools: each is one library call, and a reply cut from its answer."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from gpuobj.analysis.check.answer import CheckAnswer
from gpuobj.analysis.check.api import check
from gpuobj.analysis.code.api import disassemble
from gpuobj.analysis.diff.answer import Diff
from gpuobj.analysis.diff.api import diff
from gpuobj.analysis.diff.instructions import diff_code
from gpuobj.analysis.doctor.answer import DoctorAnswer
from gpuobj.analysis.doctor.api import doctor
from gpuobj.analysis.gate.answer import GateAnswer
from gpuobj.analysis.gate.api import gate
from gpuobj.analysis.listing.answer import KernelAnswer, OccupancyDetail
from gpuobj.analysis.listing.api import find_kernel, list_kernels, list_symbols
from gpuobj.analysis.report.answer import Summary
from gpuobj.analysis.report.api import inspect
from gpuobj.analysis.report.storage import bounded, require_fit
from gpuobj.analysis.report.views import checked_view
from gpuobj.analysis.rows.symbols import SymbolRow
from gpuobj.analysis.size.answer import SizeAnswer
from gpuobj.analysis.size.api import size
from gpuobj.engine.request import ReadOptions
from gpuobj.inventory.answers import Listing
from gpuobj.mcp import arguments as takes
from gpuobj.mcp import schemas
from gpuobj.mcp.answers import (
    ChangedLines,
    InstructionLines,
    KernelMatches,
    changed_lines,
    instruction_lines,
    search_kernels,
)
from gpuobj.mcp.paging import PageReply, page_reply, summary_reply
from gpuobj.mcp.session import Call, Session
from gpuobj.mcp.trimming import SMALL_BYTES, shortened, small
from gpuobj.model.errors import ErrorCode, GpuobjError, RequestError
from gpuobj.model.report import PartialReport, Report

Reply = dict[str, Any]
Handler = Callable[[Session, Any, Call], Reply]

_LONGEST_MESSAGE = 2000
_PAGING = " `cut` names what was shortened; repeat the call with `page` for the rest."


class ToolError(Struct):
    """`partial` is the start of what had been read."""

    code: ErrorCode
    message: str
    partial: PartialReport | None


class ErrorReply(Struct):
    """The content of a tool error."""

    error: ToolError


class KernelReply(KernelAnswer):
    """`rows` is empty unless `outcome` is found. The occupancy fields come only with `gpus`."""

    rows: list[OccupancyDetail]  # type: ignore[assignment]


class Tool(NamedTuple):
    title: str
    description: str
    arguments: type[takes.Arguments]
    replies: tuple[type[Struct], ...]
    handler: Handler

    def run(self, session: Session, given: Mapping[str, Any], call: Call) -> Reply:
        return self.handler(session, takes.parsed(given, self.arguments), call)

    def input_schema(self) -> schemas.Schema:
        return schemas.input_schema(self.arguments)

    def output_schema(self) -> schemas.Schema:
        """Errors are in it too, since some clients check them against it."""
        return schemas.output_schema([*self.replies, ErrorReply])


def error_reply(error: GpuobjError) -> Reply:
    seen = bounded(error.partial, SMALL_BYTES) if error.partial else None
    if seen:
        seen = replace(seen, limitations=list(dict.fromkeys(seen.limitations)))
    message = shortened(error.message, _LONGEST_MESSAGE)
    reply: Reply = msgspec.to_builtins(ErrorReply(ToolError(error.code, message, seen)))
    return reply


def _inspect(session: Session, given: Any, call: Call) -> Reply:
    if given.view and given.detail == "complete":
        raise RequestError("`view` goes with the summary; drop it, or `detail` complete")
    view = checked_view(given.view) if given.view else None

    def read(options: ReadOptions) -> Report:
        return inspect(
            given.path,
            analysis=given.analysis,
            targets=given.targets,
            object_ids=given.object_ids,
            expected_sha256=given.expected_sha256,
            **options,
        )

    def suits(report: Report) -> bool:
        """Otherwise `read` says what is wrong with the digest."""
        if given.expected_sha256 is None:
            return not given.object_ids
        return bool(given.expected_sha256.lower() == report.artifact.sha256)

    question = replace(given, expected_sha256=None, detail="summary", view=None)
    report = session.answer(question, call, read, suits)
    if given.detail == "summary":
        return summary_reply(report, view, session.reply_limits)
    require_fit(report, session.reply_limits)
    reply: Reply = msgspec.to_builtins(report)
    return reply


def _paged(
    function: Callable[..., Struct], favoured: tuple[str, ...], *, is_kept: bool = True
) -> Handler:
    """The arguments are the function's own. The `favoured` lists are the last to be cut.

    An answer that depends on files outside its inputs is not kept.
    """

    def handle(session: Session, given: takes.PagedArguments, call: Call) -> Reply:
        keywords = asdict(given)
        del keywords["page"]
        inputs = [keywords.pop(field) for field in dict(given.paths_by_field())]
        question = replace(given, page=None)
        answer = session.answer(
            question, call, lambda how: function(*inputs, **keywords, **how), lambda _: is_kept
        )
        if given.page:
            return page_reply(answer, given.page, session.reply_limits, favoured)
        return small(answer, favoured)

    return handle


TOOLS = {
    "inspect_gpu_code_objects": Tool(
        "Inspect GPU code objects",
        "List the GPU code inside one file (library, executable, object, wheel, fatbin,"
        " cubin, PTX or AMD code object) without running it: targets, code objects, kernels and"
        " PTX text, each with the bytes it came from. Start with `path` alone, for the targets and"
        " the file's sha256. Then decode with analysis=kernels and `targets` (or `object_ids` with"
        " `expected_sha256`), and page with `view`, changing only view.offset to page.next_offset;"
        " later pages do not decode again. view.fields, such as id, demangled_name and registers,"
        " keeps rows small. Without view.limit a page ends early if its rows are large; with it,"
        " rows are never cut. `cut` names anything shortened. Null is unknown, never zero: read"
        " `coverage` and `limitations` before concluding that something is absent.",
        takes.with_options(takes.InspectArguments, inspect),
        (Summary, Report),
        _inspect,
    ),
    "show_gpu_kernel": Tool(
        "Show one GPU kernel",
        "Everything about one kernel whose name or id you know, in each code object that holds it:"
        " signature, argument offsets, sizes and types, registers, shared memory, stack, spills,"
        " launch bounds, instruction mix, compiler options and, with `gpus`, occupancy. A device"
        " function or variable gives `symbols`, and an ambiguous or unknown name `candidates`,"
        " instead of `rows`. To list kernels, use search_gpu_kernels." + _PAGING,
        takes.with_options(takes.OnOneName, find_kernel),
        (KernelReply, PageReply),
        _paged(find_kernel, ("parameters",)),
    ),
    "search_gpu_kernels": Tool(
        "Search GPU kernels",
        "Which kernels match a name, use tensor cores, FP64 or another feature, spill, or take the"
        " most registers? Searches any number of files and gives one short row for each code"
        " object that holds a match; with `gpus`, also its occupancy." + _PAGING,
        takes.with_options(takes.OnPaths, list_kernels),
        (KernelMatches, PageReply),
        _paged(search_kernels, ("rows",)),
    ),
    "list_gpu_symbols": Tool(
        "List GPU symbols",
        "The kernels, device functions and global, constant and managed variables, with their"
        " sizes, whether the host exports them, and each kernel's host address." + _PAGING,
        takes.with_options(takes.OnPaths, list_symbols),
        (Listing[SymbolRow], PageReply),
        _paged(list_symbols, ("rows",)),
    ),
    "disassemble_gpu_code": Tool(
        "Disassemble GPU code",
        "The instructions of one kernel or device function (SASS, AMD code or PTX), or a variable's"
        " initial bytes. Of several copies it takes machine code for the newest target. Machine"
        " code needs nvdisasm or llvm-objdump on the server." + _PAGING,
        takes.with_options(takes.OnOneName, disassemble, lines="source_lines"),
        (InstructionLines, PageReply),
        _paged(instruction_lines, ("lines",)),
    ),
    "check_gpu_compatibility": Tool(
        "Check GPU compatibility",
        "Will these binaries run on a given GPU and driver, and if not, why? Use it for errors such"
        " as 'no kernel image is available', rather than reasoning from target names. One verdict"
        " per GPU: native, jit (compiled at load), partial (some kernels are missing), no or"
        " unknown; with the reason, the oldest driver, remedies, and the worst files first."
        + _PAGING,
        takes.with_options(takes.OnPaths, check),
        (CheckAnswer, PageReply),
        _paged(check, ("verdicts",)),
    ),
    "diagnose_gpu_environment": Tool(
        "Diagnose a GPU environment",
        "Which installed package will not load or will not work on this GPU, and what mends it?"
        " Start here for an environment or several wheels: it also finds missing libraries and"
        " symbols, overwritten files and CPU builds. Each package is ok, warn or fail, failures"
        " first, with a reason, a remedy and often a command." + _PAGING,
        takes.with_options(takes.OnPaths, doctor),
        (DoctorAnswer, PageReply),
        _paged(doctor, ("gpus", "packages"), is_kept=False),
    ),
    "explain_gpu_code_size": Tool(
        "Explain the size of GPU binaries",
        "Why are these binaries so large? Accounts for every byte by package, file, section,"
        " target, kind, category, kernel family, kernel or symbol, largest first: as stored,"
        " decoded, and packed in a wheel. `drop` tells what removing targets would save and which"
        " GPUs would be lost." + _PAGING,
        takes.with_options(takes.OnPaths, size),
        (SizeAnswer, PageReply),
        _paged(size, ("key", "gpus_lost", "gpus_jit")),
    ),
    "diff_gpu_code": Tool(
        "Compare two builds",
        "What changed in the GPU code between two builds? Targets and GPUs gained or lost;"
        " kernels added, removed, renamed or with another signature; changed instructions, data"
        " and compiler options; and changes in registers, spills, shared memory and occupancy,"
        " worst first. Anything unchanged is left out." + _PAGING,
        takes.with_options(takes.OnTwoBuilds, diff),
        (Diff, PageReply),
        _paged(diff, ("changes", "gained", "lost")),
    ),
    "gate_gpu_code": Tool(
        "Apply a project's policy",
        "Does this project's build meet its own policy for GPUs, targets, size, baseline and"
        " kernels' limits? Gives the violations that no exception accepts." + _PAGING,
        takes.OnPolicy,
        (GateAnswer, PageReply),
        _paged(lambda policy, **how: gate(config=policy, **how), ("violations",), is_kept=False),
    ),
    "diff_gpu_instructions": Tool(
        "Compare one kernel's instructions",
        "How did one kernel's instructions change between two builds? A unified diff for each"
        " target. Machine code needs nvdisasm or llvm-objdump on the server." + _PAGING,
        takes.with_options(takes.OnOneNameInTwoBuilds, diff_code),
        (ChangedLines, PageReply),
        _paged(changed_lines, ("lines",)),
    ),
}
