"""Cross-validation, estimators, caches, out-of-fold scoring and export."""
