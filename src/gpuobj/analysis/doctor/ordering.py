"""The rows of one GPU: failures first, and those with one cause under the package to mend."""

from collections import Counter
from collections.abc import Sequence

from gpuobj.analysis.doctor.answer import WORST_FIRST, PackageDiagnosis, PackageFinding
from gpuobj.analysis.doctor.diagnosis import Case
from gpuobj.analysis.doctor.finding import Finding
from gpuobj.analysis.doctor.together import helpers_of


def in_order(cases: Sequence[Case]) -> list[PackageDiagnosis]:
    rows = {case: _row_of(case) for case in cases if case.findings}
    _group_under_pullers(rows)
    by_package = {case.package: row for case, row in rows.items()}
    for case, row in rows.items():
        cause = case.findings[0].cause
        if cause in by_package and by_package[cause].status in ("fail", row.status):
            row.caused_by = by_package[cause].name
    homes = Counter(row.name for row in rows.values())
    for case, row in rows.items():
        if homes[row.name] > 1:
            row.reason += f"; in {case.package.home or 'the input itself'}"
    followers = Counter(row.pulled_in_by or row.caused_by for row in rows.values())

    def key(row: PackageDiagnosis) -> tuple[object, ...]:
        leader = row.pulled_in_by or row.caused_by or row.name
        return (
            WORST_FIRST.index(row.status),
            -followers[leader],
            leader,
            leader != row.name,
            row.name,
        )

    return sorted(rows.values(), key=key)


def _row_of(case: Case) -> PackageDiagnosis:
    """That all is well is said only where it is."""
    worst = case.findings[0]
    kept = [each for each in case.findings if each.status != "ok"] or [worst]
    findings = [_published(each, case) for each in kept]
    judged = [str(file.path) for file in case.code]
    return PackageDiagnosis(
        name=case.package.name,
        version=case.package.version,
        status=worst.status,
        code=worst.code,
        reason="; ".join(filter(None, (worst.reason, case.note))),
        remedy=worst.remedy,
        files=list(dict.fromkeys([*findings[0].files, *judged])),
        command=worst.command,
        findings=findings,
    )


def _published(finding: Finding, case: Case) -> PackageFinding:
    paths = finding.paths or [file.path for file in case.code]
    return PackageFinding(
        status=finding.status,
        code=finding.code,
        reason=finding.reason,
        remedy=finding.remedy,
        command=finding.command,
        files=[str(path) for path in dict.fromkeys(paths)],
    )


def _group_under_pullers(rows: dict[Case, PackageDiagnosis]) -> None:
    failing = [case for case, row in rows.items() if row.status == "fail" and _may_follow(case)]
    helpers = {case: helpers_of(case, failing) for case in failing}
    # Whatever pulls a package in also pulls in all that this one does, and so comes first.
    for case in sorted(failing, key=lambda case: (-len(helpers[case]), case.package.name)):
        leader = rows[case]
        for follower in (rows[each] for each in helpers[case]):
            is_free = leader.pulled_in_by is None and follower.pulled_in_by is None
            if is_free and _kind(follower) == _kind(leader):
                follower.pulled_in_by = leader.name
                follower.remedy, follower.command = leader.remedy, leader.command


def _kind(row: PackageDiagnosis) -> str:
    return "no-code" if row.code == "compiler" else row.code


def _may_follow(case: Case) -> bool:
    """Replacing one package brings back nothing that was cut out of another, or lost from it."""
    worst = case.findings[0]
    return worst.wants_other_build or worst.code in (
        "other-vendor",
        "driver",
        "runtime",
        "wrong-cpu",
    )
