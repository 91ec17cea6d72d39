"""The whole of `rcaf train` against the same epochs in stock float32 MONAI, extrapolated from timed steps."""

from statistics import median

import pandas as pd
import torch
from monai import transforms
from monai.networks.nets import MILModel

from rcaf_monai.networks.encoder import resnet
from rcaf_monai.networks.precision import pick_device
from scripts.benchmark.measure import Workspace, measure_rcaf, measure_seconds, print_table

PATIENT_COUNT, FOLD_COUNT, BATCH_SIZE, MAX_BAG_SIZE, VALIDATION_FRACTION = 36, 5, 8, 10, 0.15
EPOCHS_BY_STAGE = {1: 10, 2: 15}


def run_benchmark(workspace: Workspace) -> None:
    """Print the measured time of `rcaf train`, and the extrapolated times of stock MONAI.

    Args:
        workspace: the output directory.
    """
    options = ["--patience", 0, "--stage2_epochs", EPOCHS_BY_STAGE[2], "--views", 7, "--test_fraction", 0]
    cohort = workspace.prepare_phantom(PATIENT_COUNT, mean_frames=2.84)
    cost = measure_rcaf("train", cohort, "--output_dir", workspace.reset_subdirectory("training"), *options)
    frame_count = len(pd.read_csv(cohort / "manifest.csv"))
    rows = [["`rcaf train`, from the files to the report", str(cost), ""]]
    for title, encoded_count in (("real frames only", frame_count), ("padded", PATIENT_COUNT * MAX_BAG_SIZE)):
        frames_per_batch = round(BATCH_SIZE * encoded_count / PATIENT_COUNT)
        seconds = encoded_count * _estimate_stock_seconds_per_frame(frames_per_batch)
        rows.append(
            [f"Stock MONAI, {title}, epochs alone", f"{seconds:.0f} s", f"{seconds / cost.seconds:.1f}×"]
        )
    epochs = " + ".join(map(str, EPOCHS_BY_STAGE.values()))
    print(f"{PATIENT_COUNT} patients, {frame_count} frames, {FOLD_COUNT} folds, {epochs} epochs\n")
    print_table(["", "Time", "Ours is faster by"], rows)


def _estimate_stock_seconds_per_frame(frames_per_batch: int) -> float:
    """Return the time that one frame of the cohort takes over all folds and epochs."""
    device, encoder = pick_device(), resnet()
    model = MILModel(1, backbone=encoder, backbone_num_features=encoder.feature_count).to(device).eval()
    # Only the names are used: the returned layers are channels-last copies, which stock MONAI would not use.
    trainable_names = [name for name, _ in encoder.build_trainable_layers().named_children()]
    keys = ["image", "mask"]
    augment = transforms.Compose(
        [
            transforms.RandFlipd(keys, 0.5, spatial_axis=1),
            transforms.RandAffined(keys, None, 1, 0.14, None, 11, 0.08, mode=["bilinear", "nearest"]),
            transforms.RandScaleIntensityd("image", 0.15, prob=1),
        ]
    )
    frame = {"image": torch.rand(1, 224, 224), "mask": torch.ones(1, 224, 224)}

    def run_step(optimizer: torch.optim.Optimizer | None) -> None:
        batch = [augment(frame) if optimizer else frame for _ in range(frames_per_batch)]
        branches = [image for data in batch for image in (data["image"], data["image"] * data["mask"])]
        images = torch.stack([image.as_subclass(torch.Tensor) for image in branches])
        with torch.set_grad_enabled(optimizer is not None):
            loss = model(images.repeat(1, 3, 1, 1).unsqueeze(0).to(device)).sum()
        if optimizer:
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()  # synchronizes with a GPU

    def measure_frame_seconds(optimizer: torch.optim.Optimizer | None) -> float:
        durations = [measure_seconds(run_step, optimizer) for _ in range(3 if frames_per_batch < 40 else 2)]
        return median(durations[1:]) / frames_per_batch

    total_seconds, validation_seconds = 0.0, measure_frame_seconds(None)
    for stage, epoch_count in EPOCHS_BY_STAGE.items():
        encoder.requires_grad_(False)
        for name in trainable_names:
            encoder.get_submodule(name).requires_grad_(stage == 2)
        optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], 1e-6)
        training_seconds = measure_frame_seconds(optimizer)
        epoch_seconds = (
            1 - VALIDATION_FRACTION
        ) * training_seconds + VALIDATION_FRACTION * validation_seconds
        total_seconds += (FOLD_COUNT - 1) * epoch_count * epoch_seconds
    return total_seconds
