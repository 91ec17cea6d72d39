# The 21 quantitative features, their statistics, and the PTC/FTC/MTC forest.
dataset_dir: null          # a manifest or a known layout; null for the phantom cohort
output_dir: runs/subtype
target: subtype            # the column that holds the classes; label is benign against malignant
classes: []                # use only these classes, such as PTC,FTC
protocol: lesion           # lesion: a row for each lesion, split by patient; paper: images (optimistic)
refine: true               # move each contour to the nearest edge before measuring
feature_settings: null     # other settings of the features, such as '{ring_outer_mm: 5}'
feature_set: uncorrelated  # uncorrelated: drop features with |r| > 0.9; paper: the paper's 14
trees: 100
top: 10                    # features in the reduced forest, which is the one saved
test_fraction: 0.3         # held out in each split; a manifest's test patients are the first split
repeats: 30                # further splits, each of which repeats selection and training; 0 for none
resamples: 2000            # bootstrap resamples of patients, for the intervals
seed: 0                    # of the forests and the resampling
split_seed: 0              # of the splits
workers: null              # number of processes; null for one per core

# Components
phantom: {patients: 120, seed: 0, malignant_share: 1.0, max_frames: 2, mean_frames: 4}

training:
  _target_: rcaf_monai.workflows.recipe.launch
  name: subtype
  workflow: rcaf_monai.workflows.subtype.run
run: "@training"
