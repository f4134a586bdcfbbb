"""Whether a verdict passes."""

from collections.abc import Iterator, Sequence

from gpuobj.analysis.check.answer import GpuVerdict, Judgement
from gpuobj.analysis.check.question import Tolerance
from gpuobj.gpus.fit import SERVING
from gpuobj.inventory.serving import Portion
from gpuobj.model.limitations import Limitation, limitation
from gpuobj.model.options import option

_NEXT_TO_NOTHING = 0.1
_ROUNDING = 1e-9


def outcome(
    judgement: Judgement, found: Sequence[Portion], gate: Tolerance, *, is_empty: bool
) -> tuple[bool, str | None]:
    """Whether it passes, and why not where an option has a say in that."""
    if gate.allow_empty and is_empty:
        return True, None
    if gate.require_native and any(each.fit.verdict == "jit" for each in found):
        return False, f"{option('require_native')} refuses code that is compiled at load"
    if judgement.verdict in SERVING:
        return True, None
    if gate.allow_partial or gate.min_share is not None:
        objection = _objection_to_partial(judgement, found, gate)
        return objection is None, objection
    if gate.allow_empty:
        return False, (
            f"{option('allow_empty')} passes only inputs that were read whole and hold no GPU code"
        )
    return False, None


def _objection_to_partial(
    judgement: Judgement, found: Sequence[Portion], gate: Tolerance
) -> str | None:
    asked = option("allow_partial" if gate.min_share is None else "min_share")
    if judgement.verdict != "partial":
        return f"{asked} passes `partial`, and not `{judgement.verdict}`"
    # A gap must not be the reason why unreadable code gets through.
    if any(each.fit.cause == "unread" for each in found):
        return f"{asked} does not pass code that could not be read"
    if not any(each.fit.serves for each in found):
        return f"{asked} needs some code that is known to serve"
    if not gate.min_share:
        return None
    if any(not each.fit.serves and not each.group.count for each in found):
        return f"{asked} cannot weigh missing code whose kernels could not be counted"
    if 100 * (judgement.share or 0) + _ROUNDING < gate.min_share:
        covered, total = judgement.kernels.covered, judgement.kernels.total
        return f"{covered:,} of {total:,} kernels are less than {asked} {gate.min_share:g}"
    return None


def warnings(verdicts: Sequence[GpuVerdict], gate: Tolerance) -> Iterator[Limitation]:
    if not gate.allow_partial or gate.min_share is not None:
        return
    for each in verdicts:
        if each.passed and each.verdict == "partial" and (each.share or 0) < _NEXT_TO_NOTHING:
            yield limitation(
                "gpu-unserved",
                f"{option('allow_partial')} passes {each.gpu}, which gets only"
                f" {each.kernels.covered:,} of"
                f" {each.kernels.total:,} kernels; {option('min_share')} sets a floor",
            )
