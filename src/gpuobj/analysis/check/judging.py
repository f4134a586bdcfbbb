"""From records to verdicts, with their reasons and remedies."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

from gpuobj.analysis.check.answer import BestCovered, FileVerdict, GpuVerdict, Tally
from gpuobj.analysis.check.question import Question
from gpuobj.engine.demangle import Demangler
from gpuobj.gpus.catalogue import Gpu, well_known_gpus
from gpuobj.gpus.compatibility import Fit, choose, remedy
from gpuobj.gpus.drivers import DriverNeed, first_branch
from gpuobj.gpus.image import UNLISTED, Image
from gpuobj.gpus.targets import CudaTarget, natural_order
from gpuobj.inventory.records import EXAMPLES, FileRecord
from gpuobj.inventory.subjects import Shape, Subject, subjects_of
from gpuobj.inventory.units import SERVING, Unit, Verdict, combine, concerns, driver_for

_WORST_FIRST: tuple[Verdict, ...] = ("no", "unknown", "partial", "jit", "native")
_VENDORS = {"nvidia": "NVIDIA", "amd": "AMD"}
_PLATFORMS = {"nvidia": "CUDA", "amd": "ROCm"}
# Up to which SM number each major version of CUDA is the last that compiles for it.
_LAST_TOOLKITS = ((32, 10), (37, 11), (72, 12))


class _Fate(NamedTuple):
    shape: Shape
    fit: Fit
    image: Image | None
    """The one that serves, or might."""


def judge_records(records: Iterable[FileRecord], question: Question) -> list[GpuVerdict]:
    subjects = subjects_of(records)
    verdicts = [_judge_gpu(subjects, gpu, question) for gpu in question.gpus]
    _demangle_examples([file for verdict in verdicts for file in verdict.files])
    return verdicts


def _judge_gpu(subjects: Sequence[Subject], gpu: Gpu, question: Question) -> GpuVerdict:
    ours = [subject for subject in subjects if concerns(subject.images, gpu)]
    # Input to a linker proves nothing either way, so it is judged only for want of anything else.
    # Bitcode without a target may not even be for a GPU.
    counted = [subject for subject in ours if not subject.is_link_only] or [
        subject for subject in ours if any(image.target for image in subject.images)
    ]
    by_file = [_fates(subject.shapes, gpu, question.driver) for subject in counted]
    fates = [fate for each in by_file for fate in each]
    files = [
        _file_verdict(subject, each, gpu, question.driver)
        for subject, each in zip(counted, by_file, strict=True)
    ]
    judgement, objection = _judgement(fates, gpu, question.driver), _objection(fates, question)
    passing = (*SERVING, "partial") if question.allow_partial else SERVING
    verdict = GpuVerdict(
        **judgement,
        gpu=gpu.name,
        target=str(gpu.target),
        passed=objection is None and judgement["verdict"] in passing,
        gate_reason=objection,
        remedies=_remedies(fates, gpu, question),
        files=sorted(files, key=_urgency),
        other_vendor_files=len(subjects) - len(ours),
        link_only_files=len(ours) - len(counted),
    )
    if not fates and verdict.other_vendor_files:
        verdict.reason = f"there is no code for {_VENDORS[gpu.vendor]} GPUs"
        verdict.remedies = [f"install a build for {_PLATFORMS[gpu.vendor]}"]
    return verdict


def _fates(shapes: Iterable[Shape], gpu: Gpu, driver: int | None) -> list[_Fate]:
    """Those with the most kernels first, as they explain the most."""
    fates = []
    for shape in sorted(shapes, key=lambda shape: -shape.kernels):
        if concerns(shape.images, gpu):
            position, fit = choose(gpu, shape.images, driver)
            fates.append(_Fate(shape, fit, None if position is None else shape.images[position]))
    return fates


def _file_verdict(
    subject: Subject, fates: list[_Fate], gpu: Gpu, driver: int | None
) -> FileVerdict:
    missing = [fate.shape for fate in fates if fate.fit.verdict == "no"]
    targets = {image.target for shape in missing for image in shape.images if image.target}
    examples = dict.fromkeys(name for shape in missing for name in shape.examples)
    is_open = any(fate.fit.verdict == "unknown" for fate in fates)
    return FileVerdict(
        **_judgement(fates, gpu, driver),
        path=subject.path,
        package=subject.package,
        built_for=sorted(targets, key=natural_order),
        missing_examples=list(examples)[:EXAMPLES],
        only_driver_too_old=bool(missing) and not _lacks_code(missing, gpu),
        problems=subject.problems if is_open else [],
    )


def _lacks_code(shapes: Iterable[Shape], gpu: Gpu) -> bool:
    """Whether a unit would be missing under any driver."""
    return any(choose(gpu, shape.images).fit.verdict == "no" for shape in shapes)


def _judgement(fates: list[_Fate], gpu: Gpu, driver: int | None) -> dict[str, Any]:
    """The fields of `Judgement`."""
    shapes = [fate.shape for fate in fates]
    need = driver_for((Unit(shape.images) for shape in shapes), gpu, driver)
    kernels = _tally((fate, fate.shape.kernels) for fate in fates)
    served = [fate for fate in fates if fate.fit.verdict in SERVING]
    served_by = Counter[str]()
    for fate in served:
        assert fate.image is not None
        served_by[f"{fate.image.kind} {fate.image.target}"] += fate.shape.kernels
    conditions = sorted({fate.fit.condition for fate in served if fate.fit.condition})
    return {
        "verdict": combine(fate.fit.verdict for fate in fates),
        "reason": _reason(fates),
        "min_driver": need.branch if need else None,
        "min_driver_reason": need.cause if need else None,
        "units": _tally((fate, fate.shape.units) for fate in fates),
        "kernels": kernels,
        "uncounted_units": sum(shape.uncounted_units for shape in shapes),
        "share": kernels.covered / kernels.total if kernels.total else None,
        "best": _best_covered(shapes, gpu, kernels),
        "served_by": [name for name, _ in served_by.most_common()],
        "conditions": conditions + _device_conditions(gpu, need, driver),
    }


def _device_conditions(gpu: Gpu, need: DriverNeed | None, driver: int | None) -> list[str]:
    """The verdict and the minimum driver follow from the code alone, and may promise too much."""
    first = first_branch(gpu.target)
    if need is None or first is None or need.at_least >= first:
        return []
    if driver is not None and driver < first:
        return [f"the driver is {first} or later, not {driver}, for the GPU itself"]
    if need.branch is not None:
        return [f"the driver is {first} or later, for the GPU itself"]
    return []


def _tally(amounts: Iterable[tuple[_Fate, int]]) -> Tally:
    sums = Counter[str]()
    for fate, amount in amounts:
        sums[fate.fit.verdict] += amount
    return Tally(sums["native"], sums["jit"], sums["no"], sums["unknown"])


def _reason(fates: list[_Fate]) -> str:
    """That of the worst unit, and of the one with the most kernels among equals."""
    if not fates:
        return "there are no GPU kernels"
    worst = min(fates, key=lambda fate: (_WORST_FIRST.index(fate.fit.verdict), -fate.shape.kernels))
    return worst.fit.reason


@cache
def _rivals(vendor: str) -> list[Gpu]:
    return [gpu for gpu in well_known_gpus() if gpu.vendor == vendor]


def _best_covered(shapes: list[Shape], gpu: Gpu, kernels: Tally) -> BestCovered | None:
    """The driver is left aside: the comparison is with what the code was built to cover."""
    if not kernels.total:
        return None
    covered = {
        rival.name: sum(s.kernels for s in shapes if choose(rival, s.images).fit.verdict in SERVING)
        for rival in (gpu, *_rivals(gpu.vendor))
    }
    name = max(covered, key=covered.__getitem__)
    return BestCovered(name, covered[name] / kernels.total) if covered[name] else None


def _urgency(file: FileVerdict) -> tuple[int, float, int]:
    """Among partial files, the one that falls furthest behind its best-covered GPU leads."""
    standing = file.share / file.best.share if file.best and file.share else 0.0
    return _WORST_FIRST.index(file.verdict), standing, -file.kernels.total


def _is_unread(fate: _Fate) -> bool:
    image = fate.image
    if image is None or fate.fit.verdict != "unknown":
        return False
    return image.damaged or image.kind in (*UNLISTED.values(), "unknown") or image.target is None


def _objection(fates: list[_Fate], question: Question) -> str | None:
    found = {fate.fit.verdict for fate in fates}
    verdict = combine(found)
    if question.require_native and "jit" in found:
        return "--require-native refuses code that is compiled at load"
    if not question.allow_partial or verdict in SERVING:
        return None
    if verdict != "partial":
        return f"--allow-partial passes `partial`, and not `{verdict}`"
    # A gap must not be the reason why unreadable code gets through.
    if any(map(_is_unread, fates)):
        return "--allow-partial does not pass code that could not be read"
    if found.isdisjoint(SERVING):
        return "--allow-partial needs some code that is known to serve"
    return None


def _remedies(fates: list[_Fate], gpu: Gpu, question: Question) -> list[str]:
    missing = [fate.shape for fate in fates if fate.fit.verdict == "no"]
    remedies = []
    need = driver_for((Unit(shape.images) for shape in missing), gpu)
    branch = max(need.at_least if need else 0, first_branch(gpu.target) or 0)
    if question.driver is not None and question.driver < branch:
        remedies.append(f"update the driver to {branch} or later")
    open_rule = any(fate.fit.verdict == "unknown" and not _is_unread(fate) for fate in fates)
    if _lacks_code(missing, gpu):
        is_served = any(fate.fit.verdict in SERVING for fate in fates)
        start = f"if these are needed, get them built for {gpu.target}:"
        start = start if is_served else f"get a build for {gpu.target}, or compile with"
        remedies.append(f"{start} {_flag(gpu)}")
    elif open_rule:
        remedies.append(f"to be sure, check a linked build made with {_flag(gpu)}")
    elif any(fate.fit.verdict == "jit" for fate in fates):
        remedies.append(f"to avoid compiling at load, compile with {_flag(gpu)}")
    if any(map(_is_unread, fates)):
        remedies.append("replace the files whose code cannot be read, or ignore them by name")
    return remedies


def _flag(gpu: Gpu) -> str:
    """A current nvcc refuses the flag for an old GPU."""
    sm = gpu.target.sm if isinstance(gpu.target, CudaTarget) else None
    last = next((major for limit, major in _LAST_TOOLKITS if sm and sm <= limit), None)
    return remedy(gpu) + (f" (CUDA {last} at the latest)" if last else "")


def _demangle_examples(files: list[FileVerdict]) -> None:
    names = list(dict.fromkeys(name for file in files for name in file.missing_examples))
    if not names:
        return
    readable = dict(zip(names, Demangler().demangle(names), strict=True))
    for file in files:
        file.missing_examples = [readable[name] or name for name in file.missing_examples]
