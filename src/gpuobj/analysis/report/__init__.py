"""The complete report on one file, its summary, and its saved form."""
