"""From files and their units to verdicts, with their reasons."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from msgspec.structs import asdict

from gpuobj.analysis.check.answer import BestCovered, FileVerdict, GpuVerdict, Judgement, Tally
from gpuobj.analysis.check.gate import outcome
from gpuobj.analysis.check.question import Question
from gpuobj.analysis.check.remedies import lacking_code, remedies
from gpuobj.engine.demangle import Demangler
from gpuobj.gpus.catalogue import PLATFORMS, VENDOR_NAMES, Gpu, well_known_gpus
from gpuobj.gpus.drivers import DriverNeed, first_branch, has_dropped
from gpuobj.gpus.fit import Verdict
from gpuobj.gpus.rocm import spelled
from gpuobj.gpus.software import Software
from gpuobj.gpus.targets import natural_order
from gpuobj.inventory.code_files import CodeFile, counted_for, wrong_cpu
from gpuobj.inventory.serving import Portion, driver_for, portion_of, portions, rocm_for, verdict_of
from gpuobj.inventory.units import EXAMPLES

_WORST_FIRST: tuple[Verdict, ...] = ("no", "unknown", "partial", "jit", "native")


def judge_files(files: Sequence[CodeFile], question: Question) -> list[GpuVerdict]:
    verdicts = [_judge_gpu(files, gpu, question) for gpu in question.gpus]
    _demangle_examples([file for verdict in verdicts for file in verdict.files])
    return verdicts


def _judge_gpu(files: Sequence[CodeFile], gpu: Gpu, question: Question) -> GpuVerdict:
    software, counted = question.software, counted_for(files, gpu)
    ours = sum(file.concerns(gpu) for file in files)
    # Those with the most kernels first, as they explain the most.
    by_file = [
        sorted(portions(file.units, gpu, software), key=lambda each: -each.group.count)
        for file in counted
    ]
    found = [portion for each in by_file for portion in each]
    judgement = _judgement(counted, found, gpu, software)
    passed, objection = outcome(judgement, found, question.gate, is_empty=not files)
    verdicts = (
        _file_verdict(file, each, gpu, software)
        for file, each in zip(counted, by_file, strict=True)
    )
    verdict = GpuVerdict(
        **asdict(judgement),
        gpu=gpu.name,
        target=str(gpu.target),
        passed=passed,
        gate_reason=objection,
        remedies=remedies(found, gpu, software),
        files=sorted(verdicts, key=_urgency),
        other_vendor_files=len(files) - ours,
        link_only_files=ours - len(counted),
    )
    if not found and verdict.other_vendor_files:
        verdict.reason = f"there is no code for {VENDOR_NAMES[gpu.vendor]} GPUs"
        verdict.remedies = [f"install a build for {PLATFORMS[gpu.vendor]}"]
    return verdict


def _file_verdict(
    file: CodeFile, found: list[Portion], gpu: Gpu, software: Software
) -> FileVerdict:
    missing = [each for each in found if each.fit.verdict == "no"]
    targets = {image.target for each in missing for image in each.group.holders if image.target}
    examples = dict.fromkeys(name for each in missing for name in each.group.examples)
    is_open = any(each.fit.verdict == "unknown" for each in found)
    is_held_back = gpu.vendor == "nvidia" and bool(missing) and not lacking_code(missing, gpu)
    return FileVerdict(
        **asdict(_judgement([file], found, gpu, software)),
        path=file.path,
        package=file.package,
        built_for=sorted(targets, key=natural_order),
        missing_examples=list(examples)[:EXAMPLES],
        only_driver_too_old=is_held_back and not has_dropped(software.driver or 0, gpu),
        problems=file.problems if is_open else [],
        stub_kernels=_stubs(found) if file.knows_stubs else None,
        unregistered_kernels=_unregistered(found) if file.knows_registrations else None,
    )


def _judgement(
    files: Sequence[CodeFile], found: list[Portion], gpu: Gpu, software: Software
) -> Judgement:
    driver, rocm = driver_for(found, gpu), rocm_for(found, gpu)
    kernels = _tally((each.fit.verdict, each.group.count) for each in found)
    served = [each for each in found if each.fit.serves]
    served_by = Counter[str]()
    for each in served:
        assert each.image is not None
        served_by[f"{each.image.kind} {each.image.target}"] += each.group.count
    conditions = {
        text for each in served for text in (each.fit.condition, *each.fit.provisos) if text
    }
    units = _by_unit(found)
    return Judgement(
        verdict=verdict_of(found),
        reason=_worst(found).fit.reason if found else "there are no GPU kernels",
        min_driver=driver.branch if driver else None,
        min_driver_reason=driver.cause if driver else None,
        units=_tally((_worst(each).fit.verdict, each[0].unit.count) for each in units),
        kernels=kernels,
        uncounted_units=sum(each[0].unit.uncounted for each in units),
        share=kernels.covered / kernels.total if kernels.total else None,
        best=_best_covered(found, gpu, kernels),
        served_by=[name for name, _ in served_by.most_common()],
        conditions=[*sorted(conditions), *_system_conditions(files, gpu, driver, software)],
        min_rocm=spelled(rocm.release) if rocm else None,
        min_rocm_reason=rocm.cause if rocm else None,
        remarks=list(_remarks(found, units)),
    )


def _by_unit(found: Iterable[Portion]) -> list[list[Portion]]:
    units: dict[int, list[Portion]] = {}
    for each in found:
        units.setdefault(id(each.unit), []).append(each)
    return list(units.values())


def _worst(found: Sequence[Portion]) -> Portion:
    """Of equals, the one with the most kernels."""
    return min(found, key=lambda each: (_WORST_FIRST.index(each.fit.verdict), -each.group.count))


def _tally(amounts: Iterable[tuple[str, int]]) -> Tally:
    sums = Counter[str]()
    for verdict, amount in amounts:
        sums[verdict] += amount
    return Tally(sums["native"], sums["jit"], sums["no"], sums["unknown"])


def _system_conditions(
    files: Sequence[CodeFile], gpu: Gpu, need: DriverNeed | None, software: Software
) -> Iterator[str]:
    """The minimum driver follows from the code alone, and may promise too much."""
    first = first_branch(gpu.target)
    if software.driver is None and need and need.branch and first and need.branch < first:
        yield f"the driver is {first} or later, for the GPU itself"
    for cpu in sorted({cpu for file in files if (cpu := wrong_cpu(file.linkage, gpu))}):
        yield f"the system runs {cpu} programs, though this GPU comes only with an Arm CPU"


def _stubs(found: Iterable[Portion]) -> int:
    return sum(
        each.group.stubs.get(each.image, 0) for each in found if each.image and each.fit.serves
    )


def _unregistered(found: Iterable[Portion]) -> int:
    return sum(each.group.unregistered for each in found if each.fit.serves)


def _remarks(found: Sequence[Portion], units: list[list[Portion]]) -> Iterator[str]:
    pools = (each for each in units if each[0].unit.is_pool and each[0].fit.serves)
    others = sum(
        sum(group.count for group in each[0].unit.groups) - sum(one.group.count for one in each)
        for each in pools
    )
    if others:
        yield f"each GPU has loose kernels of its own; those of others are left out: {others:,}"
    if stubs := _stubs(found):
        yield f"stub kernels, which only exit or trap here and have a body elsewhere: {stubs:,}"
    if unregistered := _unregistered(found):
        yield f"kernels that the host never registers, and so cannot launch: {unregistered:,}"


@cache
def _rivals(vendor: str) -> list[Gpu]:
    return [gpu for gpu in well_known_gpus() if gpu.vendor == vendor]


def _best_covered(found: list[Portion], gpu: Gpu, kernels: Tally) -> BestCovered | None:
    """The driver is left aside: the comparison is with what the code was built to cover."""
    if not kernels.total:
        return None
    covered: dict[str, int] = {}
    for rival in (gpu, *_rivals(gpu.vendor)):
        served = (each for each in found if portion_of(each.unit, each.group, rival).fit.serves)
        covered[rival.name] = sum(each.group.count for each in served)
        if covered[rival.name] == kernels.total:
            break
    name = max(covered, key=covered.__getitem__)
    return BestCovered(name, covered[name] / kernels.total) if covered[name] else None


def _urgency(file: FileVerdict) -> tuple[int, float, int]:
    """Among partial files, the one that falls furthest behind its best-covered GPU leads."""
    standing = file.share / file.best.share if file.best and file.share else 0.0
    return _WORST_FIRST.index(file.verdict), standing, -file.kernels.total


def _demangle_examples(files: list[FileVerdict]) -> None:
    names = list(dict.fromkeys(name for file in files for name in file.missing_examples))
    if not names:
        return
    readable = dict(zip(names, Demangler().demangle(names), strict=True))
    for file in files:
        file.missing_examples = [readable[name] or name for name in file.missing_examples]
