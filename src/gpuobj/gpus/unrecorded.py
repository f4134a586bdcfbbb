"""Facts about an image that an older stored format lacks. None of them counts as favourable."""

from collections.abc import Iterable
from typing import Literal, get_args

from gpuobj.model.limitations import Limitation, limitation

Fact = Literal[
    "address size", "bundle version", "code object version", "host's CPU", "kernel names"
]
NOTES: dict[Fact, Limitation] = {
    fact: limitation("not-recorded", f"the stored format lacks the {fact}")
    for fact in get_args(Fact)
}
"""The limitation by which an object's row says so."""
_FACTS = {note: fact for fact, note in NOTES.items()}


def unrecorded_in(limitations: Iterable[Limitation]) -> tuple[Fact, ...]:
    return tuple(_FACTS[text] for text in limitations if text in _FACTS)
