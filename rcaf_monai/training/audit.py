"""The networks' part in the shortcut audit: features of partial images, and logits with altered masks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from monai.transforms import Compose
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm import tqdm

from rcaf_monai.acceleration.fusion import fuse_network
from rcaf_monai.acceleration.precision import use_reproducible_backends
from rcaf_monai.config.classifier_components import ClassifierComponents
from rcaf_monai.data.cohort import ID_COLUMNS, Exam, Sample
from rcaf_monai.data.loading import load_sample
from rcaf_monai.evaluation.audit import AuditResult, audit_shortcuts
from rcaf_monai.evaluation.rule import DecisionRule
from rcaf_monai.imaging.overlays import detect_overlays
from rcaf_monai.imaging.scan_area import find_scan_area
from rcaf_monai.networks.encoder import Trunk
from rcaf_monai.networks.fold_model import apply_global_average_pooling
from rcaf_monai.training.out_of_fold import OutOfFoldPredictor
from rcaf_monai.transforms.bag import ResizeScand
from rcaf_monai.transforms.masks import AlterMaskd, MaskAlteration, compute_bounding_boxes

MAX_PROBED_EXAMS, MAX_ALTERED_EXAMS, MAX_FRAMES_PER_EXAM, MAX_IMAGE_SIZE = 1000, 300, 2, 224
PROBE_NAMES = ("frame", "mask", "hidden", "margins")


def run_audit(
    components: ClassifierComponents, predictor: OutOfFoldPredictor, table: pd.DataFrame, rule: DecisionRule
) -> AuditResult:
    """Audit a stratified sample of the development exams.

    Args:
        components: the factory, with its pretrained networks loaded.
        predictor: the out-of-fold predictor, with the frames that it scored.
        table: the development predictions.
        rule: the calibration and thresholds.
    """
    config, exams = components.config, predictor.frames.sample_exams(MAX_PROBED_EXAMS)
    rows = table.set_index([*ID_COLUMNS]).loc[[exam.key for exam in exams]].reset_index()
    features, overlay_fractions = _compute_probe_features(components, exams, predictor.frames.device)
    altered_logits = {
        alteration: _compute_altered_logits(predictor, exams, alteration)
        for alteration in get_args(MaskAlteration)
    }
    return audit_shortcuts(
        rows, features, altered_logits, rule, config.resamples, config.seed, overlay_fractions
    )


def _compute_probe_features(
    components: ClassifierComponents, exams: Sequence[Exam], device: torch.device
) -> tuple[dict[str, NDArray[np.float32] | None], list[float]]:
    """Return each probe's mean features (None for absent margins), and each exam's overlay fraction."""
    encoder, dtype = components.build_audit_encoder()
    layers = nn.Sequential(Trunk(encoder, ["context"]), encoder.build_trainable_layers() or nn.Identity())
    network = fuse_network(layers.to(device), dtype)
    resize = ResizeScand(min(components.config.image_size, MAX_IMAGE_SIZE))
    jobs = (delayed(_render_probe_images)(exam.samples[:MAX_FRAMES_PER_EXAM], resize) for exam in exams)
    results = Parallel(-1, prefer="threads", return_as="generator")(jobs)
    exam_features, overlay_fractions, has_margins = [], [], False
    with use_reproducible_backends():
        for images, overlay_fraction in tqdm(results, "Auditing", len(exams), unit="exam", delay=2):
            overlay_fractions.append(overlay_fraction)
            has_margins |= bool(images[:, -1].any())
            pooled = apply_global_average_pooling(network(images.flatten(0, 1).unsqueeze(1).to(device) / 255))
            exam_features.append(pooled.unflatten(0, images.shape[:2]).mean(0).cpu())
    matrices = dict(zip(PROBE_NAMES, torch.stack(exam_features, 1).numpy(), strict=True))
    return matrices if has_margins else matrices | {"margins": None}, overlay_fractions


def _compute_altered_logits(
    predictor: OutOfFoldPredictor, exams: Sequence[Exam], alteration: MaskAlteration
) -> list[float]:
    """Return out-of-fold logits with altered masks for the first exams, and NaN for the rest."""
    altered = replace(
        predictor, transform=Compose([AlterMaskd(alteration), predictor.transform]), features=None
    )
    scores = altered.score_exams(exams[:MAX_ALTERED_EXAMS], f"Scoring {alteration} masks")
    return [scores[exam.key].logit if exam.key in scores else np.nan for exam in exams]


def _render_probe_images(samples: Sequence[Sample], resize: ResizeScand) -> tuple[Tensor, float]:
    """Return uint8 (frame_count, probe_count, size, size), and the fraction of the frames with overlays."""
    annotated_frames = [load_sample(sample) for sample in samples]
    images = [annotated.frame.pixels for annotated in annotated_frames]
    areas = [find_scan_area(image) for image in images]
    data = resize(
        {"image": images, "mask": [annotated.mask for annotated in annotated_frames], "area": areas}
    )
    margins = [resize.resize(area.extract_margins(image)) for area, image in zip(areas, images, strict=True)]
    # A box hides the nodule, since a mask would keep its shape.
    hidden = data["image"] * (1 - compute_bounding_boxes(data["mask"]))
    planes = [(255 * plane).round().byte() for plane in (data["image"], data["mask"], hidden)]
    has_overlays = [
        detect_overlays(area.crop(image)).mask.any() for area, image in zip(areas, images, strict=True)
    ]
    return torch.stack([*planes, torch.from_numpy(np.stack(margins))], 1), float(np.mean(has_overlays))
