"""The report of one exam."""
