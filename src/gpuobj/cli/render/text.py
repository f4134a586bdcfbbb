"""Values as people read them. Text from an input goes out through `escape_controls`."""

from collections.abc import Iterable


def escape_controls(text: str) -> str:
    """Escape what a terminal would act on: controls, and marks that reorder or hide text."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def number(value: int | None) -> str:
    return "?" if value is None else f"{value:,}"


def human_size(size: int | None) -> str:
    """In decimal units, as package indexes state their limits."""
    if size is None:
        return "?"
    if abs(size) < 1000:
        return f"{size} B"
    value = float(size)
    for unit in ("kB", "MB", "GB", "TB"):  # noqa: B007
        value /= 1000
        if abs(value) < 999.95:
            break
    return f"{value:.1f} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shown(path: str | None) -> str:
    return "-" if path is None else path


def cut_end(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(1, width - 3)] + "..."


def cut_start(text: str, width: int) -> str:
    """For paths, whose end says the most."""
    return text if len(text) <= width else "..." + text[-max(1, width - 3) :]


def listed(words: Iterable[str], most: int) -> str:
    words = list(words)
    more = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more
