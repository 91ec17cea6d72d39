dataset_dir: null  # a manifest, or a directory in a known layout; null is the phantom cohort
output_dir: runs/demo
masks: given  # predicted trains on a segmenter's masks, for exams without masks; both accepts either kind
calibration_fraction: 0.2  # with masks both: of each fold, withheld from the segmenter to calibrate on its masks
pooling: nodule  # an exam takes the score of its most suspicious nodule; `exam` pools all its frames
subgroups: []  # manifest columns to break the results down by; cut points follow colons, as in age:45:55
clinical: []  # manifest columns, such as age,sex: the report shows what the model adds to them

seed: 0  # weights, batches and augmentation
split_seed: 0  # test patients and folds
test_fraction: 0.2  # held out where the data name no test set; 0 for none
drop_test_copies: true  # exclude development frames that copy a test frame
folds: 5
validation_fraction: 0.15  # of each fold's training patients, to choose its checkpoint
validate_on_fold: false  # choose it on the fold itself, which flatters out-of-fold figures
site_validation: true  # with a site or scanner column, also train up to `folds` models that each omit a site

stage1_epochs: 10
stage2_epochs: $1 if @dataset_dir is None else 15  # short on the phantom
patience: null  # epochs without gain that end a stage; null is 3 in stage 1 and 4 in stage 2; 0 is no limit
stage1_lr: 1.0e-3
stage2_lr: 1.0e-4
encoder_lr: 1.0e-5  # for the encoder's trainable layers, in stage 2
average_weights: true  # validate and keep the running mean of a stage's steps
weight_decay: 1.0e-4
dropout: 0.25
batch_size: 8  # exams
max_frames: 10  # drawn from a longer exam in each epoch; scoring uses all

encoder_weights: timm/resnet50.tv_in1k  # a Hugging Face model, a local file, or random
image_size: 224
scan_area: true  # hide everything round the scan area
remove_overlays: true  # inpaint calipers and text on the scan
views: $2 if @dataset_dir is None else 7  # augmented copies cached per frame; 0 augments afresh at each step
cache_gb: 8.0  # the maximum disk space for cached stage 2 inputs

calibrate_intercept: true
sensitivity: 0.9  # what the sensitivity threshold aims at
confidence: 0.9  # that it gets there; 0 takes the point estimate
resamples: 2000
audit: true  # the shortcut audit
figures: true  # write figures/, with each chart of the report as PDF and PNG

device_name: auto  # cpu, cuda or cuda:N
precision: auto  # float32 turns off bfloat16 and int8, in training and in the bundle

# Components
#
# `ClassifierComponents` builds these: `network` for each fold, and `train` and `validate` for each fold and stage.
# It supplies `components`, `work_directory`, `fold`, `stage` and `exams`, and shares `cohort`, `frames`, `features` and
# what `pretrained` lists. Their values here let MONAI's own tools build any entry.

bundle_root: .
distributed: false
cautions: []
unused_settings: []  # those that an overlay's estimator ignores, which the report omits
segmenter: {}  # settings for segmenter.yaml, unless `masks` is given
phantom: {patients: 120, mean_frames: 1.25, seed: 0}
device: {_target_: rcaf_monai.networks.precision.pick_device, name: "@device_name"}
dtype: {_target_: rcaf_monai.acceleration.precision.select_training_dtype, device: "@device", precision: "@precision"}

# The network (Eqs. 2-8)
encoder: {_target_: rcaf_monai.networks.encoder.resnet}
pretrained:
  encoder: {_target_: rcaf_monai.networks.pretrained.load_pretrained, network: "@encoder", weights: "@encoder_weights"}
model_description: >-
  $'RCAF encoded the frame and the masked nodule with one encoder (weights: ' + str(@encoder_weights).split('/')[-1]
  + '), blended the two through a gate, and pooled the frames of an exam by attention.'
