"""One package on one GPU: which of its files count, and the finding that matters most."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gpuobj.analysis.check.remedies import software_remedy
from gpuobj.analysis.doctor import findings
from gpuobj.analysis.doctor.answer import WORST_FIRST, Code, PackageDiagnosis, status_of
from gpuobj.analysis.doctor.builds import Build, matching, side_by_side
from gpuobj.analysis.doctor.findings import Finding, a_build_of
from gpuobj.analysis.doctor.gaps import coverage_of
from gpuobj.analysis.doctor.installation import Installation, Package, Version
from gpuobj.analysis.doctor.libraries import (
    Compiler,
    compilers_of,
    hip_major,
    is_profiler,
    vendor_of_library,
)
from gpuobj.gpus import drivers
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.fit import Fit
from gpuobj.gpus.image import Image
from gpuobj.gpus.rocm import spelled
from gpuobj.gpus.software import Software
from gpuobj.gpus.vendors import VENDORS, vendor_of
from gpuobj.inventory.code_files import CodeFile, is_never_loaded, wrong_cpu
from gpuobj.inventory.records import FileRecord
from gpuobj.inventory.serving import portions
from gpuobj.model.kinds import is_foreign
from gpuobj.model.paths import NestedPath
from gpuobj.model.wording import listed


class System(NamedTuple):
    gpu: Gpu
    software: Software
    cpu: str | None = None
    """This computer's, where the GPU was detected."""
    has_library: Callable[[str], bool] = lambda name: False
    """Whether the system provides it, outside the inputs."""


class _Part(NamedTuple):
    """The files of a package that a program would load."""

    code: list[CodeFile]
    binaries: list[FileRecord]

    def without(self, paths: set[NestedPath]) -> "_Part":
        return _Part(
            [file for file in self.code if file.path not in paths],
            [record for record in self.binaries if record.path not in paths],
        )


def diagnose(package: Package, whole: Installation, system: System) -> PackageDiagnosis | None:
    """None for a package that has nothing to do with this GPU."""
    part, notes = _loadable(package), []
    for builds in side_by_side(record.path for record in part.binaries if record.linkage):
        chosen, how = _chosen_build(builds, package, part, whole, system)
        part = _only(chosen, builds, part)
        notes.append(f"judged by its {chosen.label} build, {how}")
    finding = _Examination(package, part, whole, system).finding()
    if finding is None:
        return None
    paths = [*finding.paths, *(file.path for file in part.code if file.concerns(system.gpu))]
    return PackageDiagnosis(
        name=package.name,
        version=package.version,
        status=status_of(finding.code),
        code=finding.code,
        reason="; ".join([finding.reason, *notes[:1]]),
        remedy=finding.remedy,
        files=[str(path) for path in dict.fromkeys(paths or [file.path for file in part.code])],
    )


def _loadable(package: Package) -> _Part:
    """Without linker input, code for Intel or Vulkan, and a profiler that it only bundles."""
    code = [
        file
        for file in package.code
        if (file.lacks_device_link or not file.is_link_only)
        and any(not is_foreign(image.vendor) for image in file.images)
    ]
    binaries = [each for each in package.binaries if not is_profiler(each.path.name)]
    own = [file for file in code if not is_profiler(file.path.name)]
    loaded = [file for file in own if not is_never_loaded(file.path)]
    if loaded or _compilers(binaries):
        return _Part(loaded, binaries)
    return _Part(own or code, package.binaries)


def _compilers(binaries: Sequence[FileRecord]) -> list[Compiler]:
    return compilers_of((record.path.name, record) for record in binaries)


def _only(chosen: Build, builds: Sequence[Build], part: _Part) -> _Part:
    return part.without({path for build in builds if build != chosen for path in build.paths})


