"""The public interface, which `gpuobj` loads on first use."""

from gpuobj.analysis.check.answer import CheckAnswer, Expectation, FileVerdict, GpuVerdict
from gpuobj.analysis.check.api import check
from gpuobj.analysis.code.answer import (
    DisassembledSymbol,
    Disassembly,
    ExtractedFile,
    ExtractedObject,
    Manifest,
)
from gpuobj.analysis.code.api import disassemble, disassemble_matching, extract, read_code_objects
from gpuobj.analysis.code.opened import (
    CodeKernel,
    CodeObject,
    CodeSection,
    CodeSymbol,
    GpuFile,
    open,
)
from gpuobj.analysis.diff.answer import CodeDiff, Diff, SavedBaseline
from gpuobj.analysis.diff.api import diff, save_baseline
from gpuobj.analysis.diff.instructions import diff_code
from gpuobj.analysis.doctor.answer import (
    DoctorAnswer,
    GpuDiagnosis,
    PackageDiagnosis,
    PackageFinding,
)
from gpuobj.analysis.doctor.api import doctor
from gpuobj.analysis.gate.answer import GateAnswer, GateViolation
from gpuobj.analysis.gate.api import gate
from gpuobj.analysis.index.answer import IndexSummary, QueryAnswer
from gpuobj.analysis.index.api import build_index, query_index
from gpuobj.analysis.listing.answer import KernelAnswer, KernelDetail, OccupancyDetail
from gpuobj.analysis.listing.api import (
    find_kernel,
    list_kernels,
    list_objects,
    list_symbols,
    list_targets,
)
from gpuobj.analysis.prune.answer import PruneAnswer, PrunedFile
from gpuobj.analysis.prune.api import prune
from gpuobj.analysis.report.answer import Page, Summary, View
from gpuobj.analysis.report.api import inspect
from gpuobj.analysis.report.storage import load_report, report_schema, save_report
from gpuobj.analysis.report.views import summarize
from gpuobj.analysis.rows.kernels import KernelRow, OccupancyRow
from gpuobj.analysis.rows.objects import ObjectRow
from gpuobj.analysis.rows.symbols import SymbolRow
from gpuobj.analysis.rows.targets import TargetRow
from gpuobj.analysis.size.answer import SizeAnswer, SizeBudget, SizeRow
from gpuobj.analysis.size.api import size
from gpuobj.analysis.suggest.answer import Suggestion, TriedRelease
from gpuobj.analysis.suggest.api import suggest
from gpuobj.engine.request import Progress, ReadOptions
from gpuobj.inventory.answers import FileCounts, FileStatus, Listing
from gpuobj.model.errors import (
    AccessDeniedError,
    CancelledError,
    CapacityError,
    ChangedError,
    GpuobjError,
    MalformedError,
    NotFoundError,
    RequestError,
    UnsupportedError,
)
from gpuobj.model.explanations import explain
from gpuobj.model.kernel import Kernel, Location, Parameter
from gpuobj.model.limits import Limits
from gpuobj.model.report import Coverage, GpuObject, PartialReport, PtxArtifact, Report
from gpuobj.model.validation import validate

__all__ = [
    "AccessDeniedError",
    "CancelledError",
    "CapacityError",
    "ChangedError",
    "CheckAnswer",
    "CodeDiff",
    "CodeKernel",
    "CodeObject",
    "CodeSection",
    "CodeSymbol",
    "Coverage",
    "Diff",
    "DisassembledSymbol",
    "Disassembly",
    "DoctorAnswer",
    "Expectation",
    "ExtractedFile",
    "ExtractedObject",
    "FileCounts",
    "FileStatus",
    "FileVerdict",
    "GateAnswer",
    "GateViolation",
    "GpuDiagnosis",
    "GpuFile",
    "GpuObject",
    "GpuVerdict",
    "GpuobjError",
    "IndexSummary",
    "Kernel",
    "KernelAnswer",
    "KernelDetail",
    "KernelRow",
    "Limits",
    "Listing",
    "Location",
    "MalformedError",
    "Manifest",
    "NotFoundError",
    "ObjectRow",
    "OccupancyDetail",
    "OccupancyRow",
    "PackageDiagnosis",
    "PackageFinding",
    "Page",
    "Parameter",
    "PartialReport",
    "Progress",
    "PruneAnswer",
    "PrunedFile",
    "PtxArtifact",
    "QueryAnswer",
    "ReadOptions",
    "Report",
    "RequestError",
    "SavedBaseline",
    "SizeAnswer",
    "SizeBudget",
    "SizeRow",
    "Suggestion",
    "Summary",
    "SymbolRow",
    "TargetRow",
    "TriedRelease",
    "UnsupportedError",
    "View",
    "build_index",
    "check",
    "diff",
    "diff_code",
    "disassemble",
    "disassemble_matching",
    "doctor",
    "extract",
    "find_kernel",
    "gate",
    "inspect",
    "list_kernels",
    "list_objects",
    "list_symbols",
    "list_targets",
    "load_report",
    "open",
    "prune",
    "query_index",
    "read_code_objects",
    "report_schema",
    "save_baseline",
    "save_report",
    "size",
    "suggest",
    "summarize",
    "validate",
]

for _name in __all__:
    explain(globals()[_name])
