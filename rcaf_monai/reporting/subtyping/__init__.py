"""The report of the subtype study."""
