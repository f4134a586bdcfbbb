"""A quicker start for the processes that gpuobj owns. A program that imports it is left alone."""

import sys

_OPTIONAL = "typing_extensions"


def import_msgspec() -> None:
    """Without the backports that it takes if they are installed, which are half of its import."""
    if _OPTIONAL in sys.modules:
        return
    sys.modules[_OPTIONAL] = None  # type: ignore[assignment]
    try:
        import msgspec  # noqa: F401
    finally:
        del sys.modules[_OPTIONAL]
