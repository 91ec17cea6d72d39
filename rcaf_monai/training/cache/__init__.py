"""Frames and encoder features, computed once for all folds."""
