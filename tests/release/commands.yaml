# `rcaf ARGUMENTS --output_dir expected/NAME`, run inside fixtures/, for each `NAME: ARGUMENTS` below.
predict_rcaf: predict inputs/exams.csv --bundle rcaf
predict_plus: predict inputs/exams.csv --bundle plus
predict_predicted_masks: predict inputs/exams.csv --bundle predicted_masks
predict_dicom: predict inputs/dicom --bundle predicted_masks
predict_subtype: predict inputs/exams.csv --bundle rcaf --subtype_model subtype --prevalence 0.1
evaluate_rcaf: evaluate inputs/exams.csv --bundle rcaf --resamples 50
evaluate_plus: evaluate inputs/exams.csv --bundle plus --resamples 50
evaluate_predicted_masks: evaluate inputs/exams.csv --bundle predicted_masks --resamples 50
segment_segmenter: segment inputs/images --bundle segmenter
segment_predicted_masks: segment inputs/images --bundle predicted_masks
compare_runs: compare run baseline_run --score age --resamples 50
