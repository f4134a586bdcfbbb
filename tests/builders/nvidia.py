"""Cubins, PTX and fatbins.

The default everywhere is the reference kernel, `add_one(pointer output, int value)` with 32 shared
bytes, for sm_90: `fatbin(ptx_entry(), cubin_entry(codec="zstd"))`.
"""

import hashlib
import struct
from dataclasses import dataclass, replace

from tests.builders import elf
from tests.builders.common import StringTable, as_bytes, compress, given, pad

KIND_PTX, KIND_CUBIN, KIND_LTO_IR, KIND_RELOCATABLE_PTX = 0x01, 0x02, 0x08, 0x40
KIND_TILE_IR, KIND_GROUP = 0x80, 0x100
FLAGS_LINUX_64, FLAG_LTO_IR = 0x11, 0x10000
CODEC_FLAGS = {"none": 0, "lz4": 0x2000, "zstd": 0x8000}
SUFFIX_FLAGS = {"": 0, "a": 0x100000, "f": 0x200000}

SHT_INFO, SHT_COMPAT, SHT_RELOCATABLE_SHARED = 0x70000000, 0x70000086, 0x7000000A
MAX_THREADS, PARAM_CBANK, REQNTID, FRAME_SIZE, MIN_STACK_SIZE = 0x05, 0x0A, 0x10, 0x11, 0x12
KPARAM_INFO, CBANK_PARAM_SIZE, MAXREG_COUNT, REGCOUNT = 0x17, 0x19, 0x1B, 0x2F
CTA_PER_CLUSTER, KPARAM_INFO_V2, NUM_BARRIERS, ANNOTATIONS = 0x3D, 0x45, 0x4C, 0x55
UNBOUNDED_STACK = 0xFFFFFFFF

REFERENCE_ENTRY = """\
.visible .entry add_one(
    .param .u64 output,
    .param .u32 value
)
{
    .reg .b32 %r<4>;
    .reg .b64 %rd<3>;
    .shared .align 4 .b8 scratch[32];

    ld.param.u64 %rd1, [output];
    ld.param.u32 %r1, [value];
    cvta.to.global.u64 %rd2, %rd1;
    st.volatile.shared.u32 [scratch], %r1;
    ld.volatile.shared.u32 %r2, [scratch];
    add.s32 %r3, %r2, 1;
    st.global.u32 [%rd2], %r3;
    ret;
}
"""


def ptx(body=REFERENCE_ENTRY, *, target="sm_90", version="8.0"):
    return f".version {version}\n.target {target}\n.address_size 64\n\n{body}".encode()


def record(attribute, value=None, *, format=None, length=None):
    """A metadata record: no value (format 1), an int (format 3) or bytes (format 4)."""
    if isinstance(value, bytes):
        return struct.pack("<BBH", given(format, 4), attribute, given(length, len(value))) + value
    return struct.pack("<BBH", given(format, 1 if value is None else 3), attribute, value or 0)


def words_record(attribute, *words):
    """A record of u32 values, such as `words_record(REGCOUNT, symbol_index, 32)`."""
    return record(attribute, struct.pack(f"<{len(words)}I", *words))


def parameter_record(ordinal, offset, size, *, index=0, large=False, space=0):
    """Record 0x17, or with `large` record 0x45, whose size is followed by alignment and space."""
    start = struct.pack("<IHH", index, ordinal, offset)
    if large:
        return record(KPARAM_INFO_V2, start + struct.pack("<HBB", size, 0, space))
    return record(KPARAM_INFO, start + struct.pack("<I", size << 18 | 0x1F << 12 | space << 8))


