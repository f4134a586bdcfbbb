"""Whether the libraries that packages have installed are still theirs, and whole."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from gpuobj.model.paths import NestedPath
from gpuobj.packages.distributions import Distribution
from gpuobj.packages.notes import Claim
from gpuobj.packages.wheel_record import Stamper, claim_fits


class Found(NamedTuple):
    """What is at a path."""

    size: int | None
    """None if that cannot be told."""
    stamper: Stamper | None = None


Look = Callable[[NestedPath], Found | None]
"""None for a file that is certainly gone."""


class FileFault(NamedTuple):
    owner: Distribution
    path: NestedPath
    kind: Literal["gone", "resized", "overwritten", "contested"]
    """`contested`: two packages have written it, and it cannot be told which came last."""
    by: Distribution | None = None


def without_leftovers(installed: Sequence[Distribution], look: Look) -> list[Distribution]:
    """An upgrade can leave the metadata of the old release behind."""
    releases: dict[tuple[NestedPath, str], list[Distribution]] = {}
    for each in installed:
        releases.setdefault((each.root, each.name), []).append(each)

    def rank(each: Distribution) -> tuple[float, object]:
        fitting = sum(_has_size(claim, look(each.path_of(claim))) for claim in each.libraries)
        return fitting / (len(each.libraries) or 1), each.package.order

    return [max(alike, key=rank) if len(alike) > 1 else alike[0] for alike in releases.values()]


def file_faults(installed: Sequence[Distribution], look: Look) -> Iterator[FileFault]:
    claims: dict[NestedPath, list[tuple[Distribution, Claim]]] = {}
    for each in installed:
        for claim in each.libraries:
            claims.setdefault(each.path_of(claim), []).append((each, claim))
    for path, rivals in claims.items():
        yield from _faults_at(path, rivals, look(path))


def _faults_at(
    path: NestedPath, rivals: Sequence[tuple[Distribution, Claim]], found: Found | None
) -> Iterator[FileFault]:
    if found is None:
        yield from (FileFault(owner, path, "gone") for owner, _ in rivals)
        return
    fitting = [(owner, claim) for owner, claim in rivals if _has_size(claim, found)]
    if len({claim.digest for _, claim in fitting}) > 1 and (stamper := found.stamper):
        fitting = [each for each in fitting if _has_digest(each[1], stamper)]
    for owner, claim in rivals:
        other = next((by for by, theirs in fitting if theirs.digest != claim.digest), None)
        if (owner, claim) not in fitting:
            yield FileFault(owner, path, "overwritten" if other else "resized", other)
        elif other:
            yield FileFault(owner, path, "contested", other)


def _has_size(claim: Claim, found: Found | None) -> bool:
    return found is not None and (None in (claim.size, found.size) or claim.size == found.size)


def _has_digest(claim: Claim, stamper: Stamper) -> bool:
    """conda states a bare SHA-256."""
    return claim_fits(claim.digest if "=" in claim.digest else f"sha256={claim.digest}", stamper)
