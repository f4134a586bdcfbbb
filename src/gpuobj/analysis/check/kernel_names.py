"""Demangles the kernels that an answer names, and remarks on those that only `deep` finds."""

from collections.abc import Sequence

from gpuobj.analysis.check.answer import Expectation, FileVerdict, GpuVerdict, Judgement
from gpuobj.inventory.units import EXAMPLES
from gpuobj.model.names import split_signature
from gpuobj.model.wording import listed
from gpuobj.system.demangle import Demangler

_LONGEST_EXAMPLE = 60


def add_readable_names(verdicts: Sequence[GpuVerdict], expected: Sequence[Expectation]) -> None:
    files = [file for verdict in verdicts for file in verdict.files]
    lists = [each.missing_examples for each in expected]
    for file in files:
        lists += file.missing_examples, file.stub_names, file.unregistered_names
    raw = list(dict.fromkeys(name for names in lists for name in names))
    if not raw:
        return
    readable = dict(zip(raw, Demangler().demangle(raw), strict=True))
    for names in lists:
        names[:] = [readable[name] or name for name in names]
    for file in files:
        _remark(file, [file])
    for verdict in verdicts:
        _remark(verdict, verdict.files)


def _remark(judgement: Judgement, files: Sequence[FileVerdict]) -> None:
    if stubs := [name for file in files for name in file.stub_names]:
        text = "stub kernels, which only exit or trap here and have a body elsewhere"
        judgement.remarks.append(f"{text}: {_some_of(stubs)}")
    if unregistered := [name for file in files for name in file.unregistered_names]:
        text = "kernels that the host never registers, and so cannot launch"
        judgement.remarks.append(f"{text}: {_some_of(unregistered)}")


def _some_of(names: list[str]) -> str:
    plain = (split_signature(name).name for name in names)
    shown = (n if len(n) <= _LONGEST_EXAMPLE else f"{n[:_LONGEST_EXAMPLE]}..." for n in plain)
    return listed(shown, EXAMPLES)
