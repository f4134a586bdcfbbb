"""One package on one GPU: which of its files count, and all that is found about them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from gpuobj.analysis.doctor import of_code, of_compilers, of_metadata
from gpuobj.analysis.doctor.answer import Code
from gpuobj.analysis.doctor.builds import Build, matching, side_by_side
from gpuobj.analysis.doctor.environment import Environment
from gpuobj.analysis.doctor.finding import Finding, System
from gpuobj.analysis.doctor.gaps import coverage_of, is_held_back, is_misled
from gpuobj.analysis.doctor.installing import reinstall_command
from gpuobj.analysis.doctor.of_compilers import Compiler, Release, compilers_of
from gpuobj.analysis.doctor.of_loading import Loading
from gpuobj.analysis.doctor.package import (
    Package,
    Part,
    is_bundled,
    is_for_other_python,
    is_module,
    kernels_in,
)
from gpuobj.gpus.image import Image
from gpuobj.gpus.libraries import hip_major, is_profiler, portable_api, vendor_of_library
from gpuobj.gpus.rocm import spelled
from gpuobj.gpus.vendors import VENDORS, vendor_of
from gpuobj.inventory.code_files import CodeFile, is_never_loaded, wrong_cpu
from gpuobj.inventory.serving import needed_images, portions
from gpuobj.model.kinds import Maker, is_foreign

_MOST_STRAY_KERNELS = 8


@dataclass(eq=False)
class Case:
    package: Package
    environment: Environment
    code: list[CodeFile]
    """The files that were judged."""
    findings: list[Finding]
    """The worst first."""
    images: list[Image]
    """Those that the GPU needs."""
    note: str | None = None

    def revise(self, findings: Sequence[Finding]) -> None:
        """Of findings with one status, the earlier stays first."""
        self.findings = sorted(findings, key=lambda each: each.rank)


def diagnose(package: Package, environment: Environment, system: System) -> Case:
    whole = _loadable(package)
    stale = {e.path for e in whole.libraries if is_for_other_python(e, environment.python)}
    part, notes = whole.without(stale), []
    for builds in side_by_side(record.path for record in part.binaries if record.linkage):
        chosen, how = _chosen_build(builds, package, part, environment, system)
        part = part.without({path for each in builds for path in each.paths} - chosen.paths)
        if any(file.path in chosen.paths and file.concerns(system.gpu) for file in part.code):
            notes.append(f"judged by its {chosen.label} build, {how}")
    examination = _Examination(package, part, environment, system)
    case = Case(package, environment, examination.ours or part.code, [], examination.images())
    case.note = next(iter(notes), None)
    found = examination.findings()
    if stale and environment.is_for_gpus(package) and not any(map(is_module, part.libraries)):
        reason = f"{min(each.name for each in stale)} is not for Python {environment.python}"
        command = reinstall_command(package, environment)
        found.insert(
            0, Finding("damaged", reason, f"install {package.subject} again", [*stale], command)
        )
    case.revise(found)
    return case


def _loadable(package: Package) -> Part:
    """Without linker input, code for Vulkan, and a profiler that it only bundles."""
    code = [
        file
        for file in package.code
        if (file.lacks_device_link or not file.is_link_only)
        and any(not is_foreign(image.vendor) for image in file.images)
    ]
    whole = Part(code, package.binaries, list(package.libraries.values()))
    own = whole.without({each.path for each in package.binaries if is_profiler(each.path.name)})
    loaded = [file for file in own.code if not is_never_loaded(file.path)]
    if loaded or any(compilers_of(own.binaries)):
        return Part(loaded, own.binaries, own.libraries)
    return Part(own.code or code, whole.binaries, whole.libraries)


def _chosen_build(
    builds: list[Build], package: Package, part: Part, environment: Environment, system: System
) -> tuple[Build, str]:
    """The one that matches the environment's CUDA or ROCm, else the best."""
    vendor = vendor_of(system.gpu)
    given = vendor.given_release(system.software)
    matches = matching(
        builds, vendor.maker, {given} if given else environment.runtimes(vendor.maker)
    )

    def rank(build: Build) -> tuple[object, ...]:
        alone = part.without({r.path for r in part.binaries} - build.paths)
        found = _Examination(package, alone, environment, system).of_its_files()
        worst = min(found, key=lambda each: each.rank, default=None)
        is_ours = worst is not None and worst.code != "other-vendor"
        is_native = any(each.code in ("native", "specialised") for each in found)
        major, minor = build.platform[1] if build.platform else (0, 0)
        return is_ours, worst.rank if worst else -1, is_native, major, minor or 0, build.label

    how = f"which matches the {vendor.platform} here" if matches else f"the best of {len(builds)}"
    candidates = matches or builds
    return candidates[0] if len(candidates) == 1 else max(candidates, key=rank), how


