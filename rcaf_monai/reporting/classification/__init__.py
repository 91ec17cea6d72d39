"""Reports and model cards of malignancy classifiers."""
