# The protocol as the paper describes it, where our defaults depart from it.
pooling: exam
calibrate_intercept: false
validate_on_fold: true
site_validation: false
confidence: 0
views: 0
scan_area: false
remove_overlays: false
drop_test_copies: false
average_weights: false
encoder_lr: $@stage2_lr
lr_scheduler: {_target_: torch.optim.lr_scheduler.ConstantLR, optimizer: "@optimizer", factor: 1.0}
training_description: class-weighted cross-entropy, AdamW at a constant rate
cautions:
  - >-
    This run follows the paper's protocol. Each checkpoint was chosen on the fold that supplies its out-of-fold
    scores, which flatters the development figures; the networks saw whole frames, captions and calipers included; and any
    development frame that copies a test frame was kept.
  - >-
    These hyperparameters come from a public reimplementation and are not confirmed against the paper's Table 2:
    the learning rates, epochs and patience of both stages, weight decay, batch size, dropout, the ranges of the
    augmentation, the 15 ECE bins and the number of bootstrap resamples.
