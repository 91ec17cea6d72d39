# Baseline: the most suspicious frame decides.
network::mil_mode: max
model_description: RCAF was used with the highest frame logit in place of attention.
