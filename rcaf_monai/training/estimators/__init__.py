"""Estimators that fit the model of one fold."""
