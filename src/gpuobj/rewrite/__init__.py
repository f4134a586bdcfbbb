"""The rewriter: takes objects out of a file, by the ids that the walk gave them.

It decides nothing. It describes the new file as pieces of the old one, reads that back with the
readers, and only then hands it on to be written.
"""
