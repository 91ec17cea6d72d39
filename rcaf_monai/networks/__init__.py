"""Frame encoders, fold models, their ensemble and the segmenter."""
