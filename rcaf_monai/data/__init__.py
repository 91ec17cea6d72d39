"""Frames, exams and cohorts, and the readers that make them. No torch."""
