"""How a code object was built, in a few words."""

import re

from gpuobj.model.report import Producer

_DEBUG = {"lines": "line information", "full": "full debug information"}
# ptxas always records these two, and the target is shown anyway.
_IMPLIED = re.compile(r"(?<!\S)(?:-arch[ =]sm_\w+|-m 64)(?![^\s;]) ?")


def build_facts(producer: Producer | None) -> list[str]:
    """Nothing for a plain build, so that `-G` or a register cap stands out."""
    if producer is None:
        return []
    options = _IMPLIED.sub("", producer.options or "").strip(" ;")
    source = producer.source and f"from {producer.source}"
    return list(filter(None, [_DEBUG.get(producer.debug or ""), options, source]))
