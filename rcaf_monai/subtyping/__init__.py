"""The subtype study: its dataset, feature statistics and forests. No torch."""