@dataclass
class Kernel:
    """One function of a cubin. The first has symbol index 1, the next 2, and so on.

    `parameters` holds (offset, size) pairs. `shared` is the declared size: the section gets the
    reserved 1,024 bytes on top where ptxas adds them, unless `shared_section` sets its size.
    None for `registers` or `stack` leaves that record out. `header_registers` is the top byte of
    the text section's sh_info. `records` replaces the function's own records; `extra_records`
    follows them. Without `entry` it is a device function.
    """

    name: str = "add_one"
    parameters: tuple = ((0, 8), (8, 4))
    large_parameters: bool = False
    registers: int | None = 8
    header_registers: int | None = None
    stack: int | None = 0
    shared: int = 32
    shared_section: int | None = None
    spills: int = 0
    barriers: int = 0
    max_threads: tuple | None = None
    cluster: tuple | None = None
    code_bytes: int = 256
    bind: int = elf.STB_GLOBAL
    entry: bool = True
    records: bytes | None = None
    extra_records: bytes = b""

    @property
    def parameter_bytes(self):
        return max((offset + size for offset, size in self.parameters), default=0)


def cubin(
    kernels=None,
    *,
    sm=90,
    suffix="",
    abi=8,
    toolkit=None,
    flags=None,
    relocatable=False,
    module_records=b"",
    extra_sections=(),
    extra_symbols=(),
    symbol_table=True,
    mercury=False,
    info_type=SHT_INFO,
    **elf_options,
):
    """A cubin of ABI 8 (toolkit 130 by default) or ABI 7 (toolkit 118).

    `flags` replaces e_flags; `module_records` is appended to `.nv.info`; `mercury` adds the second
    copy of symbols and records. `elf_options` go to `elf.elf`: `section_names=False`,
    `extended_numbering=True`, `table_first=True`.
    """
    kernels = given(kernels, [Kernel()])
    toolkit = given(toolkit, 130 if abi == 8 else 118)
    link = ".symtab" if symbol_table else 0
    info = b"".join(_module_records(k, symbol) for symbol, k in enumerate(kernels, 1))
    sections = [elf.Section(".nv.info", info + module_records, SHT_INFO, link=link, align=4)]
    if abi == 8:
        sections += _toolkit_sections(sm, suffix, toolkit)
    for symbol, kernel in enumerate(kernels, 1):
        sections += _kernel_sections(kernel, symbol, sm, abi, relocatable, link)
    if mercury:
        sections += _mercury_sections(sections, kernels)
    sections = [replace(s, type=info_type) if s.type == SHT_INFO else s for s in sections]
    symbols = [
        elf.Symbol(k.name, f".text.{k.name}", size=k.code_bytes, bind=k.bind, other=0x10 * k.entry)
        for k in kernels
    ]
    header = {
        "machine": elf.EM_CUDA,
        "type": elf.ET_REL if relocatable else elf.ET_EXEC,
        "os_abi": 0x41 if abi == 8 else 0x33,
        "abi_version": abi,
        "version": 1 if abi == 8 else toolkit,
        "flags": given(flags, _header_flags(sm, suffix, abi, toolkit)),
    }
    return elf.elf(
        [*sections, *extra_sections],
        [*symbols, *extra_symbols] if symbol_table else None,
        **header | elf_options,
    )


def _header_flags(sm, suffix, abi, toolkit):
    if abi == 7:
        return sm << 16 | 0x500 | sm | (0x800 if suffix == "a" else 0)
    specific = 0x8 if suffix == "a" and toolkit < 130 else 0
    return 0x06000000 | sm << 8 | (0x04 if sm < 100 else 0x02) | specific


def _toolkit_sections(sm, suffix, toolkit):
    release = f"{toolkit // 10}.{toolkit % 10}"
    texts = ("", "ptxas", f"Cuda compilation tools, release {release}, V{release}.0", "Build 0")
    strings = StringTable()
    offsets = [strings.add(text) for text in (*texts, f"-arch sm_{sm}{suffix} -m 64 ")]
    tool = struct.pack("<6I", 2 if toolkit >= 130 else toolkit, *offsets) + pad(strings.data, 4)

    def note(name, type, data, **fields):
        content = elf.note("NVIDIA Corp", type, data)
        return elf.Section(name, content, elf.SHT_NOTE, align=4, **fields)

    links = {"link": ".note.nv.tkinfo", "info": ".nv.compat", "flags": 0x1000040}
    if toolkit >= 130:
        compat = record(9, int(suffix == "a"), format=2)
        version = note(".note.nv.cuinfo", 1000, struct.pack("<HHI", 2, sm, toolkit), **links)
    else:
        compat = record(2, 1, format=2)
        version = note(".note.nv.cuver", 1000, struct.pack("<HH", 1, sm), **links)
    return [
        note(".note.nv.tkinfo", 2000, tool, flags=0x2000000),
        elf.Section(".debug_frame"),
        elf.Section(".nv.callgraph", type=0x70000001),
        elf.Section(".nv.compat", compat, SHT_COMPAT, align=4),
        version,  # at index 6, which the top byte of e_flags names
    ]


