# Baseline: the whole scan, and no use of the mask.
branches: [context]
fusion: {_target_: rcaf_monai.networks.fusion.MeanFusion}
model_description: A ResNet encoded the frame alone, and attention pooled the frames of an exam.
