"""`prune`: plans the cut of every file, refuses a harmful one, and only then writes."""

from __future__ import annotations

import os
from contextlib import closing, nullcontext
from typing import Annotated, BinaryIO, Unpack

from gpuobj.analysis.prune.answer import PruneAnswer
from gpuobj.analysis.prune.inputs import InputPlan, plan_input
from gpuobj.analysis.prune.plan import FilePlan, Permissions
from gpuobj.analysis.prune.protection import SIGNED, reason
from gpuobj.analysis.prune.request import PruneRequest
from gpuobj.analysis.prune.summary import summarised
from gpuobj.engine.reading import Reading
from gpuobj.engine.request import ReadOptions
from gpuobj.engine.sources import STANDARD_INPUT
from gpuobj.inventory.answers import unmatched_messages
from gpuobj.inventory.keywords import GPU_NAMES
from gpuobj.model.errors import MalformedError, RequestError, UnsupportedError, naming
from gpuobj.model.options import Option, Words, option, worded
from gpuobj.rewrite.destinations import Destination, Put
from gpuobj.rewrite.files import Rewriter
from gpuobj.rewrite.resources import RewriteResources
from gpuobj.system.file_objects import path_or_itself
from gpuobj.system.files import FileStore, shown_path

Path = str | os.PathLike[str]


def prune(
    path: Path | BinaryIO,
    output: Path | None = None,
    *,
    gpus: Annotated[Words, Option(f"Keep what these GPUs load, {GPU_NAMES}.", "NAME")] = (),
    drop: Annotated[
        Words,
        Option("Remove these targets, such as sm_75, compute_90, gfx908, or ptx for all PTX.", "T"),
    ] = (),
    keep_ptx: Annotated[bool, Option("Keep PTX and SPIR-V too, for future GPUs.")] = False,
    compress: Annotated[bool, Option("Compress what stays with zstd.")] = False,
    loose: Annotated[
        bool,
        Option(
            "Also delete loose code files that no kept GPU loads, and their targets' data files."
        ),
    ] = False,
    in_place: Annotated[
        bool, Option("Replace the files themselves, and update their records.")
    ] = False,
    dry_run: Annotated[bool, Option("Do all but write.")] = False,
    allow_nvidia: Annotated[
        bool, Option("Also change NVIDIA's own libraries. Only if you have the right to.")
    ] = False,
    allow_signed: Annotated[bool, Option("Also change signed files, which unsigns them.")] = False,
    force: Annotated[bool, Option("Replace an output that exists.")] = False,
    **options: Unpack[ReadOptions],
) -> PruneAnswer:
    """Cut GPU targets out of a library, program, object, archive, wheel or folder.

    Give one of `output`, `in_place` and `dry_run`. It raises `RequestError` if a GPU that is to be
    kept would come to harm.
    """
    path = path_or_itself(path)
    if not isinstance(path, str | os.PathLike) or path == STANDARD_INPUT:
        raise RequestError("prune needs the path of a file or a folder")
    if (output is not None and in_place) or (output is None and not in_place and not dry_run):
        target = worded(flag="-o OUT", keyword="`output`")
        raise RequestError(f"give one of {target}, {option('in_place')} and {option('dry_run')}")
    asked = PruneRequest.of(gpus, drop, keep_ptx=keep_ptx, compress=compress)
    if loose and not (asked.gpus or asked.drop):
        raise RequestError(
            f"{option('loose')} needs {option('gpus')} or {option('drop')} to tell which files go"
        )
    output = _output_path(os.fspath(path), output)
    destination = Destination(os.path.realpath(path), output, force=force)
    whole = plan_input(path, asked, Permissions(allow_nvidia, allow_signed), options)
    whole.loose.decide(delete=loose)
    plans, reading, named = whole.plans, whole.reading, whole.named_file
    if named:
        _require_usable(named)
    _require_harmless(whole, asked)
    writes = not dry_run and not (named and named.obstacle_to_all == SIGNED)
    with destination.opened(whole.installed, reading.tick) if writes else nullcontext() as put:
        for plan in plans:
            _carry_out(plan, reading, put)
        if writes:
            destination.delete(whole.loose.on_disk(), whole.installed, reading.tick)
        if named:
            _require_usable(named)
        if named and named.source.path and put and not in_place and not named.outcomes:
            with closing(FileStore.open(named.source.path, named.source.identity)) as store:
                put(store, store.region(), ())
    written = shown_path(destination.output or os.fspath(path)) if writes else None
    return summarised(plans, asked, whole.size, written, whole.loose)


def _output_path(path: str, output: Path | None) -> str | None:
    """A file that is sent to a folder keeps its name, as a wheel has to."""
    if output is None:
        return None
    output = os.fspath(output)
    is_folder = os.path.isdir(output) or output.endswith((os.sep, "/"))
    if is_folder and not os.path.isdir(path):
        return os.path.join(output, os.path.basename(path))
    return output


def _require_usable(plan: FilePlan) -> None:
    """A named file that cannot be pruned is an error. In a folder, it costs only itself."""
    why = plan.obstacle_to_all
    with naming(plan.source.shown):
        if why and why.code == "damaged":
            raise MalformedError(f"{why.text}; a damaged file is not pruned")
        if why and why.code == "unsupported":
            raise UnsupportedError(f"nothing can be pruned: {why.text}")


def _require_harmless(whole: InputPlan, asked: PruneRequest) -> None:
    plans = whole.plans
    if unmatched := unmatched_messages(asked.drop, whole.targets):
        raise RequestError(f"{option('drop')} matches no code: {unmatched[0]}{_unread(plans)}")
    active = [part for plan in plans for part in plan.active]
    for part in active:
        for gpu, harm in part.cut.harmed:
            raise RequestError(
                f"{part.row.path}: {gpu} is to be kept, and with {option('drop')} it would {harm}"
            )
    served = {gpu for plan in plans for part in plan.parts for gpu in part.cut.served}
    takes_kernels = whole.loose.is_deleting or any(part.cut.has_kernels for part in active)
    for gpus in asked.by_name:
        if takes_kernels and served.isdisjoint(gpus):
            names = " or ".join(map(str, gpus))
            raise RequestError(
                f"no code serves {names}, so there is nothing to keep for it;"
                f" see gpuobj targets{_unread(plans)}"
            )


def _unread(plans: list[FilePlan]) -> str:
    """Code that seems to be missing may be in a file that could not be read."""
    for plan in plans:
        for file in plan.unread:
            if file.skipped:
                return f". {file.path} was not read: {file.skipped.text}"
    return ""


def _carry_out(plan: FilePlan, reading: Reading[object], put: Put | None) -> None:
    source, changes = plan.source, plan.requested()
    if not changes or source.path is None:
        return
    with naming(source.shown):
        store = FileStore.open(source.path, source.identity)
    with (
        closing(store),
        RewriteResources(reading.plan.limits, reading.workers, reading.tick) as shared,
    ):
        old, rewriter = store.region(), Rewriter(changes, shared)
        try:
            new = rewriter.rewritten(old)
        except (MalformedError, UnsupportedError) as error:
            is_damaged = isinstance(error, MalformedError)
            plan.abandon(reason("damaged" if is_damaged else "unsupported", error.message))
            return
        # Compressing again can cost a wheel more than it saves.
        removes = plan.deleted or any(part.cut.removed for part in plan.active)
        if new is old or (new.size > old.size and not removes):
            return
        if put:
            put(store, new, rewriter.steps())
        plan.outcomes = rewriter.outcomes
