"""Results as DICOM Structured Reports and secondary captures."""