class _Examination:
    def __init__(
        self, package: Package, part: Part, environment: Environment, system: System
    ) -> None:
        self._package, self._part, self._environment = package, part, environment
        self._system, self._gpu, self._software = system, system.gpu, system.software
        self.ours = [file for file in part.code if file.concerns(self._gpu)]
        if self._are_stray(self.ours):
            self.ours = []
        # A library with the other vendor's kernels is that vendor's build, whatever it names.
        theirs = {file.path for file in part.code} - {file.path for file in self.ours}
        self._compilers = list(compilers_of([r for r in part.binaries if r.path not in theirs]))
        self._usable = [each for each in self._compilers if each.vendor in (None, self._gpu.vendor)]

    def _are_stray(self, files: Sequence[CodeFile]) -> bool:
        """Shared sources leave a few lines of PTX in a build for another vendor."""
        units = [unit for file in files for unit in file.units if unit.concerns(self._gpu)]
        is_text = all(u.is_pool and {i.kind for i in u.images} == {"ptx"} for u in units)
        count = sum(group.count for unit in units for group in unit.groups)
        is_slight = is_text and count <= _MOST_STRAY_KERNELS and all(f.linkage for f in files)
        return is_slight and bool(self._other_makers)

    @cached_property
    def _other_makers(self) -> set[Maker | None]:
        held = {image.vendor for file in self._part.code for image in file.images}
        needs = (n for each in self._part.binaries if each.linkage for n in each.linkage.needed)
        makers = held | set(map(vendor_of_library, needs))
        return {each for each in makers - {None, self._gpu.vendor} if not is_foreign(each)}

    def findings(self) -> list[Finding]:
        package, environment = self._package, self._environment
        found = list(of_metadata.file_findings(package, environment))
        if cpu_build := of_metadata.cpu_build(package, environment):
            return [*found, cpu_build]
        is_damaged = any(each.code == "damaged" for each in found)
        found += (
            each for each in self.of_its_files() if not is_damaged or each.code != "unreadable"
        )
        is_explained = any(each.code in ("missing-library", "missing-symbol") for each in found)
        if unmet := environment.unmet_by(package):
            finding = of_metadata.unmet_finding(package, unmet, environment)
            found.insert(len(found) if is_explained else 0, finding)
        return found

    def of_its_files(self) -> list[Finding]:
        found = list(self._of_code() if self.ours else self._without_code())
        if any(each.code == "other-vendor" for each in found):
            return self._beside_portable_code(found)
        if self._environment.is_for_gpus(self._package):
            loading = Loading(self._package, self._part, self._environment, self._gpu.vendor)
            of_loading = list(map(self._in_a_module, loading.findings()))
            # What would not run on this GPU is not mended by making it load.
            found = [*found, *of_loading] if _fails(found) else [*of_loading, *found]
        return self._beside_portable_code([*self._wrong_cpu(), *found] if found else [])

    def _in_a_module(self, finding: Finding) -> Finding:
        if finding.code != "missing-library" or not self._environment.may_be_a_module:
            return finding
        return finding._replace(only_warns=True)

    def images(self) -> list[Image]:
        """Less the PTX where most kernels have machine code, since that is seldom needed."""
        found = [each for file in self.ours for each in portions(file.units, self._gpu)]
        if not of_code.is_mostly_jit(found):
            found = [each for each in found if each.fit.verdict == "native"]
        releases = [] if self.ours else self._knowing_releases()
        oldest = sorted(releases, key=lambda each: each.major)[:1]
        outputs = [each.output(self._gpu) for each in oldest]
        return [*dict.fromkeys(needed_images(found, self._gpu)), *outputs]

    def _entries(self) -> list[list[CodeFile]]:
        """The package's own code, as each way into it brings it together."""
        if self._package.is_platform:
            return [self.ours]
        own = [file for file in self.ours if not is_bundled(file.path)] or self.ours
        hosts = {each.path: each for each in self._part.libraries}
        roots = self._part.roots([hosts[file.path] for file in own if file.path in hosts])
        linked = ([file for file in own if file.path in self._part.reach[each]] for each in roots)
        loose = [file for file in own if file.path not in hosts]
        # A few loose kernels, such as samples, do not stand in for the libraries.
        is_slight = roots and kernels_in(loose) <= min(_MOST_STRAY_KERNELS, kernels_in(own) // 10)
        return [*linked, *([loose] if loose and not is_slight else [])]

    def _is_unserved(self, files: Sequence[CodeFile], *, is_alone: bool) -> bool:
        coverage = coverage_of(files, self._gpu)
        # What a toolkit that has dropped the GPU leaves for it is a few lines of old PTX.
        is_dropped = of_code.dropped_by_toolkit(self._package, of_code.cuda_major(files), self._gpu)
        is_left_out = bool(is_dropped and coverage.lacks_some)
        missing = (each for gap in coverage.gaps for each in gap.missing)
        # A little PTX in one library does not make up for another that it links and that has none.
        lacks_library = not self._package.is_platform and any(
            gap.is_whole_file for gap in coverage.gaps
        )
        is_unserved = coverage.is_unserved or (
            coverage.is_scant and (lacks_library or not is_alone)
        )
        return is_unserved or is_left_out or is_misled(missing, self._gpu)

    def _of_code(self) -> Iterator[Finding]:
        package, files, gpu, software = self._package, self.ours, self._gpu, self._software
        if pruned := self._pruned():
            yield pruned
        coverage = coverage_of(files, gpu)
        doubts = of_code.left_open(package, files, coverage, gpu, software)
        unread = [each for each in doubts if each.code == "unreadable"]
        entries = self._entries()
        served = [
            each for each in entries if not self._is_unserved(each, is_alone=len(entries) == 1)
        ]
        if not served and not unread and not pruned:
            own = list({file.path: file for each in entries for file in each}.values())
            yield of_code.no_code(package, own, gpu)
        if blocked := of_code.held_back(package, files, gpu, software):
            works = any(not is_held_back(each, gpu, software) for each in served)
            yield blocked.as_optional() if works else blocked
        yield from self._other_hip_runtime()
        yield from unread
        if served and coverage.gaps and not pruned:
            yield of_code.gap(package, coverage.gaps, gpu)
        yield from (each for each in doubts if each.code != "unreadable")
        if served:
            linked = [each for each in self._usable if each.linked or not each.vendor]
            yield from (each.as_optional() for each in self._unknown_to(linked))
            yield self._served(has_other_kernels=coverage.has_other_kernels)

    def _pruned(self) -> Finding | None:
        reinstall = reinstall_command(self._package, self._environment)
        return of_code.pruned(self._package, self.ours, self._gpu, reinstall)

    def _other_hip_runtime(self) -> Iterator[Finding]:
        """The number in the name of HIP's library is the major version of its ROCm."""
        given, package = self._software.rocm, self._package
        links = ((file, name) for file in self.ours if file.linkage for name in file.linkage.needed)
        for file, name in links:
            major = hip_major(name)
            if given and major and major != given[0] and not self._environment.has_library(name):
                reason = f"{package} links {name} of ROCm {major}, not of {spelled(given)}"
                remedy = f"install {of_code.a_build_of(package, f'ROCm {given[0]}')}"
                if major > given[0]:
                    remedy += f", or update ROCm to {major}.0 or later"
                code: Code = "runtime" if major > given[0] else "missing-library"
                yield Finding(code, reason, remedy, [file.path])
                return

    def _served(self, *, has_other_kernels: bool) -> Finding:
        found = [p for file in self.ours for p in portions(file.units, self._gpu, self._software)]
        return of_code.served(found, self._gpu, has_other_kernels=has_other_kernels)

    def _without_code(self) -> Iterator[Finding]:
        package, gpu, usable = self._package, self._gpu, self._usable
        if pruned := self._pruned():
            yield pruned
        others = [VENDORS[each] for each in self._other_makers if each]
        if package.is_platform and others and all(each.comes_with_cpus for each in others):
            return
        if self._part.code and not any(each.vendor for each in usable):
            yield of_code.other_vendor(package, gpu, self._other_makers)
        elif usable and (unknown := self._unknown_to(usable)):
            yield from unknown
        elif usable:
            yield of_compilers.compiled_at_run_time(usable, self._knowing_releases(), self._system)
        elif any(each.linked for each in self._compilers):
            makers = {each.vendor for each in self._compilers}
            yield of_code.other_vendor(package, gpu, makers, "compiles only for")

    def _releases(self, compiler: Compiler) -> list[Release]:
        if not vendor_of(self._gpu).has_versioned_compilers:
            return []
        return of_compilers.releases_of(compiler, self._package, self._environment.packages)

    def _knowing_releases(self) -> list[Release]:
        found = (each for compiler in self._usable for each in self._releases(compiler))
        return [each for each in found if each.knows(self._gpu)]

    def _unknown_to(self, compilers: Sequence[Compiler]) -> list[Finding]:
        """One compiler that may know the GPU is enough."""
        found = [
            of_compilers.unknown_gpu(self._package, each, self._releases(each), self._gpu)
            for each in compilers
        ]
        # One that it only names may never be opened, and counts only if it is known to be there.
        is_open = any(
            not f and (c.linked or self._releases(c)) for f, c in zip(found, compilers, strict=True)
        )
        return [] if is_open else list(filter(None, found))[:1]

    def _beside_portable_code(self, found: list[Finding]) -> list[Finding]:
        """A Vulkan or OpenCL back end works on any vendor's GPU."""
        if (api := self._portable_api()) is None:
            return found
        if not found or any(each.code == "other-vendor" for each in found):
            return [Finding("runtime-compiled", f"has a back end for {api}; not checked")]
        return [
            each._replace(reason=f"{each.reason}; its {api} back end may work", only_warns=True)
            if each.code == "no-code" and each.wants_other_build
            else each
            for each in found
        ]

    def _portable_api(self) -> str | None:
        """Many libraries name a portable API in code that they never use."""
        code = (f for f in self._package.code if any(is_foreign(i.vendor) for i in f.images))
        with_shaders = {file.path for file in code}
        makers = {image.vendor for file in self._package.code for image in file.images}
        # SYCL reaches its own vendor's driver through OpenCL.
        if any(VENDORS[each].portable_kinds for each in makers if each in VENDORS):
            return None
        for record in self._part.binaries:
            linkage, name = record.linkage, record.path.name.lower()
            if linkage and not portable_api(name):
                for api in filter(None, map(portable_api, (*linkage.needed, *linkage.opened))):
                    is_linked = api in map(portable_api, linkage.needed)
                    if is_linked or record.path in with_shaders or api.lower() in name:
                        return api
        return None

    def _wrong_cpu(self) -> Iterator[Finding]:
        """A package may bundle tools for several CPUs, so one that fits is enough."""
        hosts = [file.linkage for file in self.ours if file.linkage]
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


def _fails(found: Sequence[Finding]) -> bool:
    return any(each.status == "fail" for each in found)
