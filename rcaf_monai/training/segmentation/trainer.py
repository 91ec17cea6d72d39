"""Training one segmenter, and scoring masks against the reference masks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from rcaf_monai.acceleration.precision import use_reproducible_backends
from rcaf_monai.artifacts.bundle import SegmenterBundle
from rcaf_monai.artifacts.metadata import SegmenterMetadata
from rcaf_monai.config.segmenter_components import SegmenterComponents
from rcaf_monai.config.training import SegmenterConfig
from rcaf_monai.data.cohort import Cohort, Exam
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.segmentation import (
    SegmentationMetrics,
    SegmentationSummary,
    compute_segmentation_metrics,
    summarize_segmentation,
)
from rcaf_monai.imaging.frame import Frame, Mask
from rcaf_monai.inference.outliner import Outliner
from rcaf_monai.training.segmentation.dataset import SegmentationCase, collect_cases
from rcaf_monai.training.segmentation.export import build_segmenter_bundle
from rcaf_monai.training.segmentation.handlers import CheckpointHandler


@dataclass(frozen=True)
class SegmenterTrainingResult:
    """A trained segmenter."""

    outliner: Outliner
    bundle: SegmenterBundle
    """Without metrics or a model card."""
    losses: list[float]
    """The loss of each step."""


def validate_training_masks(cohort: Cohort, training_exams: Sequence[Exam]) -> None:
    """Raise `InputError` if a mask is a bounding box, or if no training frame shows a nodule.

    Args:
        cohort: the whole cohort.
        training_exams: the exams to train on.
    """
    if not any(sample.mask for exam in training_exams for sample in exam.samples):
        raise InputError(
            f"{cohort.name} leaves no frame with a nodule to train on.",
            "Add development patients with masks, or lower --test_fraction.",
        )
    for sample in (sample for exam in cohort.exams for sample in exam.samples):
        if sample.mask_source == "box":
            raise InputError(
                f"{sample.origin or sample.name}: the mask is a box, and a segmenter needs pixel masks.",
                "Train it on a cohort with pixel masks; `rcaf segment` can then segment this one.",
            )


def train_segmenter(
    components: SegmenterComponents, exams: Sequence[Exam], checkpoint_path: Path, title: str, synthetic: bool
) -> SegmenterTrainingResult:
    """Train a new segmenter.

    Args:
        components: the factory of its parts.
        exams: the training exams.
        checkpoint_path: the file that training resumes from, if it exists.
        title: the text of the progress bar.
        synthetic: whether the cohort holds phantom frames.
    """
    built = components.build_training(exams, checkpoint_path, title)
    with use_reproducible_backends():
        built.trainer.run()
    metadata = SegmenterMetadata(
        synthetic=synthetic,
        patients=_count_patients(exams),
        frames=built.frame_count,
        steps=built.step_count,
        parameters=sum(parameter.numel() for parameter in built.network.parameters()),
    )
    bundle = build_segmenter_bundle(components, built.network.cpu(), metadata)
    return SegmenterTrainingResult(
        Outliner.from_bundle(bundle, built.device),
        bundle,
        next((handler.losses for handler in built.handlers if isinstance(handler, CheckpointHandler)), []),
    )


def score_masks(
    config: SegmenterConfig, exams: Sequence[Exam], get_mask: Callable[[SegmentationCase, Frame], Mask]
) -> tuple[SegmentationSummary, list[tuple[SegmentationCase, SegmentationMetrics]]]:
    """Return the summary, and each frame's metrics, of predicted masks against the exams' own.

    Args:
        config: gives the bootstrap's resamples and seed.
        exams: exams with reference masks.
        get_mask: returns the predicted mask of a case, given its frame.
    """
    scored_cases = []
    for case in tqdm(collect_cases(exams), "Scoring masks", unit="frame", leave=False, delay=2):
        frame, reference = case.load()
        scored_cases.append(
            (case, compute_segmentation_metrics(get_mask(case, frame), reference, frame.spacing))
        )
    metrics, groups = [m for _, m in scored_cases], [case.exam.group for case, _ in scored_cases]
    summary = summarize_segmentation(metrics, groups, _count_patients(exams), config.resamples, config.seed)
    return summary, scored_cases


def _count_patients(exams: Sequence[Exam]) -> int:
    return len({exam.patient_id for exam in exams})