def _chosen_build(
    builds: list[Build], package: Package, part: _Part, whole: Installation, system: System
) -> tuple[Build, str]:
    """The one that matches the environment's CUDA or ROCm, else the best."""
    vendor = vendor_of(system.gpu)
    given = vendor.given_release(system.software)
    installed: set[Version] = {given} if given else whole.runtimes(vendor.maker, package)
    matches = matching(builds, vendor.maker, installed)

    def rank(build: Build) -> tuple[object, ...]:
        alone = part.without({r.path for r in part.binaries} - build.paths)
        finding = _Examination(package, alone, whole, system).finding()
        is_ours = finding is not None and finding.code != "other-vendor"
        status = WORST_FIRST.index(status_of(finding.code)) if finding else -1
        is_native = finding is not None and finding.code in ("native", "specialised")
        major, minor = build.platform[1] if build.platform else (0, 0)
        return is_ours, status, is_native, major, minor or 0, build.label

    how = f"which matches the {vendor.platform} here" if matches else f"the best of {len(builds)}"
    return max(matches or builds, key=rank), how


class _Examination:
    def __init__(self, package: Package, part: _Part, whole: Installation, system: System) -> None:
        self._package, self._part, self._whole, self._system = package, part, whole, system
        self._gpu, self._software = system.gpu, system.software
        self._ours = [file for file in part.code if file.concerns(self._gpu)]
        # A library with the other vendor's kernels is that vendor's build, whatever it names.
        theirs = {file.path for file in part.code if not file.concerns(self._gpu)}
        self._compilers = _compilers([each for each in part.binaries if each.path not in theirs])
        self._providers = whole.providers(package)

    def finding(self) -> Finding | None:
        found = [*self._of_code(), *self._missing_libraries()]
        if found:
            found = [*self._wrong_cpu(), *found]
        return min(found, key=lambda each: WORST_FIRST.index(status_of(each.code)), default=None)

    def _of_code(self) -> Iterator[Finding]:
        """Of findings with one status, the first is the one to report."""
        package, files, gpu = self._package, self._ours, self._gpu
        if pruned := findings.pruned(package, files, gpu):
            yield pruned
        if not files:
            yield from self._without_code()
            return
        coverage = coverage_of(files, gpu)
        doubts = findings.left_open(package, files, coverage, gpu, self._software)
        # What a toolkit that has dropped the GPU leaves for it is a few lines of old PTX.
        is_dropped = findings.dropped_by_toolkit(package, findings.cuda_major(files), gpu)
        is_unserved = coverage.is_unserved or (is_dropped and coverage.gaps)
        if is_unserved and not any(each.code == "unreadable" for each in doubts):
            yield findings.no_code(package, files, gpu)
        if blocked := findings.held_back(package, files, gpu, self._software):
            yield blocked
        yield from self._other_hip_runtime()
        yield from (each for each in doubts if each.code == "unreadable")
        if coverage.gaps:
            yield findings.gap(package, coverage.gaps, gpu)
        yield from doubts
        yield self._served(has_other_kernels=coverage.has_other_kernels)

    def _other_hip_runtime(self) -> Iterator[Finding]:
        """The number in the name of HIP's library is the major version of its ROCm."""
        given, package = self._software.rocm, self._package
        links = (
            (file, name) for file in self._ours if file.linkage for name in file.linkage.needed
        )
        for file, name in links:
            major = hip_major(name)
            if given and major and major != given[0] and name.lower() not in self._providers:
                reason = f"{package} links {name} of ROCm {major}, not of {spelled(given)}"
                remedy = f"install {a_build_of(package, f'ROCm {given[0]}')}"
                if major > given[0]:
                    remedy += f", or update ROCm to {major}.0 or later"
                code: Code = "runtime" if major > given[0] else "missing-library"
                yield Finding(code, reason, remedy, [file.path])

    def _served(self, *, has_other_kernels: bool) -> Finding:
        found = [p for file in self._ours for p in portions(file.units, self._gpu, self._software)]
        served = [each for each in found if each.fit.serves]
        target = self._gpu.target.architecture
        conditions = {text for p in served for text in (p.fit.condition, *p.fit.provisos) if text}
        ending = "".join(f", if {text}" for text in sorted(conditions))
        compiled = sum(each.group.count for each in served if each.fit.verdict == "jit")
        is_mostly_jit = 2 * compiled > sum(each.group.count for each in served)
        if has_other_kernels:
            how = f"compiled at load for {target}" if is_mostly_jit else f"built for {target}"
            return Finding("specialised", f"{how}; also has kernels for other GPUs{ending}")
        if any(each.fit.verdict == "jit" for each in served):
            what = "is" if is_mostly_jit or not compiled else "is in part"
            return Finding("jit", f"{what} compiled at load, so its first start is slower{ending}")
        return Finding("native", f"has machine code for {target}{ending}")

    def _without_code(self) -> Iterator[Finding]:
        package, gpu = self._package, self._gpu
        usable = [each for each in self._compilers if each.vendor in (None, gpu.vendor)]
        if self._part.code and not any(each.vendor for each in usable):
            makers = {image.vendor for file in self._part.code for image in file.images}
            yield findings.other_vendor(package, gpu, makers)
        elif usable:
            yield self._compiled_at_run_time(usable)
        elif any(each.is_linked for each in self._compilers):
            makers = {each.vendor for each in self._compilers}
            yield findings.other_vendor(package, gpu, makers, "compiles only for")

    def _compiled_at_run_time(self, usable: Sequence[Compiler]) -> Finding:
        package, gpu, software = self._package, self._gpu, self._software
        paths = [each.path for each in self._part.binaries if _compilers([each])]
        major = min((each.cuda_major for each in usable if each.cuda_major), default=None)
        if dropped := findings.dropped_by_toolkit(package, major, gpu):
            return dropped._replace(paths=paths)
        output = Image("cubin", str(gpu.target), toolkit=f"{major}.0")
        vendor = vendor_of(gpu)
        fit = vendor.refusal(gpu, software) or (
            major and vendor.under(software, gpu, output, Fit("jit", ""))
        )
        if fit and fit.cause in ("driver", "runtime"):
            need = drivers.minimum_driver(output) if major else None
            remedy = software_remedy([], gpu, software)
            remedy = remedy or (need and f"update the driver to {need.at_least} or later")
            return Finding(
                "driver" if fit.cause == "driver" else "runtime", fit.reason, remedy, paths
            )
        tool = vendor.compilers.get(usable[0].name)
        how = f" with {tool}" if tool else ""
        return Finding(
            "runtime-compiled", f"compiles its kernels{how} as it runs; not checked", None, paths
        )

    def _missing_libraries(self) -> Iterator[Finding]:
        whole, vendor = self._whole, self._gpu.vendor
        needs = (
            (name, record.path)
            for record in self._part.binaries
            for name in (record.linkage.needed if record.linkage and whole.is_environment else ())
            if vendor_of_library(name) == vendor and name.lower() not in self._providers
        )
        missing = [(name, path) for name, path in needs if not self._system.has_library(name)]
        if not missing:
            return
        others = {name: self._other_version(name) for name, _ in missing}
        # Another version of a library shows a mismatch, where a mere absence may be a choice.
        names = sorted(others, key=lambda name: (others[name] is None, name))
        reason = f"it links {listed(names)}, which {'is' if len(names) == 1 else 'are'} not here"
        remedy = "if it needs that part, install what is missing"
        if other := others[names[0]]:
            reason += f"; {other} is"
            platform = VENDORS[vendor].platform
            remedy = f"install a build of {self._package.subject} for the {platform} here"
        yield Finding("missing-library", reason, remedy, [path for _, path in missing])

    def _other_version(self, library: str) -> str | None:
        stem = library.lower().partition(".so")[0] + ".so."
        return min((name for name in self._providers if name.startswith(stem)), default=None)

    def _wrong_cpu(self) -> Iterator[Finding]:
        """A package may bundle tools for several CPUs, so one that fits is enough."""
        hosts = [file.linkage for file in self._ours if file.linkage]
        hosts = hosts or [record.linkage for record in self._part.binaries if record.linkage]
        cpus, own = sorted({each.cpu for each in hosts if each.cpu}), self._system.cpu
        if own and cpus and own not in cpus:
            reason, wanted = f"this computer's CPU is {own}", own
        elif cpus and all(wrong_cpu(each, self._gpu) for each in hosts if each.cpu):
            reason, wanted = f"{self._gpu.name} comes only with an Arm CPU", "aarch64"
        else:
            return
        reason = f"{self._package} is built for {cpus[0]}, and {reason}"
        yield Finding("wrong-cpu", reason, f"install the {wanted} build of {self._package.subject}")
