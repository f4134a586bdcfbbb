"""Values as people read them. Text from an input goes out through `escape_controls`."""

from typing import Any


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


def shown(path: str | None) -> str:
    return "-" if path is None else path


def cut_end(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(1, width - 3)] + "..."


def cut_start(text: str, width: int) -> str:
    """For paths, whose end says the most."""
    return text if len(text) <= width else "..." + text[-max(1, width - 3) :]


def wrapped(text: str, width: int, start: str = "", **options: Any) -> list[str]:
    """Lines that hang below `start`, and keep flags whole. The `options` are `textwrap`'s."""
    import textwrap

    options = {"subsequent_indent": " " * len(start), "break_on_hyphens": False, **options}
    return textwrap.wrap(escape_controls(text), width, initial_indent=start, **options)


def and_more(count: int, hint: str = "", what: str = "more") -> str:
    """The last line of a list that was cut."""
    text = f"... and {count:,} {what}"
    return f"{text}; {hint}" if hint else text
