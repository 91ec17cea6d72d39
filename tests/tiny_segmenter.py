"""Settings of `segmenter.yaml` for a network that learns the phantom's nodules in a few seconds."""

TINY_SEGMENTER = {
    "encoder": {"_target_": "rcaf_monai.networks.dinov2.Dinov2", "depth": 2, "width": 48, "heads": 2},
    "network_def::width": 48,
    "encoder_weights": "random",
    "frozen_blocks": 0,
    "image_size": 112,
    "steps": 80,
    "encoder_lr": 1e-3,
    "decoder_lr": 3e-3,
    "resamples": 50,
    "device_name": "cpu",
}


def train_segmenter(output_directory, **settings):
    """Run `rcaf train_segmenter` with the tiny network, on a small phantom unless told otherwise."""
    from rcaf_monai.workflows.recipe import run_config

    phantom = {"patients": 20, "seed": 0, "mean_frames": 1.5}
    run_config("segmenter", output_dir=output_directory, **TINY_SEGMENTER | {"phantom": phantom} | settings)
    return output_directory
