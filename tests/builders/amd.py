"""AMDGPU code objects and the containers that hold them.

The default everywhere is the reference kernel, `add_one(pointer output, int value)` with 32 shared
bytes, for gfx900: `ccob(bundle())`, `library(bundle_for("gfx90a:xnack+", "gfx1100"))`.
"""

import hashlib
import lzma
import struct
from dataclasses import dataclass, field

import msgspec

from tests.builders import elf
from tests.builders.common import StringTable, as_bytes, compress, given, pad, round_up

BUNDLE_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
HOST_ID = "host-x86_64-unknown-linux-gnu-"
BITCODE = b"BC\xc0\xde" + bytes(28)
SPIRV = b"\x03\x02\x23\x07" + bytes(28)
OSABI_HSA, OSABI_PAL, OSABI_MESA = 64, 65, 66
SHT_LLVM_OFFLOADING = 0x6FFF4C0B
IMAGE_OBJECT, IMAGE_BITCODE, IMAGE_CUBIN, IMAGE_FATBIN, IMAGE_PTX, IMAGE_SPIRV = range(1, 7)

# The processor's number in e_flags, and the features it has.
PROCESSORS = {
    "gfx803": (0x2A, ()),
    "gfx900": (0x2C, ("xnack",)),
    "gfx906": (0x2F, ("xnack", "sramecc")),
    "gfx908": (0x30, ("xnack", "sramecc")),
    "gfx90a": (0x3F, ("xnack", "sramecc")),
    "gfx940": (0x40, ("xnack", "sramecc")),
    "gfx942": (0x4C, ("xnack", "sramecc")),
    "gfx950": (0x4F, ("xnack", "sramecc")),
    "gfx1010": (0x33, ("xnack",)),
    "gfx1030": (0x36, ()),
    "gfx1031": (0x37, ()),
    "gfx1036": (0x45, ()),
    "gfx1100": (0x41, ()),
    "gfx1101": (0x46, ()),
    "gfx1200": (0x48, ()),
    "gfx1201": (0x4E, ()),
    "gfx9-generic": (0x51, ("xnack",)),
    "gfx9-4-generic": (0x5F, ("xnack", "sramecc")),
    "gfx10-3-generic": (0x53, ()),
    "gfx11-generic": (0x54, ()),
    "gfx12-generic": (0x59, ()),
}
TEXT_ADDRESS, RODATA_ADDRESS = 0x1000000, 0x1000


def argument(offset, size, kind="by_value", **keys):
    """Further keys are given without their dot: `name="output"`, `type_name="int*"`."""
    fields = {"offset": offset, "size": size, "value_kind": kind} | keys
    return {f".{key}": value for key, value in fields.items()}


def _reference_arguments():
    return [argument(0, 8, "global_buffer", address_space="global"), argument(8, 4)]


@dataclass
class Kernel:
    """None leaves a key out of the metadata. `keys` adds or replaces keys, spelled with their dot.

    `allocated_vgprs` is what the descriptor reserves; `descriptor` replaces all its 64 bytes.
    """

    name: str = "add_one"
    arguments: list | None = field(default_factory=_reference_arguments)
    kernarg_bytes: int | None = None
    shared: int = 32
    private: int = 0
    sgpr: int = 10
    vgpr: int = 4
    agpr: int | None = None
    sgpr_spills: int | None = 0
    vgpr_spills: int | None = 0
    wavefront: int = 64
    max_workgroup: int = 1024
    wgp_mode: bool = False
    allocated_vgprs: int | None = None
    code_bytes: int = 64
    keys: dict = field(default_factory=dict)
    descriptor: bytes | None = None

    @property
    def kernarg_size(self):
        if self.kernarg_bytes is not None:
            return self.kernarg_bytes
        return max((a[".offset"] + a[".size"] for a in self.arguments or ()), default=0)

    def metadata(self):
        keys = {
            ".name": self.name,
            ".symbol": f"{self.name}.kd",
            ".args": self.arguments,
            ".kernarg_segment_size": self.kernarg_size,
            ".kernarg_segment_align": 8,
            ".group_segment_fixed_size": self.shared,
            ".private_segment_fixed_size": self.private,
            ".sgpr_count": self.sgpr,
            ".vgpr_count": self.vgpr,
            ".agpr_count": self.agpr,
            ".sgpr_spill_count": self.sgpr_spills,
            ".vgpr_spill_count": self.vgpr_spills,
            ".wavefront_size": self.wavefront,
            ".max_flat_workgroup_size": self.max_workgroup,
        } | self.keys
        return {key: value for key, value in keys.items() if value is not None}


