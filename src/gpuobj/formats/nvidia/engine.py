"""TensorRT engines. One runs only on the kind of GPU that built it, whatever its fatbins say."""

from collections.abc import Iterator

from gpuobj.binary.region import Region
from gpuobj.formats.base import Context, FileFormat, Observation
from gpuobj.formats.scan.search import scan
from gpuobj.model.limitations import limitation

_VERSION_OFFSET = 24


def _sniff(region: Region) -> bool:
    return region.head.startswith(b"ftrt") and 0 in region.head[:_VERSION_OFFSET]


def _read(region: Region, context: Context) -> Iterator[Observation]:
    version = ".".join(map(str, region.read(_VERSION_OFFSET, 4, "the engine's header")))
    yield limitation(
        "target-unknown",
        f"this is an engine of TensorRT {version}, and its GPU is not known: it runs only on the"
        " compute capability that it was built on, which its fatbins do not tell",
    )
    if context.scan:
        yield from scan(region, context, [], salvaging=False)


TENSORRT_ENGINE = FileFormat("tensorrt-engine", _sniff, _read)
