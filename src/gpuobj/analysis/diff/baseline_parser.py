"""Reads a baseline of any format back into a snapshot."""

from collections.abc import Callable
from functools import lru_cache, partial
from sys import intern
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from gpuobj.analysis.diff.baseline import EMPTY, FORMAT_VERSION, MAGIC, UNKNOWN
from gpuobj.analysis.diff.snapshot import (
    DIGEST_LENGTH,
    BuildFact,
    FileFacts,
    ImageKey,
    KernelFacts,
    KernelResources,
    Snapshot,
    SymbolKey,
    Unread,
)
from gpuobj.gpus.image import Image
from gpuobj.inventory.units import Unit
from gpuobj.model.errors import MalformedError, UnsupportedError
from gpuobj.model.kinds import KERNEL_KINDS

_BUILD_FIELDS = ("options", "source", "debug", "toolkit")
_TEXT_FIELDS = frozenset(
    {"layout", "block", "cluster", "ptx_version", "compression", "own_target", *_BUILD_FIELDS}
)
_LOOSE_ENDINGS = (".co", ".hsaco", ".kpack")


def _text(word: str) -> str:
    return "" if word == EMPTY else unquote(word)


def parse_baseline(text: str) -> Snapshot:
    header, *lines = text.rstrip().split("\n")
    version = header.removeprefix(MAGIC).strip()
    if version.isdigit() and version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise UnsupportedError(f"the baseline has format {version[:20]}; upgrade gpuobj")
    if not lines or lines.pop() != "end":
        raise MalformedError("the baseline is cut short: its last line is not `end`; save it again")
    parser, number = _Parser(), 1
    try:
        if not version.isdigit():
            raise ValueError(version)
        for number, line in enumerate(lines, 2):  # noqa: B007
            parser.read(line.strip())
    except (ValueError, TypeError, LookupError) as error:
        message = f"line {number} of the baseline is not valid; save the baseline again"
        raise MalformedError(message) from error
    if any(not k.builds for file in parser.snapshot.files.values() for k in file.kernels.values()):
        raise MalformedError("the baseline names a kernel without its code; save it again")
    if version in ("1", "2"):
        parser.snapshot.lacks = frozenset({"stubs", "clusters"})
        parser.snapshot.filter = replace(parser.snapshot.filter, is_old=True)
    if version == "1":
        _upgrade_format_1(parser.snapshot)
    return parser.snapshot


def _upgrade_format_1(snapshot: Snapshot) -> None:
    snapshot.lacks |= frozenset({"code", "dynamic stacks", "image needs", "stand-ins", "pools"})
    for path, file in snapshot.files.items():
        file.is_loose = _looks_loose(path, file)
        file.undigested = set(file.stored)


def _looks_loose(path: str, file: FileFacts) -> bool:
    """Format 1 does not say. A bare object is all code, and AMD's tools have their endings."""
    is_bare = file.size == sum(file.stored.values())
    is_single = len(file.stored) == 1 or path.endswith(".kpack")
    return is_single and (is_bare or path.endswith(_LOOSE_ENDINGS))


def _slots_and_fields(words: list[str]) -> tuple[list[ImageKey], dict[str, Any]]:
    kind, targets, *settings = words
    fields: dict[str, Any] = {
        key: _text(value) if key in _TEXT_FIELDS or key == "code" else _count(value)
        for key, value in (setting.split("=") for setting in settings)
    }
    relocatable = bool(fields.pop("relocatable", False))
    names = (None if word == UNKNOWN else _text(word) for word in targets.split(","))
    return [ImageKey(_text(kind), target, relocatable) for target in names], fields


@lru_cache(maxsize=1024)
def _slots(words: tuple[str, ...]) -> list[ImageKey]:
    return _slots_and_fields(list(words))[0]


def _count(word: str) -> int:
    if abs(value := int(word)) >> 96:
        raise ValueError(word)
    return value


