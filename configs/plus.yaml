# A linear model on frozen DINOv2 features of three views of each frame. See docs/plus.md.
image_size: 448
penalty: auto  # of the ridge regressions, for each feature; auto fits it on each fold's training patients
dinov2_weights: "$'random' if @encoder_weights == 'random' else 'facebook/dinov2-small'"

# The head is solved exactly, on plain frames of all training patients.
estimator:
  _target_: rcaf_monai.training.estimators.ridge.RidgeEstimator
  build_model: $@components.build_fold_model
  penalty: "@penalty"
views: 0
cache_gb: 0
validation_fraction: 0
unused_settings: [stage1_epochs, stage2_epochs, patience, stage1_lr, stage2_lr, encoder_lr, average_weights,
  weight_decay, dropout, batch_size, max_frames, views, cache_gb, width, branches]

model_description: >-
  $'The aspect ratio was kept. A frozen DINOv2 (weights: ' + str(@dinov2_weights).split('/')[-1] + ') encoded the
  frame, a close-up of the nodule and the same close-up masked; its tokens were pooled inside the mask and along
  its rim, and averaged over the frames of an exam.'

# `encoder` stays the ResNet, which only the shortcut audit uses.
dinov2: {_target_: rcaf_monai.networks.dinov2.Dinov2}
trunk:
  _target_: rcaf_monai.networks.plus.PlusTrunk
  encoder: "@dinov2"
  size: "@image_size"
  crop_blocks: [6, 9, 12]
  frame_blocks: [6, 9]
pretrained::trunk: {_target_: rcaf_monai.networks.pretrained.load_pretrained, network: "@trunk", weights: "@dinov2_weights"}
backbone: null
network: {_target_: rcaf_monai.networks.plus.PlusHead, view_branches: $@trunk.view_branches, features: $@dinov2.width}
resize::_target_: rcaf_monai.transforms.letterbox.LetterboxScand
resize::use_spacing: true
