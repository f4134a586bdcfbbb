"""One module per command, each defining `command`."""

COMMANDS_BY_TASK = {
    "Will it work on my GPU?": ("doctor", "suggest", "check"),
    "What is in this file?": ("targets", "kernels", "show", "symbols", "objects", "inspect"),
    "Can I have the code?": ("extract", "disasm"),
    "Why is it so big?": ("size", "prune"),
    "Did my change break a kernel?": ("diff", "gate"),
    "What do all my files hold?": ("index", "query"),
    "Other commands:": ("mcp", "cache", "schema"),
}
COMMANDS = tuple(name for names in COMMANDS_BY_TASK.values() for name in names)
