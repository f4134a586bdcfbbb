"""The images in a host's section of SYCL code, which has no header to list them."""

from collections.abc import Iterator

from gpuobj.binary.codecs import Encoding, zstd_frame_sizes
from gpuobj.binary.elf import ELF_MAGIC, ET_REL, ElfFile
from gpuobj.binary.lazy import decoded_lazily
from gpuobj.binary.region import Region
from gpuobj.formats.amd.bundle import entry_for
from gpuobj.formats.base import Child, CodeFormat, ContainerFormat, Context, recognise
from gpuobj.formats.hosts.elf.sycl_descriptors import SyclImage, sycl_images
from gpuobj.formats.intel.ocloc import OCLOC, OclocReader, intel_code
from gpuobj.formats.scan.search import scan
from gpuobj.formats.sequence import read_sequence
from gpuobj.gpus.intel_targets import SPIR64
from gpuobj.model.errors import CONTENT_ERRORS, UnsupportedError
from gpuobj.model.limitations import failure

_FOR_CPUS = "spir64_x86_64"


def images_in(host: Region, section: Child, bundle_id: str, context: Context) -> list[Child]:
    """Where there are no descriptors to read, as in a DLL or an object, the section is searched."""
    region = host.sub(section.offset, section.size, "the section")
    elf = ElfFile(host, context.limits) if host.head.startswith(ELF_MAGIC) else None
    is_linked = elf and elf.is_64 and elf.type != ET_REL
    images = (
        sycl_images(elf, context.limits, section.offset, section.size) if elf and is_linked else []
    )
    context.limits.check("entries", len(images), "SYCL images")
    if images:
        return [
            _child(region, x._replace(offset=x.offset - section.offset), context) for x in images
        ]
    whole = entry_for(bundle_id, region, 0, context)
    return [whole] if whole.kind == "bitcode" else list(_found_in(region, context)) or [whole]


def _found_in(region: Region, context: Context) -> Iterator[Child]:
    for hit in scan(region, context, [], salvaging=False):
        hit.target = SPIR64 if hit.kind == "spirv" else hit.target
        yield hit


def _child(region: Region, image: SyclImage, context: Context) -> Child:
    child = Child("host" if image.target == _FOR_CPUS else "unknown", image.offset, image.size)
    child.bundle_id = f"sycl-{image.target}"
    try:
        return child if child.kind == "host" else _recognised(region, child, image, context)
    except CONTENT_ERRORS as error:
        child.limitations = [failure(error)]
        return child


def _recognised(region: Region, child: Child, image: SyclImage, context: Context) -> Child:
    content = region.sub(child.offset, child.size, "a SYCL image")
    if image.is_compressed:
        child.encoding = Encoding("zstd", decoded_size=zstd_frame_sizes(content)[1])
        content = decoded_lazily(child.encoding, content)
    is_intels = image.target.startswith(SPIR64)
    child.producer = image.requirements if is_intels else None
    found = recognise(content, context.formats)
    if found is OCLOC:
        child.kind, child.reader = OCLOC.kind, OclocReader(image.requirements)
    elif isinstance(found, ContainerFormat) and not child.encoding:
        return found.frame(region, child.offset, context)
    elif isinstance(found, ContainerFormat):
        child.kind, child.reader = "native-section", read_sequence
    elif isinstance(found, CodeFormat):
        child.kind, child.target = found.name, SPIR64 if found.name == "spirv" else None
    elif is_intels and not child.encoding:
        return intel_code(region, child, context)
    else:
        raise UnsupportedError("the SYCL image is in an unknown form")
    return child
