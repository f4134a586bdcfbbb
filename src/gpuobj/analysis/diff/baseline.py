"""The baseline: a snapshot as sorted lines of ASCII, as docs/reference/diff.md describes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from msgspec.structs import asdict

from gpuobj.analysis.diff.snapshot import FileFacts, ImageKey, KernelResources, Snapshot, key_of
from gpuobj.gpus.image import Image
from gpuobj.gpus.targets import natural_order

MAGIC = "gpuobj-baseline"
FORMAT_VERSION = 3
UNKNOWN, EMPTY = "?", '""'
_IMAGE_FIELDS = (
    "ptx_version",
    "toolkit",
    "compression",
    "generic_version",
    "damaged",
    "code_object_version",
    "ccob_version",
    "is_32_bit",
    "lacks_string_table",
    "linked_at_load",
    "own_target",
    "needs_fp64",
    "sub_group_size",
    "has_spirv",
    "is_picked_by_version",
)
_Fields = Mapping[str, Any]


def _word(text: str | None, safe: str = "") -> str:
    return UNKNOWN if text is None else quote(text, f"/!:+@$#{safe}", errors="replace") or EMPTY


def _spelled(fields: _Fields) -> str:
    return "".join(
        f" {key}={_word(value, ',') if isinstance(value, str) else int(value)}"
        for key, value in fields.items()
        if value is not None and value is not False
    )


@lru_cache(maxsize=1 << 16)
def _build_text(build: KernelResources, copies: int) -> str:
    return _spelled(asdict(build) | {"copies": copies if copies > 1 else None})


def _slot_lines(start: str, rows: Iterable[tuple[ImageKey, str]]) -> list[str]:
    """Targets that agree in all else share a line."""
    groups: dict[tuple[str, str, str], list[str | None]] = {}
    for (kind, target, relocatable), rest in rows:
        flag = " relocatable=1" if relocatable else ""
        groups.setdefault((kind, flag, rest), []).append(target)
    for targets in groups.values():
        targets.sort(key=lambda target: (natural_order(target), target))
    ordered = sorted(groups, key=lambda key: (key[:2], natural_order(groups[key][0]), key[2]))
    return [
        f"{start}{_word(kind)} {','.join(map(_target_word, groups[kind, flag, rest]))}{flag}{rest}"
        for kind, flag, rest in ordered
    ]


_target_word = lru_cache(maxsize=512)(_word)


def baseline_lines(snapshot: Snapshot) -> Iterator[str]:
    yield f"{MAGIC} {FORMAT_VERSION}"
    yield from (f"only target {_word(each)}" for each in sorted(snapshot.filter.targets))
    yield from (f"only kind {_word(each)}" for each in sorted(snapshot.filter.kinds))
    if snapshot.filter.name is not None:
        yield f"only name {_word(snapshot.filter.name)}"
    if snapshot.has_relocatable:
        yield "with relocatable"
    if "stubs" in snapshot.lacks:
        yield "without stubs"
    for path in sorted(snapshot.files):
        yield from _file_lines(path, snapshot.files[path])
    yield "end"


def _file_lines(path: str, file: FileFacts) -> Iterator[str]:
    yield f"file {_word(path)}"
    if file.size is not None:
        yield f"  bytes {file.size}"
    if file.is_loose:
        yield "  loose"
    if file.is_bare:
        yield "  bare"
    yield from sorted(f"  unread {_word(gap.code)}" for gap in file.gaps if gap.slot is None)
    gaps = ((gap.slot, _spelled({"code": gap.code})) for gap in file.gaps if gap.slot)
    yield from _slot_lines("  unread ", gaps)
    yield from _slot_lines("  code ", ((slot, f" bytes={n}") for slot, n in file.stored.items()))
    shapes = Counter[tuple[tuple[str, ...], bool]]()
    for unit in file.units:
        shapes[tuple(_slot_lines("    image ", map(_image_row, unit.images))), unit.is_pool] += (
            unit.count
        )
    for (images, is_pool), count in sorted(shapes.items()):
        yield f"  unit {count} pool" if is_pool else f"  unit {count}"
        yield from images
    yield from _slot_lines("  undigested ", ((slot, "") for slot in file.undigested))
    built = ((slot, f" {field}={_word(value, ',')}") for slot, (field, value) in file.build)
    yield from _slot_lines("  built ", built)
    for key in sorted(file.symbols):
        yield f"  {key.sort} {_word(key.name)}"
        yield from _digest_lines(file.symbols[key])
    for name in sorted(file.kernels):
        kernel = file.kernels[name]
        yield f"  kernel {_word(name)}"
        builds = ((slot, _build_text(build, n)) for (slot, build), n in kernel.builds.items())
        yield from _slot_lines("    ", builds)
        yield from _slot_lines("    absent ", ((slot, "") for slot in kernel.absent))
        yield from _digest_lines(kernel.code)
        yield from _slot_lines("    uses ", ((slot, f" {uses}") for slot, uses in kernel.uses))


def _digest_lines(code: Iterable[tuple[ImageKey, str]]) -> list[str]:
    return _slot_lines("    digest ", ((slot, f" {digest}") for slot, digest in code))


def _image_row(image: Image) -> tuple[ImageKey, str]:
    fields = {name: getattr(image, name) for name in _IMAGE_FIELDS}
    return key_of(image), _spelled(fields)
