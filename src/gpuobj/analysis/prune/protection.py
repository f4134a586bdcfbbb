"""Which files are not to be changed: damaged ones, NVIDIA's own, and signed ones."""

import os
import re
import zipfile
from collections.abc import Iterator

from gpuobj.analysis.prune.answer import SkipCode
from gpuobj.analysis.prune.inspection import InspectedFile
from gpuobj.inventory.records import FileRecord
from gpuobj.model.limitations import Limitation
from gpuobj.packages.conda_record import CondaRecord
from gpuobj.packages.notes import metadata_values
from gpuobj.rewrite.installed import Record

# Model-labelled, from the names of the libraries in NVIDIA's packages.
_NVIDIA_LIBRARIES = (
    "cublas(?:lt|mp)?|cudadevrt|cudart|cudla|cudnn|cudss|cufft(?:w|mp)?|cufile|cuinj|culibos"
    "|cupti|curand|cusolver(?:mg|mp)?|cusparse(?:lt)?|custatevec|cudensitymat|cutensor(?:mg|net)?"
    "|cuda|nccl|npp(?:c|s|i[a-z]{0,3})|nvblas|nvcomp|nvcuvid|nvfatbin|nvinfer|nvjitlink"
    "|nvjpeg(?:2k)?|nvonnxparser|nvoptix|nvperf|nvrtc|nvshmem|nvtiff|nvvm"
)
# Such as libcudnn_ops.so.9, libnvjpeg.36e11081.so.13, cublas64_12-0a1b.dll and libcufft_static.a.
_NVIDIA_NAME = re.compile(
    rf"(?:lib)?(?:(?:{_NVIDIA_LIBRARIES})(?:_static\w*)?|(?:cudnn|nvinfer|nvshmem)_\w+)"
    r"(?:(?:32|64)_[\d_]+|_\d+)?(?:[-.][0-9a-f]{6,64})*\.(?:so(?:\.\d+)*|dll|a|lib)",
    re.IGNORECASE,
)
# conda's packages name some after the product, as in LicenseRef-cuDNN-Software-License-Agreement.
_NVIDIA_LICENCE = re.compile(
    rf"(?:nvidia|\b(?:{_NVIDIA_LIBRARIES})\b).*(?:proprietary|eula|end.user|software.licen)",
    re.IGNORECASE,
)
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
_METADATA_START = 1 << 20


def reason(code: SkipCode, text: str) -> Limitation:
    return Limitation.of(code, text)


NVIDIA = reason("licence", "NVIDIA's licence forbids modifying its libraries")
SIGNED = reason("signed", "any change would void its signature")


def damage_in(record: FileRecord, seen: InspectedFile | None) -> Iterator[str]:
    """What the scan finds is not counted, since it may only look like code."""
    texts = [*record.problems, *(seen.limitations if seen else ())]
    texts += (text for row in record.objects if row.found_by != "scan" for text in row.limitations)
    yield from (text.text for text in texts if text.is_damage)
    if seen and seen.origin.damage:
        yield seen.origin.damage


def has_nvidia_name(seen: InspectedFile) -> bool:
    """By the name that it has, or by the one that it was built under."""
    linkage = seen.origin.linkage
    names = (
        seen.info.path.name,
        seen.origin.provenance.dll_name,
        linkage and linkage.soname,
    )
    return any(_NVIDIA_NAME.fullmatch(name or "") for name in names)


def is_nvidia_wheel(path: str) -> bool:
    """A wheel whose metadata cannot be read is damaged, which the rewriter reports."""
    try:
        with zipfile.ZipFile(path) as wheel:
            for name in filter(_METADATA.fullmatch, wheel.namelist()):
                with wheel.open(name) as file:
                    return _names_nvidia_licence(file.read(_METADATA_START))
    # zipfile passes on the errors of each codec, which share no base class.
    except Exception:
        pass
    return False


def is_nvidia_installation(record: Record) -> bool:
    if isinstance(record.table, CondaRecord):
        return _is_nvidia_licence(record.table.licence)
    try:
        with open(os.path.join(record.folder, "METADATA"), "rb") as file:
            return _names_nvidia_licence(file.read(_METADATA_START))
    except OSError:
        return False


def _names_nvidia_licence(metadata: bytes) -> bool:
    return any(map(_is_nvidia_licence, metadata_values(metadata, "License-Expression", "License")))


def _is_nvidia_licence(text: str) -> bool:
    """Only the first line counts: some packages put the notices of all they bundle after it."""
    return bool(_NVIDIA_LICENCE.search(text.partition("\n")[0][:200]))
