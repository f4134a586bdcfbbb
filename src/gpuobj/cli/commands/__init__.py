"""One module per command, each defining `command`."""

import os

_IN_ORDER = (
    "doctor",
    "targets",
    "check",
    "kernels",
    "show",
    "symbols",
    "size",
    "prune",
    "diff",
    "objects",
    "extract",
    "disasm",
    "inspect",
    "index",
    "query",
    "mcp",
    "schema",
)
COMMANDS = tuple(name for name in _IN_ORDER if os.path.exists(f"{__path__[0]}/{name}.py"))
