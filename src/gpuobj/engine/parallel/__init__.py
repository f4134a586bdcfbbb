"""Spreads the walk over worker processes."""
