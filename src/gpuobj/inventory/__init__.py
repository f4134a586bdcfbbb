"""One record of each file and its GPU code, and what a GPU loads from it."""
