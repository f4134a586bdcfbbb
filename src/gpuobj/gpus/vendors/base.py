"""What gpuobj has to know of a vendor, besides the class of its targets."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from gpuobj.gpus.catalogue import Gpu
from gpuobj.gpus.fit import Fit
from gpuobj.gpus.image import Image
from gpuobj.gpus.software import ANY_SOFTWARE, Software
from gpuobj.gpus.targets import Target
from gpuobj.model.kinds import Maker

if TYPE_CHECKING:
    from gpuobj.gpus.devices import Devices

UNKNOWN_TARGET = Fit("unknown", "the target is not known", blocker="unread")


class Vendor(ABC):
    """Its methods are given only its own GPUs, and images that may be for them."""

    maker: ClassVar[Maker]
    name: ClassVar[str]
    platform: ClassVar[str]
    container_prefixes: ClassVar[tuple[str, ...]]
    """How the kinds of its containers and the names of their sections start."""
    build_labels: ClassVar[tuple[str, ...]]
    """What comes before the platform's version in a file's name."""
    libraries: ClassVar[re.Pattern[str]]
    """The names of the platform's libraries, less the driver's, which come from the system."""
    driver_libraries: ClassVar[re.Pattern[str]]
    packages: ClassVar[re.Pattern[str]]
    """How the names of the packages start in which it ships those libraries."""
    runtime: ClassVar[re.Pattern[str]]
    """The name of the runtime's library, with its major and minor version."""
    compilers: ClassVar[Mapping[str, str]]
    """The libraries that compile at run time, each with its proper name."""
    has_versioned_compilers: ClassVar[bool] = False
    """Which GPUs one of those knows follows from the CUDA release that it states."""
    links_at_load: ClassVar[bool] = False
    """Its driver can repeat a device link from intermediate code."""
    portable_kinds: ClassVar[tuple[str, ...]] = ()
    """The kinds of code that are not its own, and whose kernels its verdicts need."""
    has_unique_kernels: ClassVar[bool] = False
    """Its runtime takes a kernel from one image, however many of those declared have the name."""
    is_pruned: ClassVar[bool] = True
    """Whether `prune` can take its code out."""
    comes_with_cpus: ClassVar[bool] = False
    """Its GPUs and its libraries are in many computers that work with another vendor's GPU."""

    @abstractmethod
    def fit(self, gpu: Gpu, image: Image) -> Fit:
        """By the targets alone."""

    @abstractmethod
    def preference(self, target: Target, fit: Fit) -> tuple[int, ...]:
        """A sort key among images that fit equally well."""

    def refined(self, fit: Fit, gpu: Gpu, chosen: Image, images: Sequence[Image]) -> Fit:
        """The fit of the chosen image, given its alternatives."""
        return fit

    @abstractmethod
    def refusal(self, gpu: Gpu, software: Software) -> Fit | None:
        """Why this software runs nothing at all on the GPU."""

    @abstractmethod
    def under(self, software: Software, gpu: Gpu, image: Image, fit: Fit) -> Fit:
        """What the software makes of a `fit` that is not `no`."""

    def named(self, software: Software) -> str | None:
        """Its part of the software, such as `driver 550`."""
        return None

    def given_release(self, software: Software) -> tuple[int, int] | None:
        """That of its platform, if the software says."""
        return None

    @abstractmethod
    def software_remedy(
        self, gpu: Gpu, software: Software, kept_out: Sequence[Image]
    ) -> str | None:
        """Names only versions that both load these images and know the GPU."""

    def oldest_software(self, gpu: Gpu, images: Collection[Image]) -> Software:
        """The oldest that knows the GPU and loads these images."""
        return ANY_SOFTWARE

    @abstractmethod
    def build_flag(self, gpu: Gpu) -> str:
        """The compiler's flag that adds machine code for the GPU."""

    def workaround(self, gpu: Gpu, architectures: Collection[str]) -> str | None:
        """How the GPU can be made to load the code for one of these others."""
        return None

    @abstractmethod
    def detect(self) -> "Devices":
        """Its GPUs in this computer. Raises `NoAnswerError`."""

    def detect_as_companions(self) -> tuple[Gpu, ...]:
        """This computer's GPUs, if code must serve them all to run on one."""
        return ()

    def is_integrated(self, gpu: Gpu) -> bool:
        """Whether it is part of a CPU, beside which a computer may have a discrete GPU."""
        return False

    def under_variables(self, gpu: Gpu) -> Gpu:
        """What the runtime takes a named GPU for, with the variables that are set now."""
        return gpu

    def as_taken(self, gpu: Gpu, devices: Collection[Gpu]) -> list[Gpu]:
        """All that the runtime may take a named GPU for, on a computer with these devices."""
        return [gpu]
