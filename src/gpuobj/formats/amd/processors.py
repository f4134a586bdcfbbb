"""The target that an AMDGPU ELF header declares."""

from gpuobj.gpus.targets import AmdTarget

# fmt: off
_PROCESSORS = {
    0x20: "600", 0x21: "601", 0x3A: "602",
    0x22: "700", 0x23: "701", 0x24: "702", 0x25: "703", 0x26: "704", 0x3B: "705",
    0x28: "801", 0x29: "802", 0x2A: "803", 0x3C: "805", 0x2B: "810",
    0x2C: "900", 0x2D: "902", 0x2E: "904", 0x2F: "906", 0x30: "908", 0x31: "909",
    0x3F: "90a", 0x32: "90c", 0x40: "940", 0x4B: "941", 0x4C: "942", 0x4F: "950",
    0x33: "1010", 0x34: "1011", 0x35: "1012", 0x42: "1013",
    0x36: "1030", 0x37: "1031", 0x38: "1032", 0x39: "1033", 0x3E: "1034", 0x3D: "1035",
    0x45: "1036",
    0x41: "1100", 0x46: "1101", 0x47: "1102", 0x44: "1103",
    0x43: "1150", 0x4A: "1151", 0x55: "1152", 0x58: "1153", 0x57: "1154",
    0x5D: "1170", 0x5E: "1171", 0x5C: "1172",
    0x48: "1200", 0x4E: "1201", 0x49: "1250", 0x5A: "1251", 0x50: "1310",
    0x51: "9-generic", 0x5F: "9-4-generic", 0x52: "10-1-generic", 0x53: "10-3-generic",
    0x54: "11-generic", 0x62: "11-7-generic", 0x59: "12-generic", 0x5B: "12-5-generic",
    0x63: "13-generic", 0xEB: "1250-strict",
}
# fmt: on
KNOWN_PROCESSORS = frozenset(f"gfx{number}" for number in _PROCESSORS.values())
_FEATURE_SHIFTS = (("sramecc", 10), ("xnack", 8))
_OFF, _ON = 2, 3
# These ISA versions fold a feature into the stepping, or predate the processor's name.
_BY_ISA_VERSION = {
    "800": "802",
    "804": "803",
    "901": "900",
    "903": "902",
    "905": "904",
    "907": "906",
}


def target_of_isa(major: int, minor: int, stepping: int) -> AmdTarget | None:
    """From the ISA note of versions 1 and 2, whose header may name no processor."""
    number = f"{major}{minor:x}{stepping:x}"
    processor = "gfx" + _BY_ISA_VERSION.get(number, number)
    known = max(minor, stepping) < 16 and processor in KNOWN_PROCESSORS
    return AmdTarget(processor) if known else None


def target_of(flags: int, version: int | None) -> AmdTarget | None:
    """Before version 4, "any" is written like "on", so those give the processor alone."""
    number = _PROCESSORS.get(flags & 0xFF)
    if number is None:
        return None
    if version is None or version < 4:
        return AmdTarget(f"gfx{number}")
    states = ((name, flags >> shift & 3) for name, shift in _FEATURE_SHIFTS)
    explicit = tuple((name, state == _ON) for name, state in states if state in (_OFF, _ON))
    return AmdTarget(f"gfx{number}", explicit)
