"""A queryable index of many files."""
