"""Files whose name promises code, and which have no content: what a failed copy leaves behind."""

import re

from gpuobj.binary.region import Region
from gpuobj.model.errors import MalformedError

# A name that starts with a dot is a layer's whiteout, or macOS's record of another file.
_CODE = r"(?i)[^.].*\.(so(\.\d\w{0,16}){0,8}|dll|pyd|cubin|fatbin|ptx|hsaco|co|hipfb|aks2|kpack)"
_BINARY = r"(?i)[^.].*\.(o|obj|a|lib|exe|whl|deb|conda|zip|tar|t?gz|xz|bz2|zst)"
_DRIVER = (
    r"(lib(cuda|cudadebugger|nvcuvid|nvoptix|dxcore|nvdxgdmal|nvidia-[\w-]+|\w+_nvidia)"
    r"|nvidia_drv)\.so"
)
_LOOKED_AT, _LONGEST_REMAINS = 1 << 16, 512


def promises_code(name: str) -> bool:
    """Container runtimes leave empty files where they mount the driver's libraries."""
    return bool(re.fullmatch(_CODE, name)) and not re.match(_DRIVER, name)


def refuse_blank(start: Region, name: str) -> None:
    """For a file in no known format."""
    if not start.head and promises_code(name):
        raise MalformedError("the file is empty, so it looks like a failed download or copy")
    ends_blank = start.head.endswith(b"\0")
    if ends_blank and (promises_code(name) or re.fullmatch(_BINARY, name)):
        data = start.peek(0, _LOOKED_AT)
        if (kept := len(data.rstrip(b"\0"))) < min(_LONGEST_REMAINS, len(data) // 2):
            raise MalformedError(
                f"from byte {kept} on there are zeros, so it looks like an unfinished download"
            )
