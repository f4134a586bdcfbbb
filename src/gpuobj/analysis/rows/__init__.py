"""The flat rows that listings, reports and indexes are made of."""
