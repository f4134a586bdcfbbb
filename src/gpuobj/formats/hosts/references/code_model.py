"""What the readers of x86-64 and aarch64 code are told, and what they find."""

from typing import NamedTuple


class CodeModel(NamedTuple):
    is_aarch64: bool
    is_fixed: bool = False
    """It is loaded at a fixed address, which its code may hold as a plain number."""
    offset_table: int | None = None
    """The address from which x86-64's medium and large models count."""
    is_windows: bool = False


def only(address: int) -> range:
    """An address is a range, since an instruction may give no more than its page."""
    return range(address, address + 1)
