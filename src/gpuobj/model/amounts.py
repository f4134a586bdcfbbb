"""Amounts as people write them."""

import re

from gpuobj.model.errors import RequestError

Quantity = int | str
"""A number, or text such as `64MB`."""
_AMOUNT = r"(?i)(\d{1,18}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?"


def parse_amount(text: str) -> int | None:
    """`1000`, `64MB` or `2GiB`. A bare `K`, `M` or `G` is binary."""
    match = re.fullmatch(_AMOUNT, text.strip())
    if match is None:
        return None
    base = 1000 if match[0][-1] in "bB" and not match[3] else 1024
    power = " kmgt".index((match[2] or " ").lower())
    number = float(match[1]) if "." in match[1] else int(match[1])
    return int(number * base**power)


def amount_of(given: Quantity, what: str) -> int:
    amount = parse_amount(given) if isinstance(given, str) else given
    if not isinstance(amount, int) or amount < 0:
        raise RequestError(
            f"{what} needs an amount of 0 or more, such as 4096, 48K or 100MB, not {given!r}"
        )
    return amount


def percentage_of(given: float | str, what: str) -> float:
    try:
        share = float(given.strip().removesuffix("%") if isinstance(given, str) else given)
    except ValueError:
        share = -1
    if not 0 <= share <= 100:
        raise RequestError(f"{what} needs a percentage from 0 to 100, not {given!r}")
    if 0 < share <= 1 and "%" not in str(given):
        raise RequestError(f"{what}: {given} may mean {100 * share:g}% or {share:g}%; write which")
    return share
