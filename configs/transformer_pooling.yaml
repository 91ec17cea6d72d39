# Baseline: MILModel's transformer mixes the frames before attention pools them.
network::mil_mode: att_trans
model_description: RCAF was used with a two-block transformer over the frames, before attention.
