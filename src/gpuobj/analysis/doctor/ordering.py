"""Puts failures first, and those with one cause under the package that pulled them in."""

from collections import Counter
from collections.abc import Sequence

from gpuobj.analysis.doctor.answer import WORST_FIRST, PackageDiagnosis
from gpuobj.analysis.doctor.installation import Installation, Package

Row = tuple[Package, PackageDiagnosis]


def in_order(rows: Sequence[Row], whole: Installation) -> list[PackageDiagnosis]:
    failing = {id(p): row for p, row in rows if row.status == "fail" and not _was_cut(p, row)}
    reach = {id(p): _linked_by(p, whole) for p, _ in rows if id(p) in failing}
    # Whatever links a package also reaches all that this one does, and so comes first.
    for at in sorted(failing, key=lambda at: (-len(reach[at]), failing[at].name)):
        leader = failing[at]
        for follower in (failing[each] for each in reach[at] - {at} if each in failing):
            is_free = leader.pulled_in_by is None and follower.pulled_in_by is None
            if is_free and follower.code == leader.code:
                follower.pulled_in_by, follower.remedy = leader.name, leader.remedy
    homes = Counter(row.name for _, row in rows)
    for package, row in rows:
        if homes[row.name] > 1:
            row.reason += f"; in {package.home or 'the input itself'}"
    followers = Counter(row.pulled_in_by for _, row in rows)

    def key(row: PackageDiagnosis) -> tuple[object, ...]:
        leader = row.pulled_in_by or row.name
        return (
            WORST_FIRST.index(row.status),
            -followers[leader],
            leader,
            bool(row.pulled_in_by),
            row.name,
        )

    return sorted((row for _, row in rows), key=key)


def _was_cut(package: Package, row: PackageDiagnosis) -> bool:
    """Installing one package again brings back nothing that was cut out of another."""
    return row.code == "no-code" and any((*package.deletions, *(f.cuts for f in package.code)))


def _linked_by(start: Package, whole: Installation) -> set[int]:
    """The package itself, and those whose GPU libraries it links, directly or not."""
    found, waiting, providers = {id(start)}, [start], whole.providers(start)
    while waiting:
        hosts = (record.linkage for record in waiting.pop().binaries if record.linkage)
        for name in {name.lower() for linkage in hosts for name in linkage.needed}:
            for provider in providers.get(name, ()):
                if id(provider) not in found:
                    found.add(id(provider))
                    waiting.append(provider)
    return found
