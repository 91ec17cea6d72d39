"""Typed settings of each command, overlays, and factories of the components that a config declares."""
