"""Opens each file and object, in one process."""
