"""Which images can go from a file, and the cut itself."""
