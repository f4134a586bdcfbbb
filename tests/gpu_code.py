"""Small inputs in a word each: `fatbin("gemm", "sm_80", "compute_90")`."""

import struct

from tests.builders import amd, elf, nvidia
from tests.builders.common import StringTable

EM_AARCH64 = 183


def _parts(target):
    number = target.partition("_")[2]
    return {"sm": int(number.rstrip("af")), "suffix": number.lstrip("0123456789")}


def cubin(names, target, **options):
    return nvidia.cubin(list(map(nvidia.Kernel, names.split())), **_parts(target), **options)


def ptx(names, target, version="8.0"):
    body = "".join(f".visible .entry {name}() {{ ret; }}\n" for name in names.split())
    return nvidia.ptx(body, target=target.replace("compute", "sm"), version=version)


def entry(names, target, *, declared=None, codec="none", **options):
    """`declared` is what the entry's header says, if that is not `target`."""
    header = {**_parts(declared or target), "codec": codec}
    if target.startswith("compute"):
        return nvidia.ptx_entry(ptx(names, target), **header)
    return nvidia.cubin_entry(cubin(names, target, **options), **header)


def fatbin(names, *targets, **options):
    return nvidia.fatbin(*(entry(names, target, **options) for target in targets))


def hsaco(names, target, **options):
    return amd.code_object(list(map(amd.Kernel, names.split())), target=target, **options)


def bundle(names, *targets, **options):
    return amd.bundle({amd.bundle_id(each): hsaco(names, each, **options) for each in targets})


def library(*containers, needs=(), soname=None, constants=b"", machine=elf.EM_X86_64):
    """A shared library with these fatbins or bundles, which links the libraries in `needs`."""
    strings = StringTable()
    tags = [(1, name) for name in needs] + [(14, soname)] * bool(soname)
    dynamic = b"".join(struct.pack("<qQ", tag, strings.add(name)) for tag, name in tags)
    sections = [
        elf.Section(".text", b"\xc3" * 16, flags=6),
        elf.Section(".rodata", constants, flags=2),
        elf.Section(".dynstr", bytes(strings.data), elf.SHT_STRTAB),
        elf.Section(".dynamic", dynamic + bytes(16), 6, link=".dynstr"),
    ]
    for name, is_fatbin in ((".nv_fatbin", True), (".hip_fatbin", False)):
        ours = [each for each in containers if each.startswith(b"\x50\xed") == is_fatbin]
        if ours:
            sections.append(
                elf.Section(name, b"".join(each + bytes(-len(each) % 8) for each in ours), flags=2)
            )
    return elf.elf(sections, machine=machine)
