dataset_dir: null  # a manifest, an image, a DICOM file, or a directory of them
bundle: null  # the directory that `rcaf train` exported
output_dir: null  # null is the first unused of runs/predict, runs/predict-2, ...
prevalence: null  # the malignant fraction where the model is used; it shifts probabilities, not decisions
subtype_model: null  # a run of `rcaf subtype`, for subtype votes
system: acr  # the TI-RADS of nodules.csv: acr, or eu for EU-TIRADS
date_order: null  # dmy, mdy or ymd, for growth across dates such as 01/02/2024
refuse: true  # exclude frames that are far from the training data or show another body part
device_name: auto  # cpu, cuda or cuda:N
precision: auto  # float32 turns off the reduced precisions that the bundle was checked in

# Components
#
# An exported bundle's copy of this config also holds its `network_def` and `preprocessing`.

bundle_root: .
device: {_target_: rcaf_monai.networks.precision.pick_device, name: "@device_name"}
predictor:
  _target_: rcaf_monai.inference.predictor.Predictor.load
  bundle: $@bundle or @bundle_root
  device: "@device"
  precision: "@precision"
  prevalence: "@prevalence"
  subtype_model: "@subtype_model"
  refuse: "@refuse"
  system: "@system"
dataset: []  # the workflow puts the exams of `dataset_dir` here
inferer: {_target_: monai.inferers.SimpleInferer}  # for tools that run `network_def` themselves
handlers: []
evaluator: {_target_: rcaf_monai.inference.evaluator.ExamEvaluator, handlers: "@handlers"}

run: {_target_: rcaf_monai.workflows.recipe.launch, name: inference, workflow: rcaf_monai.workflows.predict.run}
