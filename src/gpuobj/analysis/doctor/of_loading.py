"""Whether a package's libraries would load, and whose fault it is if not."""

from collections.abc import Iterator, Sequence

from gpuobj.analysis.doctor import of_metadata
from gpuobj.analysis.doctor.answer import Code
from gpuobj.analysis.doctor.environment import Environment
from gpuobj.analysis.doctor.finding import Finding
from gpuobj.analysis.doctor.installing import installer_of, reinstall_command
from gpuobj.analysis.doctor.of_search import Search
from gpuobj.analysis.doctor.package import Package, Part, is_bundled, is_module
from gpuobj.gpus.libraries import compiler_library, names_a_gpu, vendor_of_library
from gpuobj.gpus.vendors import VENDORS
from gpuobj.model.kinds import Maker
from gpuobj.model.wording import listed
from gpuobj.packages.library_search import Library
from gpuobj.packages.loader import Load, Problem
from gpuobj.packages.notes import is_shared_library

_LONGEST_SYMBOL = 60


class Loading:
    """For one part of a package, on one vendor's GPUs."""

    def __init__(
        self, package: Package, part: Part, environment: Environment, maker: Maker
    ) -> None:
        self._package, self._part, self._environment = package, part, environment
        self._maker, self._loader = maker, environment.loader
        self._ours = [each for each in part.libraries if self._is_ours(each)]
        self._search = Search(package, part, environment, maker)
        self._other_version = environment.other_version

    def _is_ours(self, library: Library) -> bool:
        makers = self._environment.makers_of.get(library)
        return bool(library.dynamic and makers and (self._maker in makers or makers == {None}))

    def findings(self) -> Iterator[Finding]:
        entries, has_fallback = self._entries()
        loads = {each: self._loader.load(each) for each in entries}
        if loads and not has_fallback and all(load.problems for load in loads.values()):
            entry = max(entries, key=lambda each: len(loads[each].needs))
            yield from self._explained(entry, loads[entry], loads[entry].problems)
            return
        yield from self._of_optional_parts(entries)
        yield from self._search.findings(loads, self._ours)

    def _entries(self) -> tuple[list[Library], bool]:
        """Those through which a program reaches the GPU, and whether it has others that do not."""
        part, ours = self._part, self._ours
        with_code = {file.path for file in part.code if file.targets}
        with_code = {path for path in with_code if not is_bundled(path)} or with_code
        leading = [each for each in ours if not with_code.isdisjoint(part.reach[each])]
        modules = list(filter(is_module, leading or ours))
        entries = modules or [each for each in ours if each.path in with_code] or part.roots(ours)
        others = (each for each in part.libraries if each not in self._environment.makers_of)
        rescuing = (
            is_module if self._package.has_modules else lambda each: not is_bundled(each.path)
        )
        return entries, not leading and any(map(rescuing, others))

    def _of_optional_parts(self, entries: Sequence[Library]) -> Iterator[Finding]:
        """Programs beside a Python package's libraries are its tests and tools."""
        used = [
            each
            for each in self._ours
            if is_shared_library(each.path.name) or not self._package.has_modules
        ]
        failing = [
            (entry, load, problems)
            for entry in dict.fromkeys([*entries, *self._part.roots(used)])
            if (load := self._loader.load(entry))
            if (
                problems := [
                    e for e in load.problems if entry in entries or self._concerns_the_gpu(e)
                ]
            )
        ]
        # Another version of a library shows a mismatch, where a mere absence may be a choice.
        failing.sort(
            key=lambda each: (
                not is_module(each[0]),
                not self._lacks_compiler(each[2]),
                self._is_absence(each[2]),
            )
        )
        for entry, load, problems in failing[:1]:
            is_essential = is_module(entry) and (
                self._lacks_compiler(problems) or any(map(self._is_for_other_release, problems))
            )
            for finding in self._explained(entry, load, problems):
                others = [each[0].path for each in failing[1:]]
                more = f"; nor will {listed((each.name for each in others), 2)}" if others else ""
                whole = finding._replace(reason=finding.reason + more, paths=[entry.path, *others])
                yield whole if is_essential else whole.as_optional()

    def _lacks_compiler(self, problems: Sequence[Problem]) -> bool:
        return any(compiler_library(name) for each in problems for name in each.names)

    def _is_for_other_release(self, problem: Problem) -> bool:
        """A package that was built on another release of its base fails as it is imported."""
        source = self._source_of(problem, self._package) if problem.kind == "symbol" else None
        return source is not None and source.has_modules

    def _is_absence(self, problems: Sequence[Problem]) -> bool:
        first = problems[0]
        return first.kind == "library" and not any(map(self._other_version, first.names))

    def _concerns_the_gpu(self, problem: Problem) -> bool:
        if problem.kind in ("library", "broken"):
            return any(map(names_a_gpu, problem.names))
        makers_of = self._environment.makers_of
        return any(each in makers_of or names_a_gpu(each.path.name) for each in problem.suspects)

    def _explained(
        self, entry: Library, load: Load, problems: Sequence[Problem]
    ) -> Iterator[Finding]:
        """Nothing where the package's own list already shows the fault."""
        problem = min(problems, key=lambda each: not self._concerns_the_gpu(each))
        user = self._environment.owner_of.get(problem.user, self._package)
        code: Code = (
            "missing-symbol" if problem.kind in ("symbol", "version") else "missing-library"
        )
        start = f"{entry.path.name} will not load: "
        start += "it" if problem.user is entry else problem.user.path.name
        finding = Finding(code, f"{start} {self._lack(problem, user)}", paths=[entry.path])
        if culprit := self._culprit(problem):
            if culprit[0] is not self._package:
                remedy, command = culprit[1].remedy, culprit[1].command
                yield finding._replace(remedy=remedy, command=command, cause=culprit[0])
            elif culprit[1].status != "fail":
                yield culprit[1]._replace(only_warns=False)
        elif strangers := self._search.strangers(load, [*problem.suspects, problem.user]):
            reason, remedy, command = self._search.against_variable(strangers[0], load)
            yield finding._replace(
                reason=f"{finding.reason}; {reason}", remedy=remedy, command=command
            )
        else:
            remedy, command = self._advice(problem, user)
            code = "damaged" if problem.kind == "broken" else code
            cause = None if user is self._package else user
            yield finding._replace(code=code, remedy=remedy, command=command, cause=cause)

    def _lack(self, problem: Problem, user: Package) -> str:
        if problem.kind == "broken":
            return f"needs {problem.names[0]}, which is damaged"
        if problem.kind == "library":
            names = sorted(problem.names, key=lambda name: self._other_version(name) is None)
            lack = f"needs {listed(names)}, which {'is' if len(names) == 1 else 'are'} not here"
            return f"{lack}; {other} is" if (other := self._other_version(names[0])) else lack
        names = [
            n if len(n) <= _LONGEST_SYMBOL else n[:_LONGEST_SYMBOL] + "…" for n in problem.names
        ]
        source = self._source_of(problem, user)
        if source is None and len(problem.suspects) != 1:
            return f"needs {listed(names, 1)}, which no library here has"
        return f"needs {listed(names, 1)}, which {source or problem.suspects[0].path} lacks"

    def _source_of(self, problem: Problem, user: Package) -> Package | None:
        """The package that should have given a symbol."""
        owners = {self._environment.owner_of.get(each) for each in problem.suspects}
        others = [each for each in owners if each and each is not user]
        unmet = set(map(self._environment.provider, self._environment.unmet_by(user)))
        likely = [each for each in others if each in unmet]
        likely = likely or [each for each in others if not each.is_platform] or others
        return likely[0] if len(likely) == 1 else None

    def _culprit(self, problem: Problem) -> tuple[Package, Finding] | None:
        """The package with a changed file or the CPU build that explains it, with that finding."""
        environment = self._environment
        paths = {each.path.unpacked for each in (*problem.suspects, problem.user)}
        for fault in environment.faults:
            is_missed = problem.kind == "library" and fault.path.name in problem.names
            is_suspect = fault.path.unpacked in paths and problem.kind != "library"
            finding = of_metadata.finding_of([fault], environment)
            if is_missed or (is_suspect and (fault.by or finding.status == "fail")):
                return environment.package_of[fault.owner], finding
        user = environment.owner_of.get(problem.user, self._package)
        for each in environment.linked_by(user) | environment.required_by(user):
            lacking = {name for _, name in of_metadata.lacking_gpu_libraries(each, environment)}
            if lacking & set(problem.names) and (found := of_metadata.cpu_build(each, environment)):
                return each, found
        return None

    def _advice(self, problem: Problem, user: Package) -> tuple[str, str | None]:
        environment = self._environment
        if problem.kind == "broken":
            owner = environment.owner_of.get(problem.suspects[0], user)
            return f"install {owner.subject} again", reinstall_command(owner, environment)
        if problem.kind == "library" and any(map(environment.other_python, problem.names)):
            return f"install a build of {user.subject} for Python {environment.python}", None
        source = self._source_of(problem, user)
        unmet = environment.unmet_by(user)
        if unmet := [each for each in unmet if source in (None, environment.provider(each))]:
            return of_metadata.meeting(user, unmet, environment)
        if problem.kind == "library":
            if any(vendor_of_library(n) and self._other_version(n) for n in problem.names):
                platform = VENDORS[self._maker].platform
                return f"install a build of {user.subject} for the {platform} here", None
            variable = environment.places.variable
            return f"install {problem.names[0]}, or add its folder to {variable}", None
        for stated in environment.requirements_on(source) if source else ():
            if stated in environment.unmet_by(by := environment.package_of[stated.by]):
                return of_metadata.meeting(by, [stated], environment)
        if source and source.is_platform and not environment.pinning(source):
            installer = installer_of(source, environment)
            return f"update {source.name}", installer.upgrade(source.name) if installer else None
        return f"install a build of {user.subject} made for {source or 'this system'}", None
