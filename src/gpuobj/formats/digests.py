"""Digests of code and data that stay the same when only their neighbours or folders differ."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cache
from hashlib import sha256
from pkgutil import resolve_name
from typing import NamedTuple, TypeVar

from gpuobj.binary.region import Region
from gpuobj.formats.instructions import reached
from gpuobj.formats.symbols import DeviceSymbol
from gpuobj.model.errors import UnsupportedError
from gpuobj.model.kernel import Kernel
from gpuobj.model.kinds import KINDS
from gpuobj.model.limits import Limits, RecordBudget
from gpuobj.model.stable_names import stable_name

Key = TypeVar("Key", bound=Hashable)
Only = frozenset[str] | None

_LITERAL_NAME = re.compile(
    r"\$str|_\$_str|\.str\b|\.L|__unnamed_\d|__T\d+\Z|__(?:PRETTY_FUNCTION|FUNCTION|func)__"
)
_LIBRARY_OBJECT = re.compile(r"_INTERNAL_.{1,300}?(?:4cuda|4cute|6thrust)")
_SOURCE = rb"(?=[\w.+-]+\.(?:c|cc|cpp|cxx|cu|cuh|h|hh|hip|hpp|inl)\b)"
# Only a string that starts as an absolute path is taken to have blanks in its folders.
_FOLDERS = re.compile(
    rb"\A(?:/|[A-Za-z]:[/\\])[\w .+~@()/\\-]*[/\\]%b|(?<![\w.+~@/\\-])(?:[\w.+~@-]*+[/\\])++%b"
    % (_SOURCE, _SOURCE)
)
_LONGEST_MESSAGE = 4096
_FLOAT_MODES = 0x04AFF000
"""Of an AMD descriptor's `rsrc1`: rounding, denormals, clamping, IEEE mode and FP16 overflow."""


class Digests(NamedTuple):
    """Of one code object, by raw name."""

    kernels: dict[str, str]
    """Each covers the functions that the kernel calls, and the literals that they use."""
    functions: dict[str, str]
    """Likewise, of the device functions that are not part of a kernel."""
    data: dict[str, str]
    """Of the variables' sizes and initial values."""

    def of_kernel(self, kernel: Kernel) -> str | None:
        """With what else decides its results, which a reading with `Needs.details` gives."""
        # A PAL kernel's symbol is that of a plain function.
        code = self.kernels.get(kernel.name) or self.functions.get(kernel.name)
        launch = kernel.launch
        modes = float_modes(kernel)
        facts = launch.required_block, launch.cluster_shape, launch.max_cluster_blocks, modes
        return digest_of(code.encode(), facts).hex() if code and any(facts) else code


def float_modes(kernel: Kernel) -> int | None:
    return kernel.descriptor.rsrc1 & _FLOAT_MODES if kernel.descriptor else None


def read_digests(kind: str, region: Region, limits: Limits, only: Only = None) -> Digests:
    """With `only`, it may leave out all but the code of these names."""
    reader = KINDS[kind].digests
    if reader is None:
        raise UnsupportedError(f"{kind} is listed; its code cannot be read")
    digests: Digests = resolve_name(reader)(region.in_memory(), limits, only)
    return digests


def digest_of(content: bytes | bytearray, *facts: object) -> bytes:
    digest = sha256(content)
    digest.update(ascii(facts).encode())
    return digest.digest()


def is_literal(name: str) -> bool:
    """Whether the compiler made this name up, with a number that moves when another is added."""
    return bool(_LITERAL_NAME.match(stable_name(name)))


def is_variable(symbol: DeviceSymbol) -> bool:
    """Not a literal, nor one of the empty objects that libcu++, CuTe and Thrust put everywhere."""
    is_tag = symbol.size == 1 and _LIBRARY_OBJECT.search(symbol.name)
    return not (symbol.is_code or is_tag or is_literal(symbol.name))


def literal_digest(value: bytes) -> str:
    """An assertion names its source file, whose folder is no part of the program."""
    value = value.rstrip(b"\0")
    return sha256(_FOLDERS.sub(b"", value) if len(value) < _LONGEST_MESSAGE else value).hexdigest()


def code_digests(
    kernels: Mapping[str, Key],
    functions: Mapping[str, Key],
    read: Callable[[Key], tuple[bytes, Iterable[Key]]],
    budget: RecordBudget,
    only: Only,
) -> tuple[dict[str, str], dict[str, str]]:
    """`Digests.kernels` and `functions`. `read` gives a function's own digest and its callees."""
    own = cache(read)

    @cache
    def whole(start: Key) -> str:
        order = reached(start, lambda key: own(key)[1], budget)
        # Callees go by their position here, so that neither their names nor addresses count.
        numbers = {key: number for number, key in enumerate(order)}
        calls = [[numbers[callee] for callee in own(key)[1]] for key in order]
        return digest_of(b"".join(own(key)[0] for key in order), calls).hex()

    def of(places: Mapping[str, Key]) -> dict[str, str]:
        return {name: whole(key) for name, key in places.items() if only is None or name in only}

    return of(kernels), of({name: key for name, key in functions.items() if name not in kernels})
