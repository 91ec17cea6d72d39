# Baseline: the masked nodule, and nothing round it.
branches: [lesion]
fusion: {_target_: rcaf_monai.networks.fusion.MeanFusion}
model_description: A ResNet encoded the masked nodule alone, and attention pooled the frames of an exam.
