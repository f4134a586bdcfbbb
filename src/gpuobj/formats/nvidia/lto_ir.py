"""LTO-IR outside a fatbin. It is scrambled, so it is listed and not decoded."""

from gpuobj.formats.base import CodeFormat

LTO_IR = CodeFormat("lto-ir", lambda region: region.head.startswith(b"\xed\x43\x4e\x7f"))