branches: [lesion, context]
width: 256
trunk: {_target_: rcaf_monai.networks.encoder.Trunk, encoder: "@encoder", branches: "@branches"}
backbone: $@encoder.build_trainable_layers()
fusion: {_target_: rcaf_monai.networks.fusion.GatedFusion, width: "@width"}
network:
  _target_: rcaf_monai.networks.rcaf.RCAF
  backbone: "@backbone"
  features: $@encoder.feature_count
  fusion: "@fusion"
  branches: $len(@branches)
  width: "@width"
  dropout: "@dropout"
  mil_mode: att
network_def:
  _target_: rcaf_monai.networks.ensemble.Ensemble
  trunk: "@trunk"
  member: "@network"
  folds: "@folds"
  pooling: "@pooling"

# Frames: resize, augment, multiply by the mask
resize:
  _target_: rcaf_monai.transforms.bag.ResizeScand
  size: "@image_size"
  scan_area: "@scan_area"
  remove_overlays: "@remove_overlays"
augmentation:
  - {_target_: rcaf_monai.transforms.augment.RandFrameAffined, flip: 0.5, degrees: 8, shift: 0.05, zoom: 0.08}
  - {_target_: rcaf_monai.transforms.augment.RandFrameIntensityd, brightness: 0.15, contrast: 0.15}
packing: {_target_: rcaf_monai.transforms.bag.MaskMultiplyd}
preprocessing: {_target_: monai.transforms.Compose, transforms: ["@resize", "@packing"]}

work_directory: {_target_: tempfile.mkdtemp}
cohort:
  _target_: rcaf_monai.data.splits.assign_splits
  cohort:
    _target_: rcaf_monai.data.training_cohort.open_or_simulate_cohort
    dataset_dir: "@dataset_dir"
    phantom: "@phantom"
    directory: "@work_directory"
    scan_area: "@scan_area"
    columns: $[*@subgroups, *@clinical]
    drop_test_copies: "@drop_test_copies"
  folds: "@folds"
  test_fraction: "@test_fraction"
  split_seed: "@split_seed"
frames:
  _target_: rcaf_monai.training.cache.frames.FrameStore
  exams: $@cohort.select_split('development')
  resize: "@resize"
  directory: "@work_directory"
  device: "@device"
  pooling: "@pooling"
features:
  _target_: rcaf_monai.training.cache.features.FeatureStore
  frames: "@frames"
  trunk: "@trunk"
  backbone: "@backbone"
  augmented_transform: "@train::preprocessing"
  plain_transform: "@validate::preprocessing"
  views: "@views"
  cache_gb: $@cache_gb if @stage2_epochs else 0
  dtype: "@dtype"
  seed: "@seed"

# Fitting one fold
components: null
estimator: {_target_: rcaf_monai.training.estimators.two_stage.TwoStageEstimator, components: "@components"}

# One stage of one fold
fold: 0
stage: 1
exams:
  _target_: rcaf_monai.training.estimators.base.split_fold
  exams: $@frames.exams
  index: "@fold"
  validation_fraction: "@validation_fraction"
  validate_on_fold: "@validate_on_fold"
  seed: "@split_seed"
  contiguous: $@cohort.per_image
training_description: >-
  $'class-weighted cross-entropy, AdamW with cosine decay' + ' and a one-epoch warm-up in stage 2' * bool(@stage2_epochs)
  + ', weights averaged over the steps of each stage' * @average_weights
stage_network:
  _target_: rcaf_monai.training.estimators.stage.StageNetwork
  model: "@network"
  stage: "@stage"
  device: "@device"
  dtype: "@dtype"
loss: {_target_: torch.nn.BCEWithLogitsLoss, pos_weight: $@exams.positive_weight.to(@device)}
optimizer:
  _target_: torch.optim.AdamW
  params: $@stage_network.build_parameter_groups(@encoder_lr)
  lr: $@stage1_lr if @stage == 1 else @stage2_lr
  weight_decay: "@weight_decay"
  fused: true
