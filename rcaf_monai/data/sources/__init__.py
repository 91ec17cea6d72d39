"""Readers of cohort indexes: manifests, public layouts, DICOM studies and MONAI Label datastores."""
