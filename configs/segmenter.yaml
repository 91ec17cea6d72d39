dataset_dir: null  # a manifest, or a directory in a known layout; null is the phantom cohort
output_dir: runs/segmenter

seed: 0  # weights, batches and augmentation
split_seed: 0  # test and validation patients
test_fraction: 0.2  # held out where the data name no test set; 0 for none
validation_fraction: 0.0  # above 0, score this fraction of the development patients instead of the test patients

steps: null  # null is 250 × the square root of the number of training frames; 400 on the phantom
batch_size: 4  # frames
encoder_lr: 3.0e-5  # for the encoder's last block
layer_decay: 0.9  # each earlier block learns this much as fast
frozen_blocks: 3  # the first blocks, which do not learn
adapter_rank: 0  # above 0, the other blocks learn low-rank adapters only; these need about 10 times the encoder_lr
decoder_lr: 1.0e-3
weight_decay: 0.05

encoder_weights: facebook/dinov2-small  # a Hugging Face model, a local file, or random
depth: 12  # how many of the encoder's blocks to keep
image_size: 224  # a multiple of 14
start_size: null  # a smaller multiple of 14: training starts at this size, which is faster, and grows
scan_area: true  # hide everything round the scan area
remove_overlays: true  # inpaint calipers and text on the scan
split_panes: true  # train on, and segment, each pane of a split screen separately
mirror: true  # average each frame's result with its mirror image's, at twice the time
threshold: 0.5  # the probability from which a pixel is nodule
peak: 0.0  # a region in which no pixel reaches this probability is not a nodule
speck: 0.001  # a region below this fraction of the scan is not a nodule
resamples: 2000

device_name: auto  # cpu, cuda or cuda:N
precision: auto  # float32 turns off bfloat16 in training

# Components
#
# `SegmenterComponents` supplies `work_directory`, `exams`, `checkpoint` and `title` for each segmenter that it trains.
# `network_def`, `resize`, `restore` and `split_panes` go into the exported bundle.

bundle_root: .
phantom: {patients: 60, mean_frames: 2.0, seed: 0}
device: {_target_: rcaf_monai.networks.precision.pick_device, name: "@device_name"}
dtype: {_target_: rcaf_monai.acceleration.precision.select_training_dtype, device: "@device", precision: "@precision"}

encoder: {_target_: rcaf_monai.networks.dinov2.Dinov2, depth: "@depth", adapter_rank: "@adapter_rank", plain_blocks: "@frozen_blocks"}
network_def: {_target_: rcaf_monai.networks.segmenter.Segmenter, encoder: "@encoder", mirror: "@mirror"}
pretrained: {_target_: rcaf_monai.networks.pretrained.load_pretrained, network: "@network_def", weights: "@encoder_weights"}
network: $@pretrained.to(@device)

resize:
  _target_: rcaf_monai.transforms.segmenter.ResizeFramed
  size: "@image_size"
  scan_area: "@scan_area"
  remove_overlays: "@remove_overlays"
augmentation:
  - {_target_: rcaf_monai.transforms.segmenter_augment.RandColumnWindowd, negative: 0.3, positive: 0.25}
  - _target_: rcaf_monai.transforms.segmenter_augment.RandFrameStretchd
    flip: 0.5
    degrees: 12
    shift: 0.1
    zoom: 0.25
    stretch: 0.15
  - {_target_: rcaf_monai.transforms.augment.RandFrameIntensityd, brightness: 0.3, contrast: 0.3}
restore: {_target_: rcaf_monai.transforms.segmenter.RestoreMaskd, threshold: "@threshold", speck: "@speck", peak: "@peak"}

work_directory: {_target_: tempfile.mkdtemp}
cohort:
  _target_: rcaf_monai.data.splits.assign_splits
  cohort:
    _target_: rcaf_monai.data.training_cohort.open_or_simulate_cohort
    dataset_dir: "@dataset_dir"
    phantom: "@phantom"
    directory: "@work_directory"
    scan_area: "@scan_area"
    labels: false
    nodule_free: true
  folds: 0
  test_fraction: "@test_fraction"
  split_seed: "@split_seed"
exams: $@cohort.select_split('development')
checkpoint: $@work_directory + '/segmenter.pt'
title: Training the segmenter
total_steps: $@steps or (400 if @dataset_dir is None else round(250 * len(@train::dataset) ** 0.5))

loss:
  _target_: rcaf_monai.training.segmentation.loss.PresenceLoss
  pixel_loss: {_target_: monai.losses.DiceCELoss, sigmoid: true, smooth_nr: 1.0, smooth_dr: 1.0}
  weight: 0.2
optimizer:
  _target_: torch.optim.AdamW
  params:
    _target_: rcaf_monai.networks.segmenter.build_parameter_groups
    network: "@network"
    encoder_lr: "@encoder_lr"
    layer_decay: "@layer_decay"
    frozen_blocks: "@frozen_blocks"
  lr: "@decoder_lr"
  weight_decay: "@weight_decay"
  fused: true
lr_scheduler:
  _target_: monai.optimizers.WarmupCosineSchedule
  optimizer: "@optimizer"
  warmup_steps: $@total_steps // 12
  t_total: "@total_steps"

train:
  preprocessing: {_target_: monai.transforms.Compose, transforms: "@augmentation"}
  dataset:
    _target_: rcaf_monai.training.segmentation.dataset.SegmenterDataset
    exams: "@exams"
    resize: "@resize"
    device: "@device"
    split_panes: "@split_panes"
  dataloader:
    _target_: rcaf_monai.training.segmentation.dataset.SegmenterBatchLoader
    dataset: "@train::dataset"
    augmentation: "@train::preprocessing"
    batch_size: "@batch_size"
    steps: "@total_steps"
    seed: "@seed"
    start_size: "@start_size"
  inferer: {_target_: rcaf_monai.training.segmentation.handlers.AutocastInferer, dtype: "@dtype"}
  handlers:
    - {_target_: rcaf_monai.training.segmentation.handlers.GradientClippingHandler, network: "@network", max_norm: 1.0}
    - {_target_: monai.handlers.LrScheduleHandler, lr_scheduler: "@lr_scheduler", epoch_level: false, print_lr: false}
    - _target_: rcaf_monai.training.segmentation.handlers.CheckpointHandler
      batches: "@train::dataloader"
      stateful_objects: {network: "@network", optimizer: "@optimizer", lr_scheduler: "@lr_scheduler"}
      path: "@checkpoint"
      interval_seconds: 60
      title: "@title"
  trainer:
    _target_: monai.engines.SupervisedTrainer
    device: "@device"
    max_epochs: 1  # one run through `total_steps` batches
    train_data_loader: "@train::dataloader"
    network: "@network"
    inferer: "@train::inferer"
    loss_function: "@loss"
    optimizer: "@optimizer"
    optim_set_to_none: true
    train_handlers: "@train::handlers"
    decollate: false

validate: {dataset: {}}  # stock MONAI Label writes here, before `launch` can say why it cannot train this config

training: {_target_: rcaf_monai.workflows.recipe.launch, name: segmenter, workflow: rcaf_monai.workflows.train_segmenter.run}
run: "@training"
