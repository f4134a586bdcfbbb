"""What `gpuobj prune` prints."""

from collections.abc import Iterator
from typing import TypeVar

from gpuobj.analysis.prune.answer import PruneAnswer, PrunedFile
from gpuobj.analysis.prune.protection import NVIDIA, SIGNED
from gpuobj.cli.output import SCREENFUL, Output
from gpuobj.cli.render.table import Column, numeric
from gpuobj.cli.render.text import cut_start, human_size, shown
from gpuobj.gpus.gpu_names import listed_gpus
from gpuobj.model.paths import last_name
from gpuobj.model.wording import counted, listed

_MOST_GPUS, _MOST_NAMES = 8, 3
_REMEDIES = {
    NVIDIA: "; use --allow-nvidia if you have the right",
    SIGNED: "; --allow-signed removes it",
}
Text = TypeVar("Text", bound=str)


def print_page(out: Output, answer: PruneAnswer, *, in_place: bool) -> None:
    changed = [each for each in answer.files if _saving(each) or each.zeroed_bytes or each.deleted]
    if changed:
        _print_files(out, sorted(changed, key=_saving, reverse=True))
        out.line()
    out.line(_headline(answer, bool(changed), in_place=in_place), "bold")
    for sentence in _consequences(answer):
        out.line(sentence)
    for note, files in _grouped(
        (note, file) for file in answer.files for note in file.notes
    ).items():
        out.line(f"{_names(files)}: {note}.")


def _saving(file: PrunedFile) -> int:
    return (file.before_bytes or 0) - (file.after_bytes or 0)


def _print_files(out: Output, files: list[PrunedFile]) -> None:
    rows = [
        [
            human_size(each.before_bytes),
            "deleted" if each.deleted else human_size(each.after_bytes),
            f"{each.removed_objects:,}",
            shown(each.path),
        ]
        for each in files[:SCREENFUL]
    ]
    out.table([*numeric("BEFORE", "AFTER", "REMOVED"), Column("FILE", shorten=cut_start)], rows)
    out.more(len(files) - SCREENFUL)


def _headline(answer: PruneAnswer, is_changed: bool, *, in_place: bool) -> str:
    before, after, output = answer.before_bytes, answer.after_bytes, answer.output
    if not is_changed:
        found = "Nothing was changed" if answer.files else "No fatbin or bundle was found"
        return f"{found}; {output} is a copy." if output and not in_place else f"{found}."
    change = f"{abs(before - after) / before:.0%} {'less' if after <= before else 'more'}"
    sizes = f"{human_size(before)} to {human_size(after)}, {change}"
    if output is None:
        return f"Would go from {sizes}. Nothing was written."
    return f"{'Changed' if in_place else 'Wrote'} {output}: {sizes}."


def _consequences(answer: PruneAnswer) -> Iterator[str]:
    if answer.gpus_lost:
        yield f"These GPUs lose kernels: {listed_gpus(answer.gpus_lost, _MOST_GPUS)}."
    if answer.gpus_jit:
        yield f"These now compile at load: {listed_gpus(answer.gpus_jit, _MOST_GPUS)}."
    if answer.min_driver:
        yield f"The compressed code needs NVIDIA driver {answer.min_driver} or later."
    if answer.min_rocm:
        yield f"The compressed code needs ROCm {answer.min_rocm} or later."
    left = answer.left_bytes
    for size, where in (
        (left.last_images, "as the last image of a fatbin or bundle, which is never emptied"),
        (left.outside_sections, "where the program may find it by its address"),
        (left.loose_files, "in loose files, which a program may open by name"),
    ):
        if size:
            yield f"{human_size(size)} of unwanted code stays {where}."
    if left.deletable_files:
        yield f"--loose would free {human_size(left.deletable_files)} by deleting whole files."


def warn_of_skips(out: Output, answer: PruneAnswer) -> None:
    """One line for each reason."""
    for each in answer.limitations:
        out.warn(each)
    for why, files in _grouped(
        (each.skipped, each) for each in answer.files if each.skipped
    ).items():
        size = sum(each.before_bytes or 0 for each in files)
        what = counted(len(files), "file") + (f" of {human_size(size)}" if size else "")
        text = why.text + _REMEDIES.get(why, "")
        out.warn(f"left alone {what} ({_names(files)}): {text}")


def _grouped(pairs: Iterator[tuple[Text, PrunedFile]]) -> dict[Text, list[PrunedFile]]:
    groups: dict[Text, list[PrunedFile]] = {}
    for text, file in pairs:
        groups.setdefault(text, []).append(file)
    return groups


def _names(files: list[PrunedFile]) -> str:
    largest = sorted(files, key=lambda each: -(each.before_bytes or 0))
    return listed((last_name(shown(each.path)) for each in largest), _MOST_NAMES)