class _Parser:
    """Each list holds the entry that is open, so that a line out of place is a LookupError."""

    def __init__(self) -> None:
        self.snapshot = Snapshot()
        self._file: list[FileFacts] = []
        self._kernel: list[KernelFacts] = []
        self._digests: list[set[tuple[ImageKey, str]]] = []
        self._known: dict[str, dict[tuple[ImageKey, KernelResources], int]] = {}
        self._handlers: dict[str, Callable[..., None]] = {
            "only": self._only,
            "with": self._with,
            "without": self._without,
            "bare": self._bare,
            "uses": self._uses,
            "file": self._begin_file,
            "bytes": self._bytes,
            "loose": self._loose,
            "unread": self._unread,
            "code": self._code,
            "unit": self._unit,
            "image": self._image,
            "kernel": self._begin_kernel,
            "absent": self._absent,
            "undigested": self._undigested,
            "built": self._built,
            "function": partial(self._begin_symbol, "function"),
            "data": partial(self._begin_symbol, "data"),
            "digest": self._digest,
        }

    def read(self, line: str) -> None:
        if line.startswith(KERNEL_KINDS):
            self._kernel[0].builds.update(self._known.get(line) or self._builds(line))
        elif line:
            keyword, *words = line.split()
            self._handlers[keyword](*words)

    def _builds(self, line: str) -> dict[tuple[ImageKey, KernelResources], int]:
        slots, fields = _slots_and_fields(line.split())
        copies = fields.pop("copies", 1)
        if copies < 1 or slots[0].kind not in KERNEL_KINDS:
            raise ValueError(line)
        fields |= {flag: bool(fields.get(flag)) for flag in ("dynamic_stack", "stub")}
        build = KernelResources(**fields)
        self._known[line] = {(slot, build): copies for slot in slots}
        return self._known[line]

    def _only(self, field: str, word: str) -> None:
        current, value = self.snapshot.filter, _text(word)
        self.snapshot.filter = {
            "target": replace(current, targets=(*current.targets, value)),
            "kind": replace(current, kinds=(*current.kinds, value)),
            "name": replace(current, name=value),
        }[field]

    def _with(self, word: str) -> None:
        self.snapshot.has_relocatable = {"relocatable": True}[word]

    def _without(self, word: str) -> None:
        if word != "stubs":
            raise ValueError(word)
        self.snapshot.lacks = frozenset({"stubs"})

    def _bare(self) -> None:
        self._file[0].is_bare = True

    def _uses(self, *words: str) -> None:
        self._kernel[0].uses.update((slot, intern(words[-1])) for slot in _slots(words[:-1]))

    def _begin_file(self, word: str) -> None:
        self._file, self._kernel, self._digests = [FileFacts()], [], []
        if self.snapshot.files.setdefault(_text(word), self._file[0]) is not self._file[0]:
            raise ValueError(word)

    def _bytes(self, word: str) -> None:
        self._file[0].size = _count(word)

    def _loose(self) -> None:
        self._file[0].is_loose = True

    def _unread(self, first: str, *rest: str) -> None:
        if not rest:
            self._file[0].gaps.add(Unread(_text(first)))
            return
        slots, fields = _slots_and_fields([first, *rest])
        self._file[0].gaps.update(Unread(fields["code"], slot) for slot in slots)

    def _code(self, *words: str) -> None:
        slots, fields = _slots_and_fields(list(words))
        self._file[0].stored.update(dict.fromkeys(slots, fields["bytes"]))

    def _unit(self, word: str, sort: str = "") -> None:
        self._file[0].units.append(Unit((), _count(word), {"": False, "pool": True}[sort]))

    def _image(self, *words: str) -> None:
        slots, fields = _slots_and_fields(list(words))
        units = self._file[0].units
        images = (Image(kind, target, relocatable=rdc, **fields) for kind, target, rdc in slots)
        units[-1] = replace(units[-1], images=(*units[-1].images, *images))

    def _begin_kernel(self, word: str) -> None:
        self._kernel = [KernelFacts()]
        self._digests = [self._kernel[0].code]
        if self._file[0].kernels.setdefault(_text(word), self._kernel[0]) is not self._kernel[0]:
            raise ValueError(word)

    def _absent(self, *words: str) -> None:
        self._kernel[0].absent |= frozenset(_slots(words))

    def _undigested(self, *words: str) -> None:
        self._file[0].undigested.update(_slots(words))

    def _built(self, *words: str) -> None:
        slots, fields = _slots_and_fields(list(words))
        [fact] = (BuildFact(field, fields[field]) for field in _BUILD_FIELDS if field in fields)
        self._file[0].build.update((slot, fact) for slot in slots)

    def _begin_symbol(self, sort: str, word: str) -> None:
        self._kernel = []
        self._digests = [self._file[0].symbols.setdefault(SymbolKey(sort, _text(word)), set())]

    def _digest(self, *words: str) -> None:
        if len(words[-1]) != DIGEST_LENGTH:
            raise ValueError(words[-1])
        self._digests[0].update((slot, words[-1]) for slot in _slots(words[:-1]))
