"""Mask refinement, the 21 features and the subtype model. No torch."""
