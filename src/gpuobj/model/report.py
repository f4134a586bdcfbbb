"""The report on one file."""

from typing import Final, Literal

from msgspec import Struct

from gpuobj.model.kernel import Kernel, Location
from gpuobj.model.limitations import Inspection, Limitations

SCHEMA_VERSION: Final = 1

Analysis = Literal["inventory", "kernels"]
TargetConsistency = Literal[
    "unexamined", "single-source", "consistent", "base-only", "conflict", "unknown"
]
FoundBy = Literal["declaration", "scan"]
DebugLevel = Literal["none", "lines", "full"]
PayloadCoverage = Literal["not-requested", "complete", "partial"]


class Producer(Struct, frozen=True, gc=False):
    """What a code object records of the tools that made it."""

    toolkit: str | None = None
    """The CUDA release that made a cubin."""
    ptx_isa: str | None = None
    """The version of a PTX module."""
    code_object_version: int | None = None
    """That of an AMD code object."""
    generic_version: int | None = None
    """That of its generic target."""
    ccob_version: int | None = None
    """The format of a compressed bundle, on the bundle's own row."""
    options: str | None = None
    """The compiler flags; `; ` parts those of linked units. Empty if none were given."""
    source: str | None = None
    """The name of the source file."""
    debug: DebugLevel | None = None
    """`lines` means line tables only."""
    capabilities: tuple[str, ...] | None = None
    """Those that its SPIR-V declares."""
    aspects: tuple[str, ...] | None = None
    """Which of `fp16` and `fp64` its SYCL image requires."""
    sub_group_size: int | None = None
    """The one that its SYCL image requires."""
    has_spirv: bool | None = None
    """Whether a zebin holds SPIR-V too."""

    @property
    def needs_fp64(self) -> bool:
        if self.aspects is None:
            return "Float64" in (self.capabilities or ())
        return "fp64" in self.aspects


class CudaTargetHeader(Struct, frozen=True, gc=False):
    """The raw header fields from which a cubin's target is read."""

    os_abi: int
    flags: str
    location: Location


class GpuObject(Struct, gc=False):
    """A container or a code object."""

    id: str
    parent_id: str | None
    """Its container's id; None at the top."""
    kind: str
    location: Location
    metadata_location: Location | None = None
    """The header that declares it."""
    name: str | None = None
    """A member's path in its archive."""
    target: str | None = None
    """As its container declares it, or else as its own bytes do, such as `sm_90`."""
    payload_target: str | None = None
    """The target that its own bytes state."""
    target_consistency: TargetConsistency = "unexamined"
    """Whether that agrees with `target`. With `base-only`, the suffix is not confirmed."""
    cuda_target_header: CudaTargetHeader | None = None
    """The raw fields from which a cubin's target is read."""
    bundle_id: str | None = None
    """Its id in an offload bundle."""
    raw_flags: str | None = None
    """The flags of its fatbin entry."""
    compression: str = "none"
    """The codec, or `none`."""
    compression_id: int | None = None
    """The container's own number for that codec."""
    encoded_size: int = 0
    """Its bytes as stored."""
    decoded_size: int | None = None
    """Its bytes after decompression."""
    sha256: str | None = None
    found_by: FoundBy = "declaration"
    """`scan` if only a search found it."""
    relocatable: bool = False
    producer: Producer | None = None
    """What it records of the tools that made it."""
    inspection: Inspection = "inventory"
    """How far it was read, or why it was not."""
    limitations: Limitations = []


class PtxArtifact(Struct, kw_only=True, gc=False):
    """The text of one PTX module."""

    id: str
    """Its code object's id with `:ptx`."""
    object_id: str
    sha256: str
    media_type: Literal["text/x-ptx"] = "text/x-ptx"
    """Always the same."""
    encoding: Literal["utf-8"] = "utf-8"
    """Always the same."""
    byte_length: int
    """Of the text in UTF-8."""
    text: str
    """The whole module, byte for byte. A fatbin entry loses only its NUL padding."""
    location: Location


class Coverage(Struct, frozen=True):
    """How much of the input the answer rests on."""

    discovery_scope: str
    """Where code was looked for."""
    discovery: Literal["complete", "partial"]
    """`partial` if there may be GPU code that is not listed."""
    payloads: PayloadCoverage
    """Whether all the code that was found was decoded."""
    examined_sections: int
    """How many of the hosts' section headers were looked at."""
    unknown_section_names: int
    """How many of those had a name that could not be read."""


class Artifact(Struct, frozen=True):
    """The file that a report describes."""

    path: str | None
    file_size: int
    sha256: str
    """Of the whole file."""
    bytes_read: int


class Report(Struct):
    """Everything read from one file."""

    schema_version: Literal[1]
    artifact: Artifact
    format: str
    analysis: Analysis
    objects: list[GpuObject]
    """The containers and code objects, parents first."""
    kernels: list[Kernel]
    """Those of the decoded code objects."""
    ptx_artifacts: list[PtxArtifact]
    """The text of each decoded PTX module."""
    coverage: Coverage
    limitations: Limitations


class UnverifiedArtifact(Struct, frozen=True):
    """A file whose reading was interrupted."""

    path: str | None
    observed_file_size: int | None
    sha256: None = None
    """Not known."""
    file_identity: Literal["unverified"] = "unverified"


class PartialReport(Struct, kw_only=True):
    """What had been read when an error struck."""

    kind: Literal["gpu-code-objects-partial"] = "gpu-code-objects-partial"
    """Always the same."""
    artifact: UnverifiedArtifact
    analysis: Analysis
    objects: list[GpuObject]
    """The containers and code objects, parents first."""
    kernels: list[Kernel]
    """Those of the decoded code objects."""
    ptx_artifacts: list[PtxArtifact]
    """The text of each decoded PTX module."""
    coverage: Coverage
    limitations: Limitations
