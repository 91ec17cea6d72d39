# A small network and cohort, on which the whole protocol takes seconds.
encoder: {_target_: rcaf_monai.networks.encoder.resnet, layers: [1, 1, 1, 1], planes: [4, 4, 8, 8]}
encoder_weights: random
width: 16
image_size: 64
folds: 2
stage1_epochs: 3
stage2_epochs: 2
stage1_lr: 0.01
views: 1
resamples: 50
audit: false
figures: false  # their export takes longer than this training
precision: float32
phantom: {patients: 30, mean_frames: 2, seed: 2, size: 128}
