"""Stored files: bundles, their metadata, and run directories."""
