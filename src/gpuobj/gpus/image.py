"""A code object, described by the plain values that decide where it runs."""

from typing import Literal, NamedTuple, get_args

from gpuobj.gpus.targets import parse_cuda, parse_target
from gpuobj.gpus.unrecorded import Fact
from gpuobj.model.kinds import KINDS, CodeKind, Maker

Absence = Literal["unlisted", "emptied", "absent"]
"""Why there is no image: it is unreadable or elsewhere, was taken out, or was never there."""
# Baselines store these.
_STAND_IN_SUFFIXES: dict[Maker | None, str] = {
    "nvidia": "-cuda",
    "amd": "-hip",
    "intel": "-sycl",
    None: "",
}
_STAND_INS: dict[str, tuple[Absence, Maker | None]] = {
    absence + suffix: (absence, maker)
    for absence in get_args(Absence)
    for maker, suffix in _STAND_IN_SUFFIXES.items()
}


class Image(NamedTuple):
    kind: str
    """A code object's kind as the report spells it, or that of a `stand_in`."""
    target: str | None
    ptx_version: str | None = None
    """The PTX ISA version, such as `8.7`."""
    toolkit: str | None = None
    """The CUDA toolkit that built a cubin, such as `12.8`."""
    compression: str | None = None
    relocatable: bool = False
    generic_version: int | None = None
    damaged: bool = False
    """Reading it failed, or it is not what its container declares."""
    code_object_version: int | None = None
    ccob_version: int | None = None
    """That of the compressed bundle which holds it."""
    is_32_bit: bool = False
    lacks_string_table: bool = False
    linked_at_load: bool = False
    """It stands for the PTX of all the objects that went into a device link."""
    own_target: str | None = None
    """Where the code is for fewer GPUs than its container says. The container's target decides
    which image a GPU takes, and this one whether it then runs."""
    unrecorded: tuple[Fact, ...] = ()
    needs_fp64: bool = False
    sub_group_size: int | None = None
    """The one that its kernels require."""
    has_spirv: bool = False
    """It holds SPIR-V too, for the GPUs that its machine code does not fit."""
    is_picked_by_version: bool = False
    """Its archive names it by an IP version, which no other GPU asks for."""

    @classmethod
    def stand_in(cls, absence: Absence, vendor: Maker | None) -> "Image":
        return cls(absence + _STAND_IN_SUFFIXES[vendor], None)

    @property
    def code_kind(self) -> CodeKind:
        """A stand-in is of the unknown one."""
        return KINDS.get(self.kind) or KINDS["unknown"]

    @property
    def built_for(self) -> str | None:
        return self.own_target or self.target

    @property
    def is_specialised(self) -> bool:
        """It is for what only some GPUs have, as is sm_90a code or a SYCL image with fp64."""
        if self.needs_fp64 or self.sub_group_size not in (None, 16, 32):
            return True
        target = parse_cuda(self.built_for or "")
        return target is not None and bool(target.suffix)

    @property
    def is_generic(self) -> bool:
        return (self.target or "").partition(":")[0].endswith("-generic")

    @property
    def absence(self) -> Absence | None:
        return _STAND_INS[self.kind][0] if self.kind in _STAND_INS else None

    @property
    def vendor(self) -> Maker | None:
        """Whose GPUs the image is for; None if neither its kind nor its target says."""
        if self.kind in _STAND_INS:
            return _STAND_INS[self.kind][1]
        by_kind = self.code_kind.vendor
        target = parse_target(self.target) if self.target else None
        return target.maker if target and by_kind in (None, "other") else by_kind

    def may_be_for(self, vendor: Maker) -> bool:
        return self.vendor in (None, vendor)
