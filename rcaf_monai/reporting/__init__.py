"""Results in; figures, HTML and DICOM out."""