lr_scheduler:
  _target_: monai.optimizers.WarmupCosineSchedule
  optimizer: "@optimizer"
  warmup_steps: $len(@train::dataloader) if @stage == 2 else 0
  t_total: $@train::trainer::max_epochs * len(@train::dataloader)

train:
  preprocessing: {_target_: monai.transforms.Compose, transforms: "$[*@augmentation, @packing]"}
  dataset: {_target_: rcaf_monai.training.estimators.stage.BagDataset, frames: "@frames", exams: $@exams.training, max_frames: "@max_frames"}
  dataloader:
    _target_: torch.utils.data.DataLoader
    dataset: "@train::dataset"
    batch_size: "@batch_size"
    shuffle: true
    collate_fn: {_target_: rcaf_monai.training.estimators.stage.collate_bags, _mode_: callable}
  inferer: {_target_: monai.inferers.SimpleInferer}
  handlers:
    - _target_: rcaf_monai.training.estimators.handlers.FeatureCenteringHandler
      network: "@network"
      features: "@features"
      exams: $@exams.training
    - {_target_: monai.handlers.LrScheduleHandler, lr_scheduler: "@lr_scheduler", epoch_level: false, print_lr: false}
    - {_target_: rcaf_monai.training.estimators.handlers.WeightAveragingHandler, network: "@stage_network", _disabled_: $not @average_weights}
    - _target_: rcaf_monai.training.estimators.handlers.EarlyStoppingHandler
      network: "@stage_network"
      validator: "@validate::evaluator"
      patience: $2 + @stage if @patience is None else @patience
  trainer:
    _target_: monai.engines.SupervisedTrainer
    device: "@device"
    max_epochs: $@stage1_epochs if @stage == 1 else @stage2_epochs
    train_data_loader: "@train::dataloader"
    prepare_batch: {_target_: rcaf_monai.training.estimators.stage.PrepareBags, features: "@features", stage: "@stage", augment: true}
    network: {_target_: rcaf_monai.training.distributed.wrap_ddp, network: "@stage_network"}
    inferer: "@train::inferer"
    loss_function: "@loss"
    optimizer: "@optimizer"
    optim_set_to_none: true
    train_handlers: "@train::handlers"
    decollate: false

validate:
  preprocessing: {_target_: monai.transforms.Compose, transforms: ["@packing"]}
  dataset: {_target_: rcaf_monai.training.estimators.stage.BagDataset, frames: "@frames", exams: $@exams.validation}
  dataloader:
    _target_: torch.utils.data.DataLoader
    dataset: "@validate::dataset"
    batch_size: $max(@batch_size, @frames.chunk_size // 2)
    collate_fn: "@train::dataloader::collate_fn"
  key_metric:
    roc_auc:
      _target_: monai.handlers.ROCAUC
      output_transform: "$lambda output: (output['pred'], output['label'])"
  evaluator:
    _target_: monai.engines.SupervisedEvaluator
    device: "@device"
    val_data_loader: "@validate::dataloader"
    prepare_batch: {_target_: rcaf_monai.training.estimators.stage.PrepareBags, features: "@features", stage: "@stage", augment: false}
    network: "@stage_network"
    key_val_metric: "@validate::key_metric"
    decollate: false

# Calibration and thresholds on out-of-fold logits, then the single test
calibrator:
  _target_: rcaf_monai.evaluation.calibration.Calibrator
  intercept: "@calibrate_intercept"
  sensitivity: "@sensitivity"
  confidence: "@confidence"
bootstrap: {_target_: rcaf_monai.training.scoring.BootstrapHandler, resamples: "@resamples", bins: 15, seed: "@seed"}
development_evaluator: {_target_: rcaf_monai.inference.evaluator.ExamEvaluator, handlers: []}
test_evaluator: {_target_: rcaf_monai.inference.evaluator.ExamEvaluator, handlers: ["@bootstrap"]}

training: {_target_: rcaf_monai.workflows.recipe.launch, name: train, workflow: rcaf_monai.workflows.train.run}
run: "@training"