def _module_records(kernel, symbol):
    values = {REGCOUNT: kernel.registers, FRAME_SIZE: kernel.stack, MIN_STACK_SIZE: kernel.stack}
    return b"".join(words_record(a, symbol, v) for a, v in values.items() if v is not None)


def _kernel_records(kernel, symbol, bank_base, abi):
    space = 5 if kernel.large_parameters else 0
    records = [
        parameter_record(ordinal, offset, size, large=kernel.large_parameters, space=space)
        for ordinal, (offset, size) in reversed(list(enumerate(kernel.parameters)))
    ]
    if kernel.parameters:
        size = kernel.parameter_bytes
        records.append(record(CBANK_PARAM_SIZE, size))
        records.append(record(PARAM_CBANK, struct.pack("<IHH", symbol, bank_base, size)))
    records.append(record(MAXREG_COUNT, 255))
    if kernel.barriers and abi == 8:
        records.append(record(NUM_BARRIERS, kernel.barriers, format=2))
    if kernel.max_threads:
        records.append(words_record(MAX_THREADS, *kernel.max_threads))
    if kernel.cluster:
        records.append(words_record(CTA_PER_CLUSTER, *kernel.cluster))
    if kernel.spills:
        marks = [word for n in range(kernel.spills) for word in (1, 16 * n)]
        records.append(words_record(ANNOTATIONS, *marks))
    return b"".join(records)


def _kernel_sections(kernel, symbol, sm, abi, relocatable, link):
    text = f".text.{kernel.name}"
    base = 352 if sm < 90 else 528 if sm < 100 else 896
    top_byte = given(kernel.header_registers, (kernel.registers or 0) if sm < 90 else 0)
    records = given(kernel.records, _kernel_records(kernel, symbol, base, abi))
    text_flags = 6 | (kernel.barriers << 20 if abi == 7 else 0)
    code = bytes(kernel.code_bytes)

    def owned(prefix, data, type, **fields):
        return elf.Section(f"{prefix}.{kernel.name}", data, type, info=text, align=4, **fields)

    bank = bytes(base + kernel.parameter_bytes)
    sections = [
        elf.Section(text, code, flags=text_flags, link=link, info=top_byte << 24 | symbol),
        owned(".nv.info", records + kernel.extra_records, SHT_INFO, flags=0x40, link=link),
        owned(".nv.constant0", bank, 0x70000064 if relocatable else elf.SHT_PROGBITS, flags=0x42),
    ]
    reserve = 1024 if kernel.shared and sm >= 90 and not relocatable else 0
    if shared := given(kernel.shared_section, kernel.shared + reserve):
        type = SHT_RELOCATABLE_SHARED if relocatable else elf.SHT_NOBITS
        sections.append(owned(".nv.shared", b"", type, flags=0x43, size=shared))
    return sections


def _mercury_sections(sections, kernels):
    copies = [
        elf.Section(f".nv.merc{s.name}", s.data, 0x70000083, link=".nv.merc.symtab", info=s.info)
        for s in sections
        if s.type == SHT_INFO
    ]
    code = [elf.Section(f".nv.capmerc.text.{k.name}", bytes(64), 0x70000016) for k in kernels]
    first_code = len(sections) + len(copies) + 1
    symbols = bytes(24) + b"".join(
        struct.pack("<IBBHQQ", 1, 0x12, 0x10, first_code + n, 0, 64) for n in range(len(kernels))
    )
    table = elf.Section(".nv.merc.symtab", symbols, 0x70000085, link=".strtab", entry_size=24)
    return [*copies, *code, table]


