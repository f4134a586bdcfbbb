"""What is asked: which GPUs, with which software, and where the gate's line is."""

from typing import NamedTuple, Self

from gpuobj.gpus.build_lists import ptx_asked_by
from gpuobj.gpus.catalogue import Gpu, well_known_gpus
from gpuobj.gpus.detect import select_gpus
from gpuobj.gpus.software import ANY_SOFTWARE, Software
from gpuobj.gpus.targets import split_list
from gpuobj.model.errors import RequestError
from gpuobj.model.limitations import Limitation, limitation
from gpuobj.model.options import Words
from gpuobj.model.paths import NestedPath


class Tolerance(NamedTuple):
    """Where the line between passing and failing is drawn."""

    require_native: bool = False
    allow_partial: bool = False
    allow_empty: bool = False
    min_share: float | None = None
    """In percent."""


class Question(NamedTuple):
    gpus: tuple[Gpu, ...]
    software: Software = ANY_SOFTWARE
    is_gate: bool = True
    """False for the survey of well-known GPUs, which nothing is expected to pass."""
    gate: Tolerance = Tolerance()
    notes: tuple[Limitation, ...] = ()
    ptx: tuple[str, ...] = ()
    """The PTX that names such as `9.0+PTX` ask for."""
    named: frozenset[NestedPath] = frozenset()
    """The paths of the files that the caller named."""

    @classmethod
    def of(
        cls,
        gpus: Words | None,
        software: Software,
        gate: Tolerance,
        *,
        has_expectation: bool = False,
    ) -> Self:
        """An empty list of GPUs is refused, so that an unset variable cannot open a gate."""
        if gpus is None:
            if gate != Tolerance(allow_empty=gate.allow_empty and has_expectation):
                raise RequestError("a gate needs a GPU; name one, such as h100")
            surveyed = () if has_expectation else tuple(well_known_gpus())
            return cls(surveyed, software, has_expectation, gate)
        names = split_list(gpus)
        devices = select_gpus(names)
        notes = [limitation("not-recorded", note) for note in devices.notes]
        software = devices.software(software)
        return cls(devices.gpus, software, True, gate, tuple(notes), tuple(ptx_asked_by(names)))
