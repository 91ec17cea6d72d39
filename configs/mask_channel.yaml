# Baseline: one branch, with the mask as a channel. The first layer is frozen, so the mask takes the blue one.
branches: [context+mask]
fusion: {_target_: rcaf_monai.networks.fusion.MeanFusion}
model_description: A ResNet encoded the frame with its mask as a channel, and attention pooled the frames.
