"""Amounts as people write them."""

import re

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