def header_flags(target, version=5):
    processor, *settings = target.split(":")
    flags, features = PROCESSORS[processor]
    for feature in features:
        state = 3 if f"{feature}+" in settings else 2 if f"{feature}-" in settings else 1
        if version >= 4:
            flags |= state << (8 if feature == "xnack" else 10)
        elif state != 2:
            flags |= 0x100 if feature == "xnack" else 0x200
    return flags | (1 << 24 if processor.endswith("generic") else 0)


def raw_note(data, **options):
    """A metadata note around any bytes; `data_size` above their length truncates it."""
    return elf.note("AMDGPU", 32, data, **options)


def metadata_note(kernels, *, triple=None, version=5):
    document = {
        "amdhsa.kernels": [kernel.metadata() for kernel in kernels],
        "amdhsa.version": [1, min(version - 3, 2)],
    }
    if triple:
        document["amdhsa.target"] = triple
    return raw_note(msgspec.msgpack.encode(document))


TRUNCATED_NOTE = raw_note(b"\x80", data_size=4096)
INVALID_MSGPACK_NOTE = raw_note(b"\xc1")
EXTENSION_NOTE = raw_note(
    msgspec.msgpack.encode({"amdhsa.kernels": [msgspec.msgpack.Ext(1, b"x")]})
)


def _descriptor(kernel, processor, code_offset):
    unified = processor in ("gfx90a", "gfx940", "gfx942", "gfx950", "gfx9-4-generic")
    granule = 8 if unified or kernel.wavefront == 32 else 4
    vgpr_blocks = (max(given(kernel.allocated_vgprs, kernel.vgpr), 1) - 1) // granule
    sgpr_blocks = 0 if processor.startswith("gfx1") else (max(kernel.sgpr, 1) - 1) // 8
    first_agpr = (max(kernel.vgpr - (kernel.agpr or 0), 1) - 1) // 4 if unified else 0
    rsrc1 = vgpr_blocks | sgpr_blocks << 6 | kernel.wgp_mode << 29
    dynamic_stack = bool(kernel.keys.get(".uses_dynamic_stack"))
    return struct.pack(
        "<III4xq20xIIIH6x",
        *(kernel.shared, kernel.private, kernel.kernarg_size, code_offset),
        *(first_agpr, rsrc1, kernel.private > 0),
        (kernel.wavefront == 32) << 10 | dynamic_stack << 11,
    )


def code_object(
    kernels=None,
    *,
    target="gfx900",
    version=5,
    triple=None,
    flags=None,
    note_per_kernel=False,
    notes=None,
    extra_notes=b"",
    symbol_table=True,
    stripped=False,
    **elf_options,
):
    """A code object of `version` 3 to 6.

    `triple` replaces `amdhsa.target` ("" leaves it out) and `flags` e_flags. `notes` replaces the
    metadata notes; `extra_notes` follows them. `elf_options` go to `elf.elf`: `os_abi=OSABI_PAL`,
    `section_table=False`. `stripped` leaves out `.strtab`.
    """
    kernels = given(kernels, [Kernel()])
    triple = given(triple, f"amdgcn-amd-amdhsa--{target}" if version > 3 else "")
    if notes is None:
        parts = [[kernel] for kernel in kernels] if note_per_kernel else [kernels]
        notes = b"".join(metadata_note(part, triple=triple, version=version) for part in parts)
    text, rodata, symbols = bytearray(), bytearray(), []
    for k in kernels:
        code, descriptor = TEXT_ADDRESS + len(text), RODATA_ADDRESS + len(rodata)
        symbols.append(elf.Symbol(k.name, ".text", code, k.code_bytes))
        symbols.append(elf.Symbol(f"{k.name}.kd", ".rodata", descriptor, 64, elf.STT_OBJECT))
        text += bytes(round_up(k.code_bytes or 1, 256))
        rodata += given(k.descriptor, _descriptor(k, target.split(":")[0], code - descriptor))
    sections = [
        elf.Section(".note", notes + extra_notes, elf.SHT_NOTE, flags=2, align=4),
        elf.Section(".rodata", bytes(rodata), flags=2, address=RODATA_ADDRESS, align=64),
        elf.Section(".text", bytes(text), flags=6, address=TEXT_ADDRESS, align=256),
    ]
    if not stripped and elf_options.get("dynamic_symbols", True):
        sections.append(elf.Section(".strtab", b"\0", elf.SHT_STRTAB, align=1))
    header = {
        "machine": elf.EM_AMDGPU,
        "os_abi": OSABI_HSA,
        "abi_version": version - 2,
        "flags": header_flags(target, version) if flags is None else flags,
        "dynamic_symbols": True,
        "segments": True,
    }
    return elf.elf(sections, symbols if symbol_table else None, **header | elf_options)


