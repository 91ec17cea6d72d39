"""Parsers of NIfTI, NRRD and MHA. ITK's native readers are not used: they crash or hang on damaged files."""
