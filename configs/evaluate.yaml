dataset_dir: null  # a labelled manifest, or a directory in a known layout
bundle: null  # thyroid-tn3k, or the directory that `rcaf train` exported
output_dir: null
split: all  # or test, for only the rows that the data mark so
masks: auto  # or predicted: ignore the cohort's masks, and test the bundle on bare images
subgroups: []  # manifest columns to break the results down by; cut points follow colons, as in age:45:55
clinical: []  # manifest columns, such as age,sex: the report shows what the model adds to them
prevalence: null  # the malignant fraction that you expect; it shifts probabilities, not decisions
refuse: true  # as in `rcaf predict`; False also scores the frames that it would refuse
figures: true  # write figures/, with each chart of the report as PDF and PNG
resamples: 2000
seed: 0  # of the bootstrap
device_name: auto  # cpu, cuda or cuda:N
precision: auto  # float32 turns off the reduced precisions that the bundle was checked in

# Components

bundle_root: .
predictor:
  _target_: rcaf_monai.inference.predictor.Predictor.load
  bundle: $@bundle or @bundle_root
  device: "@device_name"
  precision: "@precision"
  prevalence: "@prevalence"
  refuse: "@refuse"
handlers:
  - {_target_: rcaf_monai.training.scoring.BootstrapHandler, resamples: "@resamples", bins: 15, seed: "@seed"}
evaluator: {_target_: rcaf_monai.inference.evaluator.ExamEvaluator, handlers: "@handlers"}

run: {_target_: rcaf_monai.workflows.recipe.launch, name: evaluate, workflow: rcaf_monai.workflows.evaluate.run}
