"""How much of the code is decoded to make records."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import replace

from gpuobj.engine.request import NOTHING_EXTRA, LinkageScope, Request, Selection
from gpuobj.model.kinds import KERNEL_KINDS, KINDS, Maker

if TYPE_CHECKING:
    from gpuobj.inventory.candidates import Candidates

Depth = Literal["headers", "kernels"]


class RecordScope(Struct, frozen=True):
    """What the records must tell."""

    depth: Depth
    """Decode nothing, or learn the kernels of all the code that `selection` covers."""
    selection: Selection = Selection()
    linkage: LinkageScope = "none"
    remarks: bool = False
    """Also tell which kernels are stubs, and which the host never registers."""
    whole: "Candidates | None" = None
    """With it, the other code is decoded only as far as its kernels' names."""
    is_for_verdict: bool = False
    """Files in no known format are then searched whole."""

    def request(self) -> Request[None]:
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
            kernels="names",
            linkage=self.linkage,
            registrations=self.remarks,
        )


def code_of_vendors(vendors: Iterable[Maker]) -> Selection:
    from gpuobj.gpus.vendors import VENDORS

    wanted = set(vendors)
    portable = {kind for maker in wanted for kind in VENDORS[maker].portable_kinds}
    kinds = (kind for kind in KERNEL_KINDS if KINDS[kind].vendor in wanted or kind in portable)
    return Selection(kinds=tuple(kinds))
