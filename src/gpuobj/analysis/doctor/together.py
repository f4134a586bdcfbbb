"""What packages make of each other's findings: helpers, CPU builds and kernels in two places."""

from collections.abc import Iterator, Sequence

from gpuobj.analysis.doctor.diagnosis import Case
from gpuobj.analysis.doctor.finding import Finding, System
from gpuobj.analysis.doctor.package import Package, kernels_in, needs_of
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.libraries import is_assembler, vendor_of_driver, vendor_of_library
from gpuobj.gpus.loading import loading
from gpuobj.gpus.vendors import vendor_of
from gpuobj.inventory.code_files import CodeFile
from gpuobj.model.kinds import MACHINE_CODE_KINDS
from gpuobj.model.wording import counted, listed
from gpuobj.packages.commands import command_line, is_plain

_WITH_KERNELS = ("native", "jit", "specialised")
# CUB puts this one into every library, and never launches it.
_NEVER_LAUNCHED = "11EmptyKernel"


def reconcile(cases: Sequence[Case], system: System) -> None:
    """They are those of one environment."""
    gpu = system.gpu
    served = [each for each in cases if _is_served(each) and not each.package.is_platform]
    users = {helper: case for case in served for helper in helpers_of(case, cases)}
    for helper, user in users.items():
        helper.revise([_of_helper(each, helper, user) for each in helper.findings])
        helper.images = [each for each in helper.images if each.kind in MACHINE_CODE_KINDS]
    working = [*served, *filter(_compiles_its_own, cases)]
    for case in cases:
        if case.findings and case.findings[0].code == "cpu-build" and working:
            is_needed = any(_needs_gpu_build(each, case.package) for each in working)
            case.revise([case.findings[0]._replace(only_warns=not is_needed), *case.findings[1:]])
    for case, finding in list(_clashes([each for each in cases if _is_served(each)], gpu)):
        case.revise([*case.findings, finding])
    for case in cases:
        case.revise([_with_pins(_with_search(each, case, system), case) for each in case.findings])
    if not any(each.findings and not each.package.is_platform for each in cases):
        for case in (each for each in cases if not each.findings):
            case.revise(list(_calling_libraries(case, gpu)))


def _is_served(case: Case) -> bool:
    of_code = [each for each in case.findings if each.code in ("no-code", "driver", "runtime")]
    has_kernels = any(each.code in _WITH_KERNELS for each in case.findings)
    return has_kernels and all(each.only_warns for each in of_code)


def _compiles_its_own(case: Case) -> bool:
    """A compiler that another package has pulled in, or has left behind, uses no GPU by itself."""
    is_compiled = any(each.code == "runtime-compiled" for each in case.findings)
    ships_compiler = any(is_assembler(each.path.name) for each in case.package.binaries)
    return is_compiled and not (ships_compiler or case.package.is_platform)


def helpers_of(user: Case, cases: Sequence[Case]) -> list[Case]:
    """What it has pulled in, directly or not. What an extension builds on is no helper of it."""
    by_package, environment = {each.package: each for each in cases}, user.environment
    size, found = kernels_in(user.package.code), [user.package]
    for package in found:
        linked = environment.linked_by(package)
        for other in sorted(linked | environment.required_by(package), key=str):
            is_base = (other in linked and other.has_modules) or kernels_in(other.code) > size
            if other not in found and (other.is_platform or not is_base):
                found.append(other)
    return [by_package[each] for each in found[1:] if each in by_package]


def _of_helper(finding: Finding, helper: Case, user: Case) -> Finding:
    """A compiler that is no more than that is there to be used."""
    is_optional = finding.code != "compiler" or helper.package.has_modules
    has_only_ptx = not any(each.kind in MACHINE_CODE_KINDS for each in helper.images)
    lacks_code = finding.wants_other_build or (finding.code == "driver" and has_only_ptx)
    if not (lacks_code and finding.status == "fail" and is_optional):
        return finding
    return finding._replace(
        reason=f"{finding.reason}; {user.package.name}, which pulls it in, has code for it",
        remedy=f"if you use that part of {user.package.name}, {finding.remedy}",
        only_warns=True,
    )


def _needs_gpu_build(user: Case, package: Package) -> bool:
    """Whoever asks for a package with `cpu` in its name means that."""
    environment = user.environment
    if package.name.endswith("-cpu"):
        return False
    # conda's packages name the build that they need, and many accept that of Arrow for the CPU.
    if any(each.is_conda for each in user.package.distributions):
        stated = environment.requirements_on(package)
        own = (each for each in stated if each.by in user.package.distributions)
        is_accepted = all(each.allows_build(package.distributions[0].build) for each in own)
        return not is_accepted or any(each.cause is package for each in user.findings)
    return package in environment.linked_by(user.package) | environment.required_by(user.package)


def _with_search(finding: Finding, case: Case, system: System) -> Finding:
    """The search starts from the package that pins this one, so that the two still fit."""
    wanted = [case.package, *case.environment.pinning(case.package)][-1]
    is_of_an_index = wanted.distributions and not wanted.distributions[0].is_conda
    if not (finding.wants_other_build and finding.status == "fail" and is_of_an_index):
        return finding
    words = ["gpuobj", "suggest", wanted.name, "--gpu", str(system.gpu.target)]
    words += ["--driver", str(system.software.driver)] if system.software.driver else []
    return finding._replace(command=command_line(*words) if is_plain(wanted.name) else None)


def _with_pins(finding: Finding, case: Case) -> Finding:
    if not finding.wants_other_build or not (pinning := case.environment.pinning(case.package)):
        return finding
    names = listed(each.name for each in pinning)
    verb = "pins" if len(pinning) == 1 else "pin"
    return finding._replace(
        remedy=f"{finding.remedy}; {names} {verb} this release, and must be replaced with it"
    )


def _clashes(cases: Sequence[Case], gpu: Gpu) -> Iterator[tuple[Case, Finding]]:
    """The loader gives both libraries one launch stub, and so one of them the other's code."""
    first: dict[str, tuple[CodeFile, Case]] = {}
    shared: dict[tuple[Case, str, str], list[CodeFile]] = {}
    for case in cases:
        for file in case.code:
            for name, images in file.exported.items():
                other, _ = first.setdefault(name, (file, case))
                if other is file or other.exported[name] == images or _NEVER_LAUNCHED in name:
                    continue
                if (
                    loading(gpu, images).fit.verdict
                    != loading(gpu, other.exported[name]).fit.verdict
                ):
                    shared.setdefault((case, file.path.name, other.path.name), []).append(file)
    reported = set[Case]()
    for (case, name, other_name), files in shared.items():
        if case not in reported and name != other_name:
            reported.add(case)
            kernels = counted(len(files), "kernel")
            reason = f"{name} and {other_name} both export {kernels}, built for different targets"
            remedy = (
                "if one program loads both, build them for the same targets or hide the kernels"
            )
            yield case, Finding("clash", reason, remedy, [files[0].path])


def _calling_libraries(case: Case, gpu: Gpu) -> Iterator[Finding]:
    own = (
        each for each in case.package.libraries.values() if not vendor_of_library(each.path.name)
    )
    needs = ((name, each.path) for each in own for name in needs_of(each))
    paths = [at for n, at in needs if (vendor_of_library(n) or vendor_of_driver(n)) == gpu.vendor]
    if paths and not case.package.is_platform:
        reason = f"has no kernels of its own, and calls {vendor_of(gpu).platform}'s libraries"
        yield Finding("no-kernels", reason, None, paths)
