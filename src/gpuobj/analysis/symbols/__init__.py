"""The functions and variables in GPU code."""
