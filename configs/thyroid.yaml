# The recipe of the shipped model: a segmenter, and a linear model on frozen DINOv2 features of crops round the
# nodule. See docs/thyroid-model.md.
masks: both
segmenter:
  steps: 4200
  image_size: 224
  start_size: 126
  adapter_rank: 16
  encoder_lr: 4.0e-4
  layer_decay: 0.95
  peak: 0.95

image_size: 448
crop_size: 112  # a multiple of 14
penalty: auto  # of the ridge regression, for each feature; auto fits it on each fold's training patients
dinov2_weights: "$'random' if @encoder_weights == 'random' else 'facebook/dinov2-small'"

estimator: {_target_: rcaf_monai.training.estimators.ridge.RidgeEstimator, build_model: $@components.build_fold_model, penalty: "@penalty"}
views: 0
cache_gb: 0
validation_fraction: 0
unused_settings: [stage1_epochs, stage2_epochs, patience, stage1_lr, stage2_lr, encoder_lr, average_weights,
  weight_decay, dropout, batch_size, max_frames, views, cache_gb, width, branches]

model_description: >-
  $'The aspect ratio was kept. The first 8 blocks of a frozen DINOv2 (weights: ' + str(@dinov2_weights).split('/')[-1]
  + ') encoded three crops of ' + str(@crop_size) + ' pixels and their mirror images: a close square round the nodule,
  a wide one, and its bounding box stretched to a square. Tokens were pooled inside the mask, along its rim and
  outside it, and joined into one view.'

dinov2: {_target_: rcaf_monai.networks.dinov2.Dinov2, depth: 8}
trunk: {_target_: rcaf_monai.networks.crop_trunk.CropTrunk, encoder: "@dinov2", crop_size: "@crop_size", blocks: [4, 6, 8], mirror: true}
pretrained::trunk: {_target_: rcaf_monai.networks.pretrained.load_pretrained, network: "@trunk", weights: "@dinov2_weights"}
backbone: null
network: {_target_: rcaf_monai.networks.plus.PlusHead, view_branches: "$[@trunk.branch_count]", features: $@dinov2.width}
resize::_target_: rcaf_monai.transforms.letterbox.LetterboxScand
resize::use_spacing: true
