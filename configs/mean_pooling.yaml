# Baseline: every frame counts the same.
network::mil_mode: mean
model_description: RCAF was used with mean pooling in place of attention.
