"""Leaves out the inputs of a device link where their file also holds its result."""

from collections.abc import Iterable, Iterator

from gpuobj.engine.nodes import Node, Probed
from gpuobj.model.kinds import KERNEL_KINDS


def is_linked_code(node: Node[object]) -> bool:
    row = node.object
    return row is not None and row.kind in KERNEL_KINDS and not row.relocatable


def without_linked_copies(nodes: Iterable[Node[Probed]]) -> Iterator[Node[Probed]]:
    """Relocatable objects wait for the end of their file, and go if it also holds linked code."""
    held: list[Node[Probed]] = []
    linked = False
    for node in nodes:
        if node.file:
            if not linked:
                yield from held
            held, linked = [], False
        linked = linked or is_linked_code(node)
        if node.object and node.object.relocatable and not node.file:
            held.append(node)
        else:
            yield node
    if not linked:
        yield from held
