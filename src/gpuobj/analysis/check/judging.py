"""From files and their units to verdicts, with their reasons."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache

from msgspec.structs import asdict

from gpuobj.analysis.check.answer import BestCovered, FileVerdict, GpuVerdict, Judgement, Tally
from gpuobj.analysis.check.claims import in_words, lacking
from gpuobj.analysis.check.gate import outcome
from gpuobj.analysis.check.question import Question
from gpuobj.analysis.check.remedies import lacking_code, remedies
from gpuobj.formats.spirv import OTHER_VENDOR
from gpuobj.gpus.catalogue import Gpu, well_known_gpus
from gpuobj.gpus.drivers import DriverNeed, first_branch, has_dropped
from gpuobj.gpus.fit import Fit, Verdict
from gpuobj.gpus.rocm import spelled
from gpuobj.gpus.software import Software
from gpuobj.gpus.targets import architecture_of, natural_order
from gpuobj.gpus.vendors import vendor_of
from gpuobj.inventory.code_files import CodeFile, counting_files, wrong_cpu
from gpuobj.inventory.cuts import Deletion
from gpuobj.inventory.serving import Portion, driver_for, portion_of, portions, rocm_for, verdict_of
from gpuobj.inventory.units import EXAMPLES
from gpuobj.model.kinds import is_foreign
from gpuobj.model.paths import NestedPath

_WORST_FIRST: tuple[Verdict, ...] = ("no", "unknown", "partial", "jit", "native")
_PLATFORM = re.compile(r"(?:linux|windows)/[\w/.]+")


def judge_files(
    files: Sequence[CodeFile], deletions: Sequence[Deletion], question: Question
) -> list[GpuVerdict]:
    return [
        _judge_gpu(_of_its_platform(files, gpu), deletions, gpu, question) for gpu in question.gpus
    ]


def _of_its_platform(files: Sequence[CodeFile], gpu: Gpu) -> Sequence[CodeFile]:
    """Of an image for several CPUs, a system pulls only its own part."""
    fitting = {_image_of(f.path) for f in files if f.linkage and not wrong_cpu(f.linkage, gpu)}
    fitting.discard(None)
    return [f for f in files if not (wrong_cpu(f.linkage, gpu) and _image_of(f.path) in fitting)]


def _image_of(path: NestedPath) -> NestedPath | None:
    """If the file is in one of its platforms."""
    parts = (each for each in path.archives if each.members)
    return next((each.archive for each in parts if _PLATFORM.fullmatch(each.members[-1])), None)


def _judge_gpu(
    files: Sequence[CodeFile], deletions: Sequence[Deletion], gpu: Gpu, question: Question
) -> GpuVerdict:
    software, ours = question.software, [file for file in files if file.concerns(gpu)]
    judged = counting_files(ours, question.named)
    # Those with the most kernels first, as they explain the most.
    by_file = [
        sorted(_portions(file, gpu, software), key=lambda each: -each.group.count)
        for file in judged
    ]
    found = [portion for each in by_file for portion in each]
    judgement = _judgement(found, gpu, software)
    passed, objection = outcome(judgement, found, question.gate, is_empty=not files)
    if passed and (objection := _lacking_ptx(judged, gpu, question.ptx)):
        passed = False
    verdicts = (
        _file_verdict(file, each, gpu, software) for file, each in zip(judged, by_file, strict=True)
    )
    originals = _originals([*judged, *deletions], gpu)
    verdict = GpuVerdict(
        **asdict(judgement),
        gpu=gpu.name,
        target=str(gpu.target),
        passed=passed,
        gate_reason=objection,
        remedies=[*originals, *_other_remedies(judged, by_file, gpu, software)],
        files=sorted(verdicts, key=_urgency),
        other_vendor_files=len(files) - len(ours),
        link_only_files=len(ours) - len(judged),
    )
    makers = set() if found else {image.vendor for file in files for image in file.images}
    if makers and all(map(is_foreign, makers)):
        verdict.verdict, verdict.reason, verdict.remedies = "unknown", OTHER_VENDOR.text, []
    elif not found and verdict.other_vendor_files:
        verdict.reason = f"there is no code for {vendor_of(gpu).name} GPUs"
        verdict.remedies = originals or [f"install a build for {vendor_of(gpu).platform}"]
    return verdict


def _portions(file: CodeFile, gpu: Gpu, software: Software) -> list[Portion]:
    found = portions(file.units, gpu, software)
    if cpu := wrong_cpu(file.linkage, gpu):
        reason = f"the file is for {cpu}, and this GPU comes only with an Arm CPU"
        return [each._replace(fit=Fit("no", reason, blocker="cpu"), image=None) for each in found]
    if how := file.pruning_against(gpu):
        return [_explained(each, f"the file was {how}") for each in found]
    return found


def _is_without_code(portion: Portion) -> bool:
    return portion.fit.cause in ("target", "open")


def _explained(portion: Portion, cause: str) -> Portion:
    if not _is_without_code(portion):
        return portion
    return portion._replace(fit=portion.fit._replace(reason=f"{portion.fit.reason}; {cause}"))


def _originals(files: Iterable[CodeFile | Deletion], gpu: Gpu) -> list[str]:
    hows = dict.fromkeys(file.pruning_against(gpu) for file in files)
    return [f"install the original again, in place of what was {how}" for how in hows if how]


def _other_remedies(
    files: Sequence[CodeFile], by_file: list[list[Portion]], gpu: Gpu, software: Software
) -> list[str]:
    """Kernels that were cut out need no new build."""
    rest = list[Portion]()
    for file, found in zip(files, by_file, strict=True):
        how = file.pruning_against(gpu)
        rest += (each for each in found if not (how and _is_without_code(each)))
    return remedies(rest, gpu, software)


def _lacking_ptx(files: Sequence[CodeFile], gpu: Gpu, asked: Sequence[str]) -> str | None:
    for claim in (each for each in asked if architecture_of(each) == gpu.target.architecture):
        if groups := [group for file in files for group in lacking(file.units, claim)]:
            return f"its name asks for PTX, and {in_words(groups, claim)}"
    return None


def _file_verdict(
    file: CodeFile, found: list[Portion], gpu: Gpu, software: Software
) -> FileVerdict:
    missing = [each for each in found if each.fit.verdict == "no"]
    targets = {i.built_for for each in missing for i in each.group.holders if i.built_for}
    examples = dict.fromkeys(name for each in missing for name in each.group.examples)
    is_open = any(each.fit.verdict == "unknown" for each in found)
    is_held_back = any(each.fit.cause == "driver" for each in missing) and not lacking_code(
        missing, gpu
    )
    stubs, unregistered = _stubs(found), _unregistered(found)
    return FileVerdict(
        **asdict(_judgement(found, gpu, software)),
        path=file.path.shown,
        package=str(file.package) if file.package else None,
        built_for=sorted(targets, key=natural_order),
        missing_examples=list(examples)[:EXAMPLES],
        only_driver_too_old=is_held_back and not has_dropped(software.driver or 0, gpu),
        problems=file.problems if is_open else [],
        stub_kernels=len(stubs) if file.knows_stubs else None,
        unregistered_kernels=len(unregistered) if file.knows_registrations else None,
        stub_names=stubs,
        unregistered_names=unregistered,
    )


def _judgement(found: list[Portion], gpu: Gpu, software: Software) -> Judgement:
    driver, rocm = driver_for(found, gpu), rocm_for(found, gpu)
    kernels = _tally((each.fit.verdict, each.group.count) for each in found)
    served = [each for each in found if each.fit.serves]
    served_by = Counter[str]()
    for each in served:
        assert each.image is not None
        inside = "spirv in " if each.fit.verdict == "jit" and each.image.has_spirv else ""
        served_by[f"{inside}{each.image.kind} {each.image.built_for}"] += each.group.count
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
        conditions=[*sorted(conditions), *_system_conditions(gpu, driver, software)],
        min_rocm=spelled(rocm.release) if rocm else None,
        min_rocm_reason=rocm.cause if rocm else None,
        remarks=list(_remarks(units)),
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


def _system_conditions(gpu: Gpu, need: DriverNeed | None, software: Software) -> Iterator[str]:
    """The minimum driver follows from the code alone, and may promise too much."""
    first = first_branch(gpu.target)
    if software.driver is None and need and need.branch and first and need.branch < first:
        yield f"the driver is {first} or later, for the GPU itself"


def _stubs(found: Iterable[Portion]) -> list[str]:
    served = (each for each in found if each.fit.serves)
    return [name for p in served if p.image for name in p.group.stubs.get(p.image, ())]


def _unregistered(found: Iterable[Portion]) -> list[str]:
    return [name for each in found if each.fit.serves for name in each.group.unregistered]


def _remarks(units: list[list[Portion]]) -> Iterator[str]:
    pools = (each for each in units if each[0].unit.is_pool and each[0].fit.serves)
    others = sum(
        sum(group.count for group in each[0].unit.groups) - sum(one.group.count for one in each)
        for each in pools
    )
    if others:
        yield f"each GPU has loose kernels of its own; those of others are left out: {others:,}"


@cache
def _rivals(vendor: str) -> list[Gpu]:
    return [gpu for gpu in well_known_gpus() if gpu.vendor == vendor]


def _best_covered(found: list[Portion], gpu: Gpu, kernels: Tally) -> BestCovered | None:
    """The driver is left aside: the comparison is with what the code was built to cover."""
    if not kernels.total:
        return None
    covered: dict[str, int] = {}
    for rival in (gpu, *_rivals(gpu.vendor)):
        usable = (each for each in found if not (each.fit.cause == "cpu" and rival.needs_arm_cpu))
        served = (each for each in usable if portion_of(each.unit, each.group, rival).fit.serves)
        covered[rival.name] = sum(each.group.count for each in served)
        if covered[rival.name] == kernels.total:
            break
    name = max(covered, key=covered.__getitem__)
    return BestCovered(name, covered[name] / kernels.total) if covered[name] else None


def _urgency(file: FileVerdict) -> tuple[int, float, int]:
    """Among partial files, the one that falls furthest behind its best-covered GPU leads."""
    standing = file.share / file.best.share if file.best and file.share else 0.0
    return _WORST_FIRST.index(file.verdict), standing, -file.kernels.total
