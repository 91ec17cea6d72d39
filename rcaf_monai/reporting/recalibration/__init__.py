"""The report, the model card and the other outputs of `rcaf recalibrate`."""
