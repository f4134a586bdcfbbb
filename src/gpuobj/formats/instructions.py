"""What the readers of instructions share: following calls, and filling in a kernel's facts."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from functools import lru_cache
from typing import TypeVar

from gpuobj.model.kernel import FEATURES, Kernel
from gpuobj.model.limitations import limitation
from gpuobj.model.limits import RecordBudget

Key = TypeVar("Key", bound=Hashable)

UNKNOWN = "unknown"
"""The mnemonic of an instruction that could not be named."""
RUNTIME_CALLS = {"vprintf": "printf", "__assertfail": "assert", "malloc": "malloc"}
"""The feature that a call to each function of CUDA's device runtime stands for."""
_HIDDEN_ARGUMENTS = {
    "hidden_printf_buffer": "printf",
    "hidden_hostcall_buffer": "hostcall",
    "hidden_heap_v1": "malloc",
}


def declared_features(kernel: Kernel) -> set[str]:
    """Those that AMD's hidden arguments give away, for which no instruction has to be read."""
    kinds = {each.kind for each in kernel.parameters if each.hidden}
    return {feature for kind, feature in _HIDDEN_ARGUMENTS.items() if kind in kinds}


def perhaps_inlined(features: Collection[str]) -> set[str]:
    """On AMD, an inlined printf or assert leaves only a call to the host."""
    is_explained = any(each in features for each in RUNTIME_CALLS.values())
    return {"printf", "assert"} if "hostcall" in features and not is_explained else set()


def reached(start: Key, callees: Callable[[Key], Iterable[Key]], budget: RecordBudget) -> list[Key]:
    """A function and all that it calls, each once, in the order of the calls."""
    found, seen, calls = [start], {start}, 0
    for function in found:
        for callee in callees(function):
            calls += 1
            if callee not in seen:
                seen.add(callee)
                found.append(callee)
    # Real programs link thousands of functions that each of hundreds of kernels reaches.
    budget.spend(calls // 64)
    return found


def in_order(features: Iterable[str]) -> list[str]:
    return list(_in_order(frozenset(features)))


@lru_cache(maxsize=1 << len(FEATURES))
def _in_order(features: frozenset[str]) -> list[str]:
    return [each for each in FEATURES if each in features]


def as_mix(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda each: (-each[1], each[0])))


def mark_unknown(kernels: Iterable[Kernel], why: str) -> None:
    note = limitation("instructions-unknown", why)
    for kernel in kernels:
        kernel.limitations = [*kernel.limitations, note]
