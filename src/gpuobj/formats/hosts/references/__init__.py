"""The addresses that a host's machine code forms."""
