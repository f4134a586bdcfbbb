"""How much of the code is decoded to make records, and the work that runs where the bytes are."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.engine.request import NOTHING_EXTRA, Request, Selection, Visit
from gpuobj.engine.walk.reader_output import ReaderOutput
from gpuobj.formats.cut_record import list_place
from gpuobj.inventory.records import HostFacts, KernelNames
from gpuobj.model.kinds import CODE_KINDS, FILE_KINDS, KERNEL_KINDS, KINDS

if TYPE_CHECKING:
    from gpuobj.formats.hosts.linkage import Linkage
    from gpuobj.inventory.candidates import Candidates

Depth = Literal["headers", "kernels"]


class Survey(Struct, frozen=True):
    """What the records must tell. It is also the probe that finds it out."""

    depth: Depth
    """Decode nothing, or learn the kernels of all the code that `selection` covers."""
    selection: Selection = Selection()
    linkage: Literal["none", "of-gpu-code", "of-all"] = "none"
    remarks: bool = False
    """Also tell which kernels are stubs, and which the host never registers."""
    whole: "Candidates | None" = None
    """With it, the other code is decoded only as far as its kernels' names."""
    is_for_verdict: bool = False
    """Files in no known format are then searched whole."""

    def request(self) -> Request:
        needs = replace(
            NOTHING_EXTRA,
            stubs=self.remarks,
            resources=self.remarks,
            whole_search=self.is_for_verdict,
        )
        return Request(
            "inventory" if self.depth == "headers" else "kernels",
            self.selection,
            needs,
            whole=self.whole,
            probe=None if (self.depth, self.linkage) == ("headers", "none") else self,
            keeps_kernels=False,
        )

    def __call__(self, visit: Visit) -> KernelNames | HostFacts | None:
        row = visit.object
        if row and row.kind in CODE_KINDS:
            return kernels_of(visit)
        return self.host_facts(visit) if row is None or row.kind in FILE_KINDS else None

    def host_facts(self, visit: Visit) -> HostFacts | None:
        if self.linkage != "none" and list_place(visit.path):
            from gpuobj.inventory.member_packages import cut_list_of

            return HostFacts(None, cut_list=cut_list_of(visit))
        if self.linkage == "none" or (self.linkage == "of-gpu-code" and not visit.children):
            return None
        linkage = linkage_of(visit, find_compilers=self.linkage == "of-all")
        if linkage and self.remarks and visit.children and visit.decoded:
            from gpuobj.formats.hosts.elf.registration import read_registrations

            return HostFacts(
                linkage, read_registrations(visit.decoded, visit.limits, other_names=True)
            )
        if linkage is None and self.linkage == "of-all" and visit.object:
            from gpuobj.inventory.member_packages import package_list_of

            return (
                HostFacts(None, package_list=found) if (found := package_list_of(visit)) else None
            )
        return HostFacts(linkage) if linkage else None


def kernels_of(visit: Visit) -> KernelNames:
    if visit.names is None:
        return KernelNames.of(visit.kernels)
    return KernelNames(len(visit.names), visit.names, without_decoding=True)


def linkage_of(visit: Visit, *, find_compilers: bool) -> "Linkage | None":
    """A host whose tables are broken has none; the walk says what is wrong with it."""
    if visit.decoded is not None and (visit.object is None or visit.object.kind in FILE_KINDS):
        from gpuobj.formats.hosts.linkage import read_linkage

        with ReaderOutput():
            return read_linkage(visit.decoded, visit.limits, find_compilers=find_compilers)
    return None


def code_of_vendors(vendors: Iterable[str]) -> Selection:
    wanted = set(vendors)
    return Selection(kinds=tuple(kind for kind in KERNEL_KINDS if KINDS[kind].vendor in wanted))
