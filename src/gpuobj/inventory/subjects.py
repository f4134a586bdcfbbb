"""Records boiled down to what gets a verdict: a file, or a folder of loose code objects."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from gpuobj.gpus.image import UNLISTED, Image
from gpuobj.inventory.records import EXAMPLES, FileRecord, KernelSample
from gpuobj.inventory.units import Alternatives, alternatives_in
from gpuobj.model.kinds import CODE_KINDS
from gpuobj.model.limitations import is_problem

_LOOSE_FORMATS = CODE_KINDS | {"kpack"}
_LAST_NAME = re.compile(r"[/\\!]?(?<![^/\\!])[^/\\!]*\Z")
_MOST_PROBLEMS = 5


@dataclass
class Shape:
    """A subject's units that have the same images, and so the same fate on every GPU."""

    images: tuple[Image, ...]
    units: int = 0
    kernels: int = 0
    uncounted_units: int = 0
    examples: list[str] = field(default_factory=list)


@dataclass
class Subject:
    path: str | None
    package: str | None
    shapes: list[Shape]
    problems: list[str]

    @property
    def images(self) -> Iterator[Image]:
        return (image for shape in self.shapes for image in shape.images)

    @property
    def is_link_only(self) -> bool:
        return all(image.relocatable or image.kind == "bitcode" for image in self.images)


def subjects_of(records: Iterable[FileRecord]) -> list[Subject]:
    """Files without kernels or problems are left out."""
    subjects = []
    folders: dict[str | None, list[FileRecord]] = {}
    for record in records:
        if record.format in _LOOSE_FORMATS and record.objects and not record.problems:
            folder = record.path and (_LAST_NAME.sub("", record.path, count=1) or ".")
            folders.setdefault(folder, []).append(record)
        elif record.objects or record.problems:
            subjects.append(_subject(record))
    subjects += (_subject(_pooled(folder, loose)) for folder, loose in folders.items())
    return [subject for subject in subjects if subject.shapes]


def _pooled(folder: str | None, records: list[FileRecord]) -> FileRecord:
    if len(records) == 1:
        return records[0]
    packages = {record.package for record in records}
    pool = FileRecord(folder, packages.pop() if len(packages) == 1 else None)
    for number, record in enumerate(records):
        pool.objects += (
            replace(row, id=f"{number}/{row.id}", parent_id=f"{number}/{row.parent_id}")
            for row in record.objects
        )
        pool.kernels |= {f"{number}/{key}": sample for key, sample in record.kernels.items()}
    return pool


def _subject(record: FileRecord) -> Subject:
    counts = {key: sample.count for key, sample in record.kernels.items()}
    shapes: dict[tuple[Image, ...], Shape] = {}
    for unit in alternatives_in(record.objects):
        if unit.is_empty(counts):
            continue
        images = tuple(dict.fromkeys(unit.images))
        shape = shapes.get(images) or shapes.setdefault(images, Shape(images))
        count, names, is_whole = _kernels_of(unit, record.kernels)
        shape.units += 1
        shape.kernels += count
        shape.uncounted_units += not is_whole
        shape.examples += names[: EXAMPLES - len(shape.examples)]
    found = list(shapes.values())
    if record.problems:
        found.append(Shape((Image(UNLISTED[None], None),), units=1, uncounted_units=1))
    texts = (text for row in record.objects for text in row.limitations if is_problem(text))
    problems = list(dict.fromkeys([*record.problems, *texts]))[:_MOST_PROBLEMS]
    return Subject(record.path, record.package, found, problems)


def _kernels_of(
    unit: Alternatives, samples: Mapping[str, KernelSample]
) -> tuple[int, list[str], bool]:
    """The number and some names of the fullest target's kernels, and whether those are all."""
    counts = Counter[tuple[str, str | None]]()
    decoded = [row for row in unit.objects if row.id in samples]
    for row in decoded:
        counts[row.kind, row.target] += samples[row.id].count
    if not counts:
        return 0, [], False
    fullest, count = counts.most_common(1)[0]
    rows = [row for row in unit.objects if (row.kind, row.target) == fullest]
    names = [name for row in rows if row.id in samples for name in samples[row.id].names]
    return count, names, count > 0 and all(row.id in samples for row in rows)
