"""The release gate: each file ships exactly the targets that its build claims."""

from collections.abc import Iterable, Sequence

from gpuobj.analysis.check.answer import Expectation
from gpuobj.analysis.check.question import Gate
from gpuobj.engine.sources import last_name
from gpuobj.gpus.catalogue import Vendor, vendor_of
from gpuobj.gpus.targets import in_natural_order, parse_target, selector_for
from gpuobj.inventory.code_files import CodeFile
from gpuobj.model.limitations import limitation


def expectations(
    files: Sequence[CodeFile], expected: Sequence[str], gate: Gate
) -> list[Expectation]:
    """Where a list names both vendors' targets, a file answers for those it has code for."""
    found, shipped = [], set[Vendor | None]()
    claimed = _vendors(expected)
    for file in (file for file in files if file.targets):
        vendors = _vendors(file.targets) & claimed or claimed
        shipped |= vendors
        missing = {target for target in expected if _vendor(target) in vendors} - file.targets
        extra = file.targets.difference(expected)
        found.append(Expectation(file.path, in_natural_order(missing), in_natural_order(extra)))
    nowhere = [target for target in expected if _vendor(target) not in shipped]
    if nowhere and (files or not gate.allow_empty):
        found.append(Expectation(None, in_natural_order(nowhere), []))
    return found


def uneven(files: Sequence[CodeFile], expected: Sequence[str]) -> list[str]:
    """A file has a target if any of its fatbins has it, which does not make that GPU whole."""
    found = []
    for file in files:
        units = [unit for unit in file.units if not unit.is_pool]
        each_has = ({selector_for(i.kind, i.target) for i in unit.images} for unit in units)
        lacking = {
            target
            for has in each_has
            for target in file.targets.intersection(expected) - has
            if not _vendors(has) - {None} or _vendor(target) in _vendors(has)
        }
        if lacking:
            found.append((last_name(file.path or "-"), ", ".join(in_natural_order(lacking))))
    if not found:
        return []
    (name, targets), more = found[0], f", as in {len(found) - 1:,} more files" * (len(found) > 1)
    message = f"only some fatbins or bundles of {name} have {targets}{more}"
    return [limitation("gpu-unserved", f"{message}; add --gpu to see what a GPU lacks")]


def is_met(found: Sequence[Expectation] | None, files: Sequence[CodeFile]) -> bool:
    """What could not be read may hold any target."""
    if found is None:
        return True
    return not any(each.missing or each.extra for each in found) and not any(map(_is_unread, files))


def _is_unread(file: CodeFile) -> bool:
    ours = (image for image in file.images if image.vendor != "other")
    return any(image.absence == "unlisted" or image.damaged for image in ours)


def _vendor(selector: str) -> Vendor | None:
    target = parse_target(selector)
    return vendor_of(target) if target else None


def _vendors(selectors: Iterable[str]) -> set[Vendor | None]:
    return set(map(_vendor, selectors))
