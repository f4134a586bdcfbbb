"""The bounds on what one input may cost."""

from msgspec import Struct
from msgspec.structs import force_setattr

from gpuobj.model.amounts import amount_of
from gpuobj.model.errors import CapacityError

MIB = 1 << 20
GIB = 1 << 30
FREE_EXPANSION = 256 * MIB


class Limits(Struct, frozen=True, kw_only=True):
    """An object over a limit gets the status `capacity`, and the rest is still read.

    Each may be given as text, such as `64M`.
    """

    object_bytes: int = 1 * GIB
    """Decoded bytes of one code object, which is held in memory."""
    container_bytes: int = 64 * GIB
    """Decoded bytes of one archive member or compressed bundle; large ones go to disk."""
    total_bytes: int = 512 * GIB
    """Decoded bytes of one input in all."""
    expansion: int = 500
    """Decoded bytes per stored byte, for each stream and the input, past the first 256 MiB."""
    depth: int = 16
    """Levels of nesting."""
    entries: int = 1_000_000
    """Entries in one directory: an archive, a section table, a fatbin or a bundle."""
    bundle_id_bytes: int = 4096
    """The length of one bundle entry's id."""
    records: int = 2_000_000
    """Metadata records, symbols, kernels or declarations in one code object."""
    note_bytes: int = 128 * MIB
    """The notes of one AMD code object."""
    download_bytes: int = 16 * GIB
    """What one question downloads in all."""
    report_bytes: int | None = None
    """The JSON of one answer. Off by default, so that output can stream."""

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            value = getattr(self, name)
            if value is None and name == "report_bytes":
                continue
            force_setattr(self, name, amount_of(value, f"the limit {name}"))

    def check(self, name: str, amount: int, what: str) -> None:
        """Refuse `amount` of `what` if it exceeds the limit called `name`."""
        limit = getattr(self, name)
        if limit is not None and amount > limit:
            raise CapacityError(f"{amount:,} {what} exceed the limit {name}={limit}")


class RecordBudget:
    """Counts the records of one code object against the limit, however many tables hold them."""

    def __init__(self, limits: Limits, what: str = "metadata records") -> None:
        self.limits = limits
        self._what = what
        self._spent = 0

    def spend(self, count: int) -> None:
        self._spent += count
        if self._spent > self.limits.records:
            self.limits.check("records", self._spent, self._what)


def check_expansion(limits: Limits, stored: int, decoded: int) -> None:
    """Refuse a stream that swells as only a decompression bomb does."""
    if decoded > max(FREE_EXPANSION, limits.expansion * stored):
        raise CapacityError(
            f"{stored:,} stored bytes decode to {decoded:,} or more,"
            f" which exceeds the limit expansion={limits.expansion}"
        )
