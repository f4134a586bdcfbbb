"""What the demangler's process runs. It imports little, since an answer waits for its start."""

from contextlib import suppress

from gpuobj.model.stable_names import without_static_prefix

_LONGEST_RESULT = 1 << 18
_MEMORY_BYTES = 512 << 20


def prepare() -> None:
    import pycxxfilt  # noqa: F401  (so that loading it is not charged to the first name)

    # Windows has no such limits and macOS refuses this one; there the deadline alone applies.
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))


def demangle_all(names: list[str], room: int) -> list[str | None]:
    """Stops at the first name for which there is no room."""
    from pycxxfilt import demangle

    results: list[str | None] = []
    for name in names:
        try:
            result = demangle(without_static_prefix(name))
        except ValueError:
            result = None
        # A SYCL kernel is named by the name of its type.
        result = result and result.removeprefix("typeinfo name for ")
        result = result if result and len(result) <= _LONGEST_RESULT else None
        room -= len(result or "")
        if room < 0:
            break
        results.append(result)
    return results
