"""What a pattern for names means, and the tag by which a shortened name is found again."""

import re
from typing import NamedTuple
from zlib import crc32

from gpuobj.model.errors import RequestError
from gpuobj.model.names import family

_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"
_TAG = re.compile(rf"(?:\A| )(@[{_DIGITS}]{{6}})\Z")
_SIGNATURE = re.compile(r".+(?:\(.*\)|<.*>)")


def tag_of(name: str) -> str:
    """Such as `@3k9x0a`. It follows from the name alone, so it holds in any table and file."""
    number = crc32(name.removeprefix("void ").encode(errors="replace"))
    return "@" + "".join([_DIGITS[number >> shift & 31] for shift in (0, 5, 10, 15, 20, 25)])


def tag_in(typed: str) -> str | None:
    return found[1] if (found := _TAG.search(typed.strip())) else None


def has_tag(tag: str, name: str, demangled: str | None) -> bool:
    forms = (demangled, name, family(demangled)) if demangled else (name,)
    return any(tag_of(form) == tag for form in forms)


class NamePattern(NamedTuple):
    """A regular expression, or a name as a table prints it."""

    text: str
    expression: re.Pattern[str] | None
    tag: str | None
    is_anchored: bool = False
    """Then it is also tried on the name as tables print it, and on the name without arguments."""

    def matches(self, name: str, demangled: str | None) -> bool:
        if self.tag:
            return has_tag(self.tag, name, demangled)
        if self.text in name or (demangled and self.text in demangled):
            return True
        forms = [name, demangled] if demangled else [name]
        if demangled and self.is_anchored:
            forms += (demangled.removeprefix("void "), family(demangled))
        return self.expression is not None and any(map(self.expression.search, forms))


def name_pattern(text: str | None, *, as_of_old: bool = False) -> NamePattern | None:
    """One that is all in lower case ignores case. `as_of_old` is for one that a baseline holds."""
    if text is None:
        return None
    if tag := tag_in(text):
        return NamePattern(text, None, tag)
    flags = re.IGNORECASE if text == text.lower() and not as_of_old else re.NOFLAG
    is_anchored = not as_of_old and bool(re.search(r"[$^]|\\[AZ]", text))
    try:
        return NamePattern(text, re.compile(text, flags), None, is_anchored)
    except (re.error, OverflowError, RecursionError) as error:
        if _SIGNATURE.fullmatch(text) and text.count("(") == text.count(")"):
            return NamePattern(text, None, None)
        raise RequestError(f"{text!r} is no regular expression: {error}") from error
