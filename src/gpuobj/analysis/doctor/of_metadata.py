"""What the packages' own lists and requirements show to be wrong."""

import re
from collections.abc import Iterator, Sequence

from gpuobj.analysis.doctor.environment import Environment
from gpuobj.analysis.doctor.finding import Finding
from gpuobj.analysis.doctor.installing import folder_installer, installer_of, reinstall_command
from gpuobj.analysis.doctor.package import Package, needs_of
from gpuobj.gpus.libraries import is_vendors_package, names_a_gpu, vendor_of_library
from gpuobj.model.wording import listed
from gpuobj.packages.integrity import FileFault
from gpuobj.packages.requirements import Stated, only_elsewhere

_CPU = re.compile(r"(?<![a-z])cpu(?![a-z])")


def file_findings(package: Package, environment: Environment) -> Iterator[Finding]:
    by_kind: dict[object, list[FileFault]] = {}
    for fault in environment.faults:
        if environment.package_of[fault.owner] is package:
            by_kind.setdefault((fault.kind, fault.by), []).append(fault)
    for faults in by_kind.values():
        is_of_note = any(names_a_gpu(each.path.name) for each in faults)
        # The sign that it is for GPUs may have been in the file that was lost.
        related = (package, *environment.required_by(package))
        if is_of_note or any(map(environment.is_for_gpus, related)):
            yield finding_of(faults, environment)


def finding_of(faults: Sequence[FileFault], environment: Environment) -> Finding:
    """They are of one kind and one owner."""
    first, paths = faults[0], [each.path for each in faults]
    package, names = environment.package_of[first.owner], listed(each.name for each in paths)
    if first.by is not None:
        other = environment.package_of[first.by]
        did = "replaced" if first.kind == "overwritten" else "may have replaced"
        remedy, command = _keeping_one(package, other, environment)
        reason = f"{other} {did} {names} of {package}"
        return Finding("overwritten", reason, remedy, paths, command, first.kind == "contested")
    is_one = len(paths) == 1
    is_cut = any(
        each.is_broken or not each.size for each in map(package.libraries.get, paths) if each
    )
    is_unloadable = first.kind == "gone" or is_cut or any(p not in package.libraries for p in paths)
    what = (
        "gone" if first.kind == "gone" else "cut short" if is_cut else "changed since the install"
    )
    reason = f"{names} of {package} {'is' if is_one else 'are'} {what}"
    remedy, command = f"install {package.name} again", reinstall_command(package, environment)
    return Finding("damaged", reason, remedy, paths, command, not is_unloadable)


def _keeping_one(own: Package, other: Package, environment: Environment) -> tuple[str, str | None]:
    """Removing either takes the shared files along, so the other has to be installed again."""
    needs_own, needs_other = map(environment.requirements_on, (own, other))
    if needs_other and environment.is_for_gpus(other):
        if needs_own:
            users = listed(dict.fromkeys(each.by.name for each in (*needs_own, *needs_other)))
            return f"give {users} separate environments, since both packages are required", None
        own, other = other, own
    installer, again = installer_of(other, environment), reinstall_command(own, environment)
    removal = installer.remove(other.name) if installer else None
    command = f"{removal} && {again}" if removal and again else None
    return f"remove {other.name}, then install {own.name} again", command


def unmet_finding(package: Package, unmet: Sequence[Stated], environment: Environment) -> Finding:
    def state(stated: Stated) -> str:
        found = environment.provider(stated)
        return f"{stated} ({found.version if found else 'none'} is here)"

    reason = f"{package} requires {listed(map(state, unmet), 2)}"
    remedy, command = meeting(package, unmet, environment)
    return Finding("version", reason, remedy, command=command)


def meeting(
    package: Package, unmet: Sequence[Stated], environment: Environment
) -> tuple[str, str | None]:
    """The remedy and the command. Neither goes against what another package requires."""
    wanted = list(unmet)
    for stated in unmet:
        found = environment.provider(stated)
        others = [e for e in environment.requirements_on(found) if e not in unmet] if found else []
        if found and (against := next((e for e in others if _conflict(stated, e)), None)):
            remedy = f"install a release of {package.name} that accepts {found}"
            return f"{remedy}, which {against.by.name} requires", None
        wanted += [] if stated.pin else [each for each in others if each.versions]
    providers = list(filter(None, map(environment.provider, unmet)))
    installer = installer_of(package, environment, providers)
    if not (installer or providers):
        installer = folder_installer(package, environment)
    # A build with a local version came from an index that is not known here.
    versions = [*(each.version for each in (package, *providers)), *(each.pin for each in unmet)]
    is_usual = not any("+" in (each or "") for each in versions)
    command = (
        installer.install(*dict.fromkeys(map(str, wanted))) if installer and is_usual else None
    )
    return f"install {listed(map(str, unmet), 2)}", command


def _conflict(one: Stated, other: Stated) -> bool:
    """Two ranges that meet do so at a bound, or just above one."""
    bounds = re.findall(r"\d+(?:\.\d+)*", f"{one.versions} {other.versions} 0")
    tried = [version for each in bounds for version in (each, f"{each}.0.0.1")]
    tried += filter(None, (one.pin, other.pin))
    return not any(one.allows(each) and other.allows(each) for each in tried)


def cpu_build(package: Package, environment: Environment) -> Finding | None:
    has_code = any(file.targets for file in package.code)
    if has_code or not (sign := _sign_of_cpu_build(package, environment)):
        return None
    name = package.name.removesuffix("-cpu")
    remedy = f"install a GPU build of {name}" + (" in its place" if name != package.name else "")
    return Finding("cpu-build", f"{package} is a CPU build: {sign}", remedy)


def _sign_of_cpu_build(package: Package, environment: Environment) -> str | None:
    if package.is_folder:
        return None
    if _CPU.search((package.version or "").partition("+")[2]):
        return "its version says so"
    if not package.libraries:
        return None
    if package.name.endswith("-cpu"):
        return "its name says so"
    for each in package.distributions:
        if _CPU.search(each.build):
            return f"conda calls it {each.build}"
        if not environment.is_for_gpus(package) and only_elsewhere(
            each, environment.markers, is_vendors_package
        ):
            return "it requires GPU libraries only on another platform"
    if lacking := next(lacking_gpu_libraries(package, environment), None):
        return f"it lacks {lacking[1]}, which {lacking[0].subject} links"
    return None


def lacking_gpu_libraries(
    package: Package, environment: Environment
) -> Iterator[tuple[Package, str]]:
    """What its dependants link, such as `libfoo_cuda.so` beside its own `libfoo_cpu.so`."""
    stems = {re.split(r"[_.]", path.name.lower())[0] for path in package.libraries} - {"", "lib"}
    if environment.is_for_gpus(package) or not environment.is_whole:
        return
    for library in environment.makers_of:
        user = environment.owner_of[library]
        for name in needs_of(library):
            is_its = name.partition("_")[0] in stems and names_a_gpu(name)
            if not is_its or vendor_of_library(name) or environment.has_library(name):
                continue
            if package in environment.linked_by(user) | environment.required_by(user):
                yield user, name
