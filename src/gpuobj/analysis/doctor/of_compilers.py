"""Packages that compile their kernels as they run, and whether their compilers know the GPU."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuobj.analysis.check.remedies import software_remedy
from gpuobj.analysis.doctor.answer import Code
from gpuobj.analysis.doctor.finding import Finding, System
from gpuobj.analysis.doctor.package import Package
from gpuobj.gpus import drivers
from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.fit import Fit
from gpuobj.gpus.image import Image
from gpuobj.gpus.libraries import compiler_library, is_assembler, stem_and_major, vendor_of_library
from gpuobj.gpus.vendors import VENDORS, vendor_of
from gpuobj.inventory.records import FileRecord
from gpuobj.model.kinds import Maker
from gpuobj.model.paths import NestedPath

_ASSEMBLER = "ptxas"
_MAKERS = {name: vendor.maker for vendor in VENDORS.values() for name in vendor.compilers}


class Compiler(NamedTuple):
    """A sign that a package compiles kernels when it runs."""

    name: str
    vendor: Maker | None
    """None for a package that ships the assembler, and so has a code generator of its own."""
    user: NestedPath
    linked: str | None = None
    """The library's name, if it is linked and not opened."""


class Release(NamedTuple):
    """Of CUDA."""

    major: int
    minor: int | None
    owner: Package | None = None

    def __str__(self) -> str:
        return f"CUDA {self.major}" + ("" if self.minor is None else f".{self.minor}")

    def knows(self, gpu: Gpu) -> bool:
        first = drivers.parse_version(drivers.first_toolkit(gpu.target)) or (0, 0)
        newest = self.major, first[1] if self.minor is None else self.minor
        return first <= newest and self.major <= (drivers.last_toolkit(gpu.target) or self.major)

    def output(self, gpu: Gpu) -> Image:
        return Image("cubin", str(gpu.target), toolkit=f"{self.major}.0")


def compilers_of(records: Sequence[FileRecord]) -> Iterator[Compiler]:
    """A compiler's own files do not count."""
    for record in records:
        path, linkage = record.path, record.linkage
        if is_assembler(path.name):
            yield Compiler(_ASSEMBLER, None, path)
        elif linkage and not compiler_library(path.name):
            for name in linkage.needed:
                if found := compiler_library(name):
                    yield Compiler(*found, path, name)
            if not vendor_of_library(path.name):
                yield from (
                    Compiler(name, _MAKERS[name], path) for name in linkage.loaded_compilers
                )


def releases_of(compiler: Compiler, user: Package, others: Sequence[Package]) -> list[Release]:
    """Those that it may get: its own, else any in the environment, else what the name says."""

    def is_it(name: str) -> bool:
        if compiler.linked:
            return name.lower().startswith(compiler.linked.lower())
        found = compiler_library(name)
        return found[0] == compiler.name if found else is_assembler(name) and not compiler.vendor

    def held_by(package: Package) -> list[Release]:
        stated = (
            record.linkage.compiler_version
            for record in package.binaries
            if record.linkage and record.linkage.compiler_version and is_it(record.path.name)
        )
        return [Release(*each, package) for each in map(drivers.parse_version, stated) if each]

    found = held_by(user)
    if compiler.vendor and not found:
        found = [each for package in others for each in held_by(package)]
    major = stem_and_major(compiler.linked or "")[1] if compiler.name == "nvrtc" else None
    if major and not found:
        # On Windows, 12.0 is written as 120.
        return [Release(major // 10 if major >= 100 else major, None)]
    return found


def unknown_gpu(
    package: Package, compiler: Compiler, releases: Sequence[Release], gpu: Gpu
) -> Finding | None:
    if not releases or any(each.knows(gpu) for each in releases):
        return None
    newest = max(releases, key=lambda each: (each.major, each.minor or 0))
    tool = vendor_of(gpu).compilers.get(compiler.name, compiler.name)
    target, last = gpu.target.architecture, drivers.last_toolkit(gpu.target)
    is_dropped = last is not None and newest.major > last
    needed = f"{last} or earlier" if is_dropped else f"{drivers.first_toolkit(gpu.target)} or later"
    holder = newest.owner or package
    return Finding(
        "compiler",
        f"{package} compiles with the {tool} of {newest}, which does not know {target}",
        f"install a release of {holder.subject} with the {tool} of CUDA {needed}",
        [compiler.user],
        wants_other_build=holder is package,
    )


def compiled_at_run_time(
    usable: Sequence[Compiler], releases: Sequence[Release], system: System
) -> Finding:
    """The `releases` are those that know the GPU."""
    gpu, software, vendor = system.gpu, system.software, vendor_of(system.gpu)
    paths = [each.user for each in usable]
    oldest = min(releases, key=lambda each: each.major, default=None)
    output = oldest.output(gpu) if oldest else None
    # A variable that switches PTX on or off may not concern what a compiler writes.
    plain = software._replace(jit_variable=None)
    fit = vendor.refusal(gpu, plain) or (
        output and vendor.under(plain, gpu, output, Fit("jit", ""))
    )
    if fit and fit.cause in ("driver", "runtime"):
        remedy = vendor.software_remedy(gpu, plain, [output] if output else [])
        code: Code = "driver" if fit.cause == "driver" else "runtime"
        return Finding(code, fit.reason, remedy or software_remedy([], gpu, plain), paths)
    tool = vendor.compilers.get(usable[0].name)
    how = f" with {tool}" if tool else ""
    checked = f"its compiler knows {gpu.target.architecture}" if releases else "not checked"
    reason = f"compiles its kernels{how} as it runs; {checked}"
    return Finding("runtime-compiled", reason, None, paths)
