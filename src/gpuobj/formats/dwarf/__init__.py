"""The DWARF of a code object: how it was built, and where its code came from."""
