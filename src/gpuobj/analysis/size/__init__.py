"""Where the bytes of GPU binaries go, and what a cut would save."""
