"""The one image that speaks for a fatbin or bundle, as to whether it holds kernels."""

from collections.abc import Iterable, Sequence

from gpuobj.formats.base import Child


def decoded_size(child: Child) -> int:
    return (child.encoding and child.encoding.decoded_size) or child.size


def largest(children: Sequence[Child], positions: Iterable[int]) -> list[int]:
    """At most one position, machine code first. A small image may be empty where others are not."""
    ranked = ((children[at].kind != "ptx", decoded_size(children[at]), -at) for at in positions)
    best = max(ranked, default=None)
    return [-best[-1]] if best else []
