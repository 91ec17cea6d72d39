"""Reports and model cards of segmenters."""