def code_object_v1(names=("add_one",), *, isa=(7, 0, 0), version=1, flags=0):
    """As HSAIL finalisers wrote it: each kernel has 9 SGPRs, 5 VGPRs and 64 bytes of code."""
    header = struct.pack("<60xII4xQ4xHH12xB2xB152x", 0, 32, 16, 9, 5, 4, 6)
    notes = elf.note("AMD", 1, struct.pack("<II", version, 0))
    notes += elf.note("AMD", 3, struct.pack("<HH3I", 4, 7, *isa) + b"AMD\0AMDGPU")
    text = pad(header + b"\xbf" * 64, 256)
    sections = [
        elf.Section(".note", notes, elf.SHT_NOTE),
        elf.Section(".hsatext", text * len(names), flags=7, address=0xB00, align=256),
    ]
    symbols = [elf.Symbol(n, ".hsatext", i * len(text), 320, 10) for i, n in enumerate(names)]
    header = {"machine": elf.EM_AMDGPU, "type": elf.ET_REL, "os_abi": OSABI_HSA, "flags": flags}
    return elf.elf(sections, symbols, **header)


def pal_object(stages, functions=()):
    """`stages` is `{".cs": {".entry_point": ...}}`; each of `functions` gets 64 bytes of code."""
    document = msgspec.msgpack.encode({"amdpal.pipelines": [{".hardware_stages": stages}]})
    kernels = [Kernel(name) for name in functions]
    return code_object(kernels, notes=raw_note(document), os_abi=OSABI_PAL, abi_version=0)


def bundle_id(target):
    return f"hipv4-amdgcn-amd-amdhsa--{target}"


def bundle(entries=None, *, host=True, align=8, count=None, ranges=None):
    """A plain bundle of `{id: payload}` or (id, payload) pairs; an id may be raw bytes.

    An empty host entry comes first unless `host` is false. `ranges` maps an id to the
    (offset, size) to declare in place of the true one.
    """
    entries = {bundle_id("gfx900"): code_object()} if entries is None else entries
    pairs = [(HOST_ID, b"")] if host else []
    pairs += entries.items() if isinstance(entries, dict) else entries
    start = 32 + sum(24 + len(as_bytes(name)) for name, _ in pairs)
    directory, body = bytearray(), bytearray()
    for name, payload in pairs:
        body += bytes(-(start + len(body)) % align)
        declared = (ranges or {}).get(name, (start + len(body), len(payload)))
        directory += struct.pack("<QQQ", *declared, len(as_bytes(name))) + as_bytes(name)
        body += payload
    return BUNDLE_MAGIC + struct.pack("<Q", given(count, len(pairs))) + directory + body


def bundle_for(*targets, kernels=None, **options):
    """A bundle with one code object of the same kernels for each target."""
    objects = {
        bundle_id(t): code_object(kernels, target=t, version=6 if "generic" in t else 5)
        for t in targets
    }
    return bundle(objects, **options)


def ccob(
    content=None,
    *,
    version=3,
    codec="zstd",
    method=None,
    hash=None,
    total_size=None,
    decoded_size=None,
    stored=None,
):
    """A compressed bundle. A version other than 1 or 2 gets the layout of version 3.

    `method` replaces the codec's number and `stored` the compressed bytes. Codec "none" with an
    unknown `method` gives a stream that no decoder recognises.
    """
    content = bundle() if content is None else content
    data = given(stored, compress(content, codec))
    layout = struct.Struct({1: "<I", 2: "<II"}.get(version, "<QQ"))
    sizes = [given(total_size, 16 + layout.size + len(data)), given(decoded_size, len(content))]
    return (
        struct.pack("<4sHH", b"CCOB", version, given(method, int(codec == "zstd")))
        + layout.pack(*sizes[version == 1 :])
        + given(hash, hashlib.md5(content).digest()[:8])
        + data
    )


def library(*bundles, align=4096, **elf_options):
    """An ELF library whose `.hip_fatbin` (index 2) holds the bundles, each aligned."""
    section = b"".join(pad(each, align) for each in bundles[:-1]) + b"".join(bundles[-1:])
    return elf.host({".hip_fatbin": section}, **elf_options)


def rdc_object(*targets):
    """An `-fgpu-rdc` object: a section of bitcode per target, and no bundle header."""
    payloads = {f"hip-amdgcn-amd-amdhsa--{target}": BITCODE for target in targets}
    sections = {BUNDLE_MAGIC.decode() + n: d for n, d in (payloads | {HOST_ID: b"\0"}).items()}
    return elf.host(sections, type=elf.ET_REL)


@dataclass
class Image:
    """One entry of an offload binary. With `data` None it holds the reference code object."""

    data: bytes | None = None
    arch: str = "gfx900"
    triple: str = "amdgcn-amd-amdhsa"
    kind: int = IMAGE_OBJECT
    offload_kind: int = 1
    flags: int = 0


