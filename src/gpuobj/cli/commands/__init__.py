"""One module per command, each defining `command`."""

COMMANDS = (
    "doctor",
    "suggest",
    "targets",
    "check",
    "kernels",
    "show",
    "symbols",
    "size",
    "prune",
    "diff",
    "gate",
    "objects",
    "extract",
    "disasm",
    "inspect",
    "index",
    "query",
    "cache",
    "mcp",
    "schema",
)
