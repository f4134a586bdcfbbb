"""The answer, from the plans and what came of them."""

from collections.abc import Iterator

from gpuobj.analysis.prune.answer import PruneAnswer, PrunedFile, Remainder
from gpuobj.analysis.prune.loose import LooseFiles
from gpuobj.analysis.prune.plan import CodePlan, FilePlan
from gpuobj.analysis.prune.request import PruneRequest
from gpuobj.formats.amd.bundle_writer import SAFEST_VERSION
from gpuobj.gpus.catalogue import product_names
from gpuobj.gpus.drivers import greatest_need, minimum_driver
from gpuobj.gpus.image import Image
from gpuobj.gpus.rocm import minimum_rocm, spelled
from gpuobj.inventory.removal import losses
from gpuobj.model.kinds import MACHINE_CODE_KINDS
from gpuobj.model.limitations import limitation
from gpuobj.rewrite.changes import Outcome


def summarised(
    plans: list[FilePlan], asked: PruneRequest, size: int, output: str | None, loose: LooseFiles
) -> PruneAnswer:
    changed = [
        (p, plan.outcomes[p.id]) for plan in plans for p in plan.active if p.id in plan.outcomes
    ]
    for part, outcome in changed:
        _record(part, outcome, asked)
    saved = sum(p.source.size - p.outcomes[None].size for p in plans if p.outcomes)
    changes = [change for plan in plans if plan.outcomes for change in plan.changes]
    lost, jit = losses(changes + loose.changes())
    left = _remainder([p for plan in plans for p in plan.active if p.id not in plan.deleted])
    left.deletable_files = loose.deletable_bytes
    compressed = [
        i
        for part, done in changed
        for at in done.compressed
        for i in part.cut.compressed.get(at, ())
    ]
    parts = [part for plan in plans for part in plan.parts]
    # Under an override, one name has two targets.
    served = {gpu.name for part in parts for gpu in part.cut.served}
    unserved = (gpu for gpu in asked.gpus if gpu.name not in served)
    return PruneAnswer(
        before_bytes=size,
        after_bytes=size - saved - loose.freed_on_disk,
        gpus_lost=product_names(lost),
        gpus_jit=product_names(jit),
        files=[row for plan in plans for row in _rows(plan)] + list(loose.rows()),
        output=output,
        min_driver=_driver_for(compressed),
        min_rocm=_rocm_for(compressed),
        left_bytes=left,
        limitations=[
            limitation("gpu-unserved", f"no code serves {gpu}") for gpu in unserved if parts
        ],
    )


def _record(part: CodePlan, outcome: Outcome, asked: PruneRequest) -> None:
    row = part.row
    row.after_bytes, row.removed_objects = outcome.size, len(part.cut.removed)
    row.zeroed_bytes = outcome.zeroed
    if asked.gpus and not part.cut.served:
        row.notes.append("no code in it serves a kept GPU")
    if outcome.unshrunk:
        row.notes.append(f"freed bytes are zeroed and not cut out, since {outcome.unshrunk}")


def _rows(plan: FilePlan) -> Iterator[PrunedFile]:
    rows = [part.row for part in plan.parts if part.cut.has_containers]
    if plan.obstacle and not rows:
        size = None if plan.source.error else plan.source.size
        yield PrunedFile(plan.source.shown, size, size, skipped=plan.obstacle)
    yield from rows
    yield from plan.unread


def _driver_for(images: list[Image]) -> int | None:
    """PTX beside machine code matters only to the GPUs that compile it."""
    images = list(filter(minimum_driver, images))
    loaded = [image for image in images if image.kind in MACHINE_CODE_KINDS] or images
    need = greatest_need(minimum_driver(image._replace(compression="zstd")) for image in loaded)
    return need.at_least if need else None


def _rocm_for(images: list[Image]) -> str | None:
    needs = (minimum_rocm(image._replace(ccob_version=SAFEST_VERSION)) for image in images)
    need = max(filter(None, needs), default=None)
    return spelled(need.release) if need else None


def _remainder(parts: list[CodePlan]) -> Remainder:
    fields = Remainder.__struct_fields__
    return Remainder(*(sum(getattr(part.cut.left, name) for part in parts) for name in fields))
