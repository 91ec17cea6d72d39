"""Scoring an exam with a trained bundle."""
