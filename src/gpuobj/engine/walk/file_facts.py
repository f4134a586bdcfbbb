"""What is noted of a file besides its GPU code: what it links, and what it says of packages."""

from typing import TYPE_CHECKING, cast

from gpuobj.binary.codecs import Codec, Encoding
from gpuobj.binary.lazy import decoded_lazily
from gpuobj.binary.region import text_of
from gpuobj.engine.nodes import FileInfo
from gpuobj.engine.request import Request, Visit
from gpuobj.engine.walk.reader_output import ReaderOutput
from gpuobj.formats.cut_record import LARGEST_RECORD, package_of_list
from gpuobj.packages.lists import LARGEST_LIST, parse_package_list, root_of_list
from gpuobj.packages.names import package_archive
from gpuobj.packages.notes import PackageNote, is_noted, parse_note

if TYPE_CHECKING:
    from gpuobj.formats.hosts.linkage import Linkage


def has_facts(info: FileInfo) -> bool:
    """For a file in no known format."""
    return bool(package_of_list(info.path)) or is_noted(info.path.innermost)


def note_facts(info: FileInfo, visit: Visit, request: Request[object]) -> None:
    """A file whose tables are broken has none; the walk says what is wrong with it."""
    name = info.path.innermost.lstrip("/")
    if visit.object and root_of_list(name) is not None and not package_archive(info.path):
        with ReaderOutput():
            info.package_list = parse_package_list(name, start_of(visit, LARGEST_LIST))
    if request.linkage == "none":
        return
    if request.linkage == "of-all" and is_noted(name):
        info.package_note = PackageNote()
        with ReaderOutput():
            info.package_note = parse_note(name, start_of(visit, LARGEST_LIST))
    elif package_of_list(info.path):
        info.cut_list = ""
        with ReaderOutput():
            info.cut_list = text_of(start_of(visit, LARGEST_RECORD))
    elif visit.children or request.linkage == "of-all":
        info.linkage = linkage_of(visit, in_full=request.linkage == "of-all", name=info.path.name)
    if request.registrations and info.linkage and visit.children and visit.decoded:
        from gpuobj.formats.hosts.elf.registration import read_registrations

        info.registrations = read_registrations(visit.decoded, visit.limits, other_names=True)


def linkage_of(file: Visit, *, in_full: bool, name: str = "") -> "Linkage | None":
    if file.decoded is not None:
        from gpuobj.formats.hosts.linkage import read_linkage

        with ReaderOutput():
            return read_linkage(file.decoded, file.limits, in_full=in_full, name=name)
    return None


def start_of(file: Visit, size: int) -> bytes:
    """The walk does not decode a member in which it expects no code."""
    if (row := file.object) is None:
        return file.stored.peek(0, size)
    encoding = Encoding(cast(Codec, row.compression), decoded_size=row.decoded_size)
    return (file.decoded or decoded_lazily(encoding, file.stored)).peek(0, size)
