"""Frames, their geometry and their scan area. No module here knows a patient or imports torch."""
