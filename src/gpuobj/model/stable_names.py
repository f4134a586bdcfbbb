"""Symbol names, freed of the hashes that differ from one build or folder to the next."""

import re

_STATIC_PREFIX = re.compile(r"__nv_static_(\d{1,4})_")
# nvcc: namespaces such as `41_GLOBAL__N__<hash>_9_Unique_cu_<hash>`, led by their length.
_NAMESPACE = re.compile(r"(\d{2,3})(_GLOBAL__N__|_INTERNAL_)(?:([0-9a-f]{8})_)?(\d{1,3})_")
# clang: a suffix, spelled without dots for NVIDIA targets.
_SUFFIX = re.compile(r"(?:\.(?:intern|static|anon|llvm|__uniq)\.|__(?:intern|static)__)[0-9a-f]+\Z")
_LONGEST_SUFFIX = 64


def without_static_prefix(name: str) -> str:
    """In relocatable code, nvcc puts `__nv_static_<n>_<n characters>_` before an internal name."""
    prefix = _STATIC_PREFIX.match(name)
    return (name[prefix.end() + int(prefix[1]) + 1 :] or name) if prefix else name


def stable_name(name: str) -> str:
    """A raw name without the hashes of its build. A mangled name stays a valid one."""
    name = without_static_prefix(name)
    if suffix := _SUFFIX.search(name, max(1, len(name) - _LONGEST_SUFFIX)):
        name = name[: suffix.start()]
    return _without_namespace_hashes(name) if "_GLOBAL__" in name or "_INTERNAL_" in name else name


def _without_namespace_hashes(name: str) -> str:
    """The source file's name stays, as it tells apart equal names in different files."""
    pieces, position = [], 0
    while match := _NAMESPACE.search(name, position):
        source_end = match.end() + int(match[4])
        # The first of three digits may be the end of the identifier before this one.
        lengths = (match[1][-2:], match[1])
        digits = next((each for each in lengths if match.start(2) + int(each) >= source_end), None)
        if digits is None:
            pieces.append(name[position : match.end()])
            position = match.end()
            continue
        # In the older form, without a leading hash, the file named here is a temporary one.
        kept = match[2] + (name[match.end() : source_end] if match[3] else "")
        pieces += [name[position : match.start(2) - len(digits)], str(len(kept)), kept]
        position = match.start(2) + int(digits)
    return "".join(pieces) + name[position:]