def offload_binary(*images, version=1, size=None, codec=None):
    """An LLVM OffloadBinary. Version 1 holds one image, 2 any number, and 3 may have a `codec`."""
    images = images or [Image()]
    row_size = 16 if version == 1 else 24
    header_size = 40 if version == 3 else 32
    rows_start = header_size + 40 * len(images)
    heap_start = rows_start + 2 * row_size * len(images)
    heap, entries, rows = StringTable(), b"", b""
    for image in images:
        first_row = rows_start + len(rows)
        for key, value in (("triple", image.triple), ("arch", image.arch)):
            offsets = (heap_start + heap.add(key), heap_start + heap.add(value))
            rows += struct.pack("<QQQ", *offsets, len(value))[:row_size]
        data = code_object(target=image.arch) if image.data is None else image.data
        heap.data += bytes(-len(heap.data) % 8)
        kinds = (image.kind, image.offload_kind, image.flags)
        entries += struct.pack(
            "<HHI4Q", *kinds, first_row, 2, heap_start + len(heap.data), len(data)
        )
        heap.data += data
    body = pad(entries + rows + heap.data, 8)
    inflated = header_size + len(body) if codec else 0
    body = pad(compress(body, codec), 8) if codec else body
    size, count = given(size, header_size + len(body)), 40 if version == 1 else len(images)
    header = struct.pack("<4sI4Q", b"\x10\xff\x10\xad", version, size, header_size, count, inflated)
    return header[:header_size] + body


def offloading_host(*binaries, **elf_options):
    section = elf.Section(".llvm.offloading", b"".join(binaries), SHT_LLVM_OFFLOADING)
    return elf.elf([section], **elf_options)


def kpack(objects=None, *, scheme="zstd-per-kernel", version=1, toc_offset=None, keys=None):
    """A kpack archive of `{"name#index": {target: code object}}`; `keys` edits its index."""
    objects = given(objects, {"lib/libdemo.so#0": {"gfx900": code_object()}})
    toc, payloads = {}, []
    for name, by_target in objects.items():
        for target, data in by_target.items():
            row = {"type": "hsaco", "ordinal": len(payloads), "original_size": len(data)}
            toc.setdefault(name, {})[target] = row
            payloads.append(data)
    if scheme == "none":
        body, storage = b"", {"blobs": []}
        for data in payloads:
            storage["blobs"].append({"offset": 64 + len(body), "size": len(data)})
            body += data
    else:
        frames = [compress(data, "zstd") for data in payloads]
        body = struct.pack("<I", len(frames))
        body += b"".join(struct.pack("<I", len(frame)) + frame for frame in frames)
        storage = {"zstd_offset": 64, "zstd_size": len(body)}
    index = {
        "format_version": version,
        "group_name": "demo",
        "gfx_arch_family": "gfx9",
        "gfx_arches": sorted({target for by_target in toc.values() for target in by_target}),
        "compression_scheme": scheme,
        "toc": toc,
    }
    header = struct.pack("<4sIQ48x", b"KPAK", version, given(toc_offset, 64 + len(body)))
    return header + body + msgspec.msgpack.encode(index | storage | (keys or {}))


def kpack_host(
    name="lib/libdemo.so", search_paths=("../.kpack/demo_@GFXARCH@.kpack",), *, ref=True
):
    """A library whose code was moved out: a HIPK wrapper and a NOBITS `.hip_fatbin`.

    Without `ref` only the NOBITS section is left.
    """
    sections = [elf.Section(".hip_fatbin", type=elf.SHT_NOBITS, flags=2, size=0x10000)]
    if ref:
        address = 0x20000
        reference = {"kernel_name": name, "kpack_search_paths": list(search_paths)}
        wrapper = struct.pack("<4sIQQ", b"HIPK", 1, address, 0)
        encoded = msgspec.msgpack.encode(reference)
        sections.append(elf.Section(".hipFatBinSegment", wrapper, flags=3, address=0x30000))
        sections.append(elf.Section(".rocm_kpack_ref", encoded, flags=2, address=address))
    return elf.elf(sections)


def aks2(images=None, *, count=None):
    """An AOTriton file of `{name: code object}`."""
    images = given(images, {"variant0": code_object()})
    directory, offset = b"", 0
    for name, data in images.items():
        directory += struct.pack("<5I", 0, 256, offset, len(data), len(name) + 1)
        directory += as_bytes(name) + b"\0"
        offset += len(data)
    body = directory + b"".join(images.values())
    sizes = len(body), given(count, len(images)), len(directory)
    return b"AKS2" + struct.pack("<3I", *sizes) + lzma.compress(body, preset=0)
