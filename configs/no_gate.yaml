# Baseline: lesion and context in equal parts.
fusion: {_target_: rcaf_monai.networks.fusion.MeanFusion}
model_description: RCAF was used with the mean of the lesion and context embeddings in place of its gate.
