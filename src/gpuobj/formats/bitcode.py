"""LLVM bitcode, bare or in its wrapper header. It is listed, and has no kernels to read."""

from gpuobj.formats.base import CodeFormat

BITCODE = CodeFormat(
    "bitcode",
    lambda region: region.head.startswith((b"BC\xc0\xde", b"\xde\xc0\x17\x0b")),
    general_purpose=True,
)
