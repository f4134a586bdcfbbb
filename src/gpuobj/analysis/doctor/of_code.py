"""What can be wrong with a package's code on a GPU, each with its reason and its remedy."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from gpuobj.analysis.check.remedies import override_remedy, software_remedy
from gpuobj.analysis.doctor.finding import Finding
from gpuobj.analysis.doctor.gaps import Gap, PackageFit, is_misled
from gpuobj.analysis.doctor.package import Package
from gpuobj.gpus import drivers
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.software import Software
from gpuobj.gpus.targets import in_natural_order, natural_order, parse_target
from gpuobj.gpus.vendors import VENDORS, vendor_of
from gpuobj.inventory.code_files import CodeFile
from gpuobj.inventory.cuts import UNREADABLE, Deletion
from gpuobj.inventory.serving import Portion, portion_of, portions
from gpuobj.model.kinds import Maker
from gpuobj.model.wording import counted, listed

_MOST_TARGETS = 6


def a_build_of(package: Package, platform: str) -> str:
    """A package that has its platform in its name has no other builds, only siblings."""
    is_named = not package.is_folder and re.search(r"-(?:cuda|cu|rocm)-?\d", package.name)
    return f"a {platform} build {'in place ' if is_named else ''}of {package.subject}"


def other_vendor(
    package: Package, gpu: Gpu, makers: Collection[Maker | None], how: str = "has code only for"
) -> Finding:
    others = [vendor for maker, vendor in VENDORS.items() if maker in makers]
    platforms = " and ".join(each.platform for each in others)
    names = " and ".join(each.name for each in others)
    return Finding(
        "other-vendor",
        f"{package} is a {platforms} build, and {how} {names} GPUs",
        f"install {a_build_of(package, vendor_of(gpu).platform)}",
    )


def dropped_by_toolkit(package: Package, major: int | None, gpu: Gpu) -> Finding | None:
    last = drivers.last_toolkit(gpu.target)
    if major is None or last is None or major <= last:
        return None
    return Finding(
        "no-code",
        f"{package} is a CUDA {major} build, and CUDA {major} has no {gpu.generation}",
        f"{_including(package, gpu)}, which takes CUDA {last} or earlier",
        wants_other_build=True,
    )


def _including(package: Package, gpu: Gpu) -> str:
    return f"install a build of {package.subject} that includes {gpu.target.architecture}"


def cuda_major(files: Sequence[CodeFile]) -> int | None:
    """That of the toolkit which built the most kernels. A library may embed some older cubins."""
    weights: dict[int, int] = {}
    for unit in (unit for file in files for unit in file.units):
        versions = filter(None, (drivers.parse_version(image.toolkit) for image in unit.images))
        if major := max((version[0] for version in versions), default=None):
            weights[major] = weights.get(major, 0) + sum(group.count for group in unit.groups)
    return max(weights, key=weights.__getitem__, default=None)


def no_code(package: Package, files: Sequence[CodeFile], gpu: Gpu) -> Finding:
    if finding := dropped_by_toolkit(package, cuda_major(files), gpu):
        return finding
    found = [each for file in files for each in portions(file.units, gpu)]
    missing = [each for each in found if each.fit.verdict == "no"]
    amount = "no code" if len(missing) == len(found) else "next to no code"
    if is_misled(missing, gpu):
        worst = max(missing, key=lambda each: each.group.count)
        count = counted(sum(each.group.count for each in missing), "kernel")
        reason = f"{package} has {count} that {gpu.target.architecture} cannot load"
        remedy = _rebuild(package, missing, gpu)
        return Finding("no-code", f"{reason}: {worst.fit.reason}", remedy, wants_other_build=True)
    reason = f"{package} has {amount} for {gpu.target.architecture}"
    reason += f"; it is built for {_built_for(missing)}"
    if gpu.target.architecture in _targets(missing):
        cause = max(missing, key=lambda each: each.group.count).fit.reason
        reason = f"{package} has {amount} that {gpu.target.architecture} loads: {cause}"
    return Finding("no-code", reason, _rebuild(package, missing, gpu), wants_other_build=True)


def _targets(found: Sequence[Portion]) -> list[str]:
    targets = (image.built_for for each in found for image in each.group.holders)
    return in_natural_order(each.partition(":")[0] for each in targets if each)


def _built_for(found: Sequence[Portion]) -> str:
    targets = _targets(found)
    if len(targets) > _MOST_TARGETS:
        first, last = parse_target(targets[0]), parse_target(targets[-1])
        if first and last and last.is_newer_than(first):
            return f"{first} to {last}"
    return listed(targets, _MOST_TARGETS) or "no known target"


def _rebuild(package: Package, missing: Sequence[Portion], gpu: Gpu) -> str:
    remedy = _including(package, gpu)
    is_newer = all(
        natural_order(each) < natural_order(str(gpu.target)) for each in _targets(missing)
    )
    if is_newer and (first := drivers.first_toolkit(gpu.target)):
        remedy += f", which takes CUDA {first} or later"
    return "; ".join([remedy, *override_remedy(missing, gpu)])


def pruned(
    package: Package, files: Sequence[CodeFile], gpu: Gpu, reinstall: str | None
) -> Finding | None:
    """No guess about gaps excuses kernels that are known to have been removed."""
    remedy = f"install the original {package.subject} again"
    recorded: list[CodeFile | Deletion] = [*files, *package.deletions]
    if cut := [(file.path, how) for file in recorded if (how := file.pruning_against(gpu))]:
        reason = f"{package} was {cut[0][1]}, and lacks kernels for {gpu.target.architecture}"
        return Finding("no-code", reason, remedy, [path for path, _ in cut], reinstall)
    if paths := [file.path for file in files if UNREADABLE in file.cuts]:
        reason = f"{package} was pruned {UNREADABLE.request}"
        return Finding("unreadable", reason, remedy, paths, reinstall)
    return None


def held_back(
    package: Package, files: Sequence[CodeFile], gpu: Gpu, software: Software
) -> Finding | None:
    """Code that fits the GPU, and that the driver or ROCm does not load."""
    found = [(file, each) for file in files for each in portions(file.units, gpu, software)]
    blocked = [(file, each) for file, each in found if each.fit.cause in ("driver", "runtime")]
    if not blocked:
        return None
    worst = max((each for _, each in blocked), key=lambda each: each.group.count)
    remedy = software_remedy([each for _, each in blocked], gpu, software)
    usable, major = drivers.newest_toolkit(software.driver or 0), cuda_major(files)
    knows_gpu = (software.driver or 0) >= (drivers.first_branch(gpu.target) or 0)
    if remedy and usable and major and usable < major and knows_gpu:
        older = a_build_of(package, f"CUDA {usable}")
        remedy += f", or install {older} that includes {gpu.target.architecture}"
    reason = worst.fit.reason
    return Finding(
        "driver" if worst.fit.cause == "driver" else "runtime",
        f"{package} {reason}" if worst.fit.lacks_subject else reason,
        remedy or f"install another build of {package.subject}",
        [file.path for file, _ in blocked],
    )


def gap(package: Package, gaps: Sequence[Gap], gpu: Gpu) -> Finding:
    file, missing, is_whole = gaps[0]
    name, count = file.path.name, sum(each.group.count for each in missing)
    if is_whole or not count:
        reason = (
            f"{name} has {'no' if is_whole else 'only some'} code for {gpu.target.architecture}"
        )
    else:
        reason = f"{name} has no {gpu.target.architecture} code for {count:,} of its kernels"
    reason += f", only for {_built_for(missing)}" if is_whole or count else ""
    if others := [each.file.path.name for each in gaps[1:]]:
        reason += f"; likewise {listed(others)}"
    remedy = f"if you use that part, {_rebuild(package, missing, gpu)}"
    return Finding("gap", reason, remedy, [each.file.path for each in gaps])


def left_open(
    package: Package, files: Sequence[CodeFile], coverage: PackageFit, gpu: Gpu, software: Software
) -> list[Finding]:
    """What could not be read, then what the vendor leaves open."""
    found = [(file, each) for file in files for each in portions(file.units, gpu, software)]
    findings = []
    if unread := [(file, each) for file, each in found if each.fit.cause == "unread"]:
        file, portion = unread[0]
        cause = file.problems[0].text if file.problems else portion.fit.reason
        reason = f"{file.path.name} could not be read whole: {cause}"
        remedy = "replace the file" if package.is_folder else f"install {package.name} again"
        findings.append(Finding("unreadable", reason, remedy, [file.path for file, _ in unread]))
    by_software = [
        (file, each)
        for file, each in found
        if each.fit.cause == "open" and portion_of(each.unit, each.group, gpu).fit.serves
    ]
    if doubtful := coverage.doubtful + by_software:
        file, portion = max(doubtful, key=lambda each: each[1].group.count)
        reason = f"{file.path.name}: {portion.fit.reason}"
        remedy = f"try it, or install a build of {package.subject} for {gpu.target.architecture}"
        findings.append(Finding("uncertain", reason, remedy, [file.path for file, _ in doubtful]))
    return findings


def is_mostly_jit(found: Sequence[Portion]) -> bool:
    weights = Counter[str]()
    for each in found:
        weights[each.fit.verdict] += each.group.count or 1
    return weights["jit"] > weights["native"]


def served(found: Sequence[Portion], gpu: Gpu, *, has_other_kernels: bool) -> Finding:
    usable, target = [each for each in found if each.fit.serves], gpu.target.architecture
    conditions = {text for p in usable for text in (p.fit.condition, *p.fit.provisos) if text}
    ending = "".join(f", if {text}" for text in sorted(conditions))
    is_compiled = is_mostly_jit(usable)
    if has_other_kernels:
        how = f"compiled at load for {target}" if is_compiled else f"built for {target}"
        rest = "also has kernels for other GPUs"
        if refused := [each for each in found if each.fit.blocker == "feature"]:
            count = counted(sum(each.group.count for each in refused), "kernel")
            rest = f"{count} will not run, since {refused[0].fit.reason}"
        return Finding("specialised", f"{how}; {rest}{ending}")
    if any(each.fit.verdict == "jit" for each in usable):
        what = "is" if is_compiled else "is in part"
        return Finding("jit", f"{what} compiled at load, so its first start is slower{ending}")
    return Finding("native", f"has machine code for {target}{ending}")
