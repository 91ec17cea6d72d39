"""Training of the nodule segmenter."""