def entry(
    kind,
    payload,
    *,
    sm=90,
    suffix="",
    codec="none",
    version=(0, 0),
    flags=0,
    identifier=None,
    options=None,
    stored=None,
    header_size=None,
    stored_size=None,
    compressed_size=None,
    decoded_size=None,
):
    """A fatbin entry. `flags` is added to the usual ones and `version` is (major, minor).

    `stored` replaces the encoded payload, say with bytes that cannot be decompressed; the sizes
    replace the true values in the header.
    """
    encoded = given(stored, compress(payload, codec))
    tail, identifier_range, descriptor = b"", (0, 0), 0
    if identifier is not None:
        tail, identifier_range = pad(as_bytes(identifier) + b"\0", 8), (64, len(identifier))
    if options is not None:
        descriptor = 64 + len(tail)
        tail += struct.pack("<II", descriptor + 8, len(options)) + pad(as_bytes(options) + b"\0", 8)
    packed = codec != "none"
    header = struct.pack(
        "<HHIQIIHHIIIQQQ",
        *(kind, 0x0101, given(header_size, 64 + len(tail))),
        given(stored_size, len(pad(encoded, 8))),
        given(compressed_size, len(encoded) if packed else 0),
        *(descriptor, version[1], version[0], sm, *identifier_range),
        FLAGS_LINUX_64 | CODEC_FLAGS[codec] | SUFFIX_FLAGS[suffix] | flags,
        *(0, given(decoded_size, len(payload) if packed else 0)),
    )
    return header + tail + pad(encoded, 8)


def cubin_entry(payload=None, *, sm=90, suffix="", **options):
    """An entry for `payload`, by default the reference cubin for the same target."""
    payload = cubin(sm=sm, suffix=suffix) if payload is None else payload
    return entry(KIND_CUBIN, payload, sm=sm, suffix=suffix, **{"version": (1, 8)} | options)


def ptx_entry(text=None, *, sm=90, suffix="", version=(8, 0), **options):
    """An entry for `text` and its closing NUL, by default the reference PTX for the same target."""
    text = given(text, ptx(target=f"sm_{sm}{suffix}", version="{}.{}".format(*version)))
    payload = as_bytes(text) + b"\0"
    options.setdefault("options", "")  # cuobjdump refuses PTX without an options descriptor
    return entry(KIND_PTX, payload, sm=sm, suffix=suffix, version=version, **options)


def lto_entry(*, sm=90):
    """LTO-IR claims a codec, yet its scrambled payload has no codec's magic."""
    fields = {"codec": "zstd", "stored": bytes(range(1, 41)), "flags": FLAG_LTO_IR}
    return entry(KIND_LTO_IR, bytes(100), sm=sm, version=(1, 65), **fields)


def group(*entries, codec="zstd", count=None, **options):
    """A concatenated group: one compressed blob for several uncompressed `entries`."""
    headers, blob = b"", b""
    for member in entries:
        (header_size,) = struct.unpack_from("<I", member, 4)
        headers += member[:4] + struct.pack("<I", len(blob)) + member[8:header_size]
        blob += member[header_size:]
    table = struct.pack("<II", given(count, len(entries)), 8 + len(headers)) + headers
    outer = bytearray(entry(KIND_GROUP, blob, sm=0, codec=codec, **options))
    struct.pack_into("<I", outer, 4, 64 + len(table))
    struct.pack_into("<I", outer, 20, 64)
    return bytes(outer[:64] + table + outer[64:])


def fatbin(*entries, version=1, header_size=16, size=None):
    body = b"".join(entries)
    return struct.pack("<IHHQ", 0xBA55ED50, version, header_size, given(size, len(body))) + body


def library(*fatbins, **elf_options):
    """An ELF library whose `.nv_fatbin` (index 2) holds the fatbins back to back."""
    return elf.host({".nv_fatbin": b"".join(fatbins)}, **elf_options)


def cupy_cache_file(code=None):
    code = given(code, cubin())
    return hashlib.sha1(code).hexdigest().encode() + code
