"""Masks for `rcaf train`, each from a segmenter that was not trained on its patient."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from rcaf_monai.artifacts.bundle import SegmenterBundle
from rcaf_monai.config.segmenter_components import SegmenterComponents
from rcaf_monai.config.training import TrainConfig
from rcaf_monai.data.cohort import Cohort, Exam, Sample, Split
from rcaf_monai.data.issues import build_frame_exclusion
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.splits import split_each_fold
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.segmentation import SegmentationSummary
from rcaf_monai.files import write_atomically
from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.frame_validation import NO_NODULE_REASON, find_frame_defect
from rcaf_monai.imaging.io.mask_writer import write_mask
from rcaf_monai.imaging.scan_area import ScanArea
from rcaf_monai.training.estimators.base import list_fold_numbers
from rcaf_monai.training.segmentation.dataset import collect_cases
from rcaf_monai.training.segmentation.trainer import score_masks, train_segmenter, validate_training_masks

_SEVERAL_LESIONS_NOTE = (
    "Some frames hold several lesions. A predicted mask holds every nodule found, whichever lesion is meant."
)


@dataclass(frozen=True)
class PredictedMasks:
    """A cohort with its masks replaced, and the segmenter for the classifier's bundle."""

    cohort: Cohort
    """The exams that some segmenter held out. A frame without a nodule is excluded, so one can be empty."""
    segmenter: SegmenterBundle
    summaries: dict[str, SegmentationSummary]
    """For each split, how the predicted masks compare with the given ones."""


def load_segmenter_components(config: TrainConfig, cohort: Cohort) -> SegmenterComponents:
    """Return the factory of the run's segmenters. One short schedule for all keeps their masks alike.

    Args:
        config: the classifier's settings; its `segmenter` overrides the schedule.
        cohort: the cohort, with its splits.
    """
    frame_count = len(collect_cases(cohort.select_split("development")))
    steps = min(max(round(25 * frame_count**0.5), 360), 1200)
    settings = {"steps": steps, "image_size": 196, "encoder_lr": 5e-5}
    settings |= {"seed": config.seed, "device_name": config.device_name}
    return SegmenterComponents.load(**settings | config.segmenter)


def predict_masks(
    components: SegmenterComponents, cohort: Cohort, directory: Path, config: TrainConfig
) -> PredictedMasks:
    """Train segmenters, and predict the masks of the exams that each one held out.

    With `masks: predicted` there is one for each fold, and one on all development exams for the test exams
    and the bundle. With `both` there is one, which holds out the test exams and `calibration_fraction`.

    Args:
        components: the factory of the segmenters.
        cohort: the validated cohort, with its splits and folds.
        directory: where masks and checkpoints are kept. A finished segmenter is not trained again.
        config: the classifier's settings.
    """
    validate_training_masks(cohort, cohort.select_split("development"))
    jobs = _plan_jobs(cohort, config)
    directories: dict[str, Path] = {}
    for number, (training_exams, held_out_exams) in enumerate(jobs, 1):
        job_directory = directory / _hash_job(components, training_exams, held_out_exams)
        if not job_directory.exists():
            title, checkpoint_path = f"Segmenter {number} of {len(jobs)}", job_directory.with_suffix(".pt")
            result = train_segmenter(components, training_exams, checkpoint_path, title, cohort.synthetic)
            with write_atomically(job_directory) as temporary_directory:
                for case in collect_cases(held_out_exams):
                    sample, mask = case.samples[0], result.outliner.outline(case.load()[0])
                    write_mask(
                        _get_mask_path(temporary_directory, sample), mask, sample.image, sample.orientation
                    )
                if number == len(jobs):
                    result.bundle.save(temporary_directory / "bundle")
            checkpoint_path.unlink(missing_ok=True)
        directories |= {exam.group: job_directory for exam in held_out_exams}

    cohort = replace(cohort, exams=tuple(exam for exam in cohort.exams if exam.group in directories))
    summaries: dict[str, SegmentationSummary] = {
        split: score_masks(
            components.config,
            exams,
            lambda case, _: _load_mask(case.samples[0], directories[case.exam.group]),
        )[0]
        for split in get_args(Split)
        if (exams := cohort.select_split(split))
    }
    segmenter = SegmenterBundle.load(job_directory / "bundle")
    return PredictedMasks(_replace_masks(cohort, directories, config.scan_area), segmenter, summaries)


def validate_segmented_folds(cohort: Cohort) -> None:
    """Raise `InputError` if no exam of some fold has a predicted nodule.

    Args:
        cohort: the cohort with predicted masks.
    """
    exams = cohort.select_split("development")
    segmented_folds = {exam.fold for exam in exams if exam.samples}
    if empty_folds := [fold for fold in list_fold_numbers(exams) if fold not in segmented_folds]:
        raise InputError(
            f"the segmenter found no nodule in any exam of fold {empty_folds[0]}.",
            "Train it for longer, in a new --output_dir: --segmenter::steps 4000.",
        )


def _plan_jobs(cohort: Cohort, config: TrainConfig) -> list[tuple[list[Exam], list[Exam]]]:
    """Return each segmenter's training exams and held-out exams. The last is the bundle's."""
    development, test = cohort.select_split("development"), cohort.select_split("test")
    if config.masks == "both":
        training, held_out = split_each_fold(
            development, config.calibration_fraction, config.split_seed, cohort.per_image
        )
        return [(list(training), [*held_out, *test])]
    return [
        ([exam for exam in development if exam.fold != fold], [e for e in development if e.fold == fold])
        for fold in list_fold_numbers(development)
    ] + [(list(development), list(test))]


def _hash_job(components: SegmenterComponents, *exam_sets: Sequence[Exam]) -> str:
    """Hash all that decides the masks, so that those of other folds or settings are never reused."""
    samples = [
        [(exam.key, sample.digest) for exam in exams for sample in exam.samples] for exams in exam_sets
    ]
    settings = {key: value for key, value in components.entries.items() if key != "output_dir"}
    return hashlib.sha256(repr((settings, samples)).encode()).hexdigest()[:12]


def _replace_masks(cohort: Cohort, directories: Mapping[str, Path], scan_area: bool) -> Cohort:
    exams, exclusions = [], list(cohort.excluded)
    for exam in cohort.exams:
        samples = []
        for sample in exam.samples:
            predicted_sample = _build_predicted_sample(sample, directories[exam.group])
            annotated = load_sample(predicted_sample)
            area = None if scan_area else ScanArea.from_shape(annotated.frame.pixels.shape)
            if find_frame_defect(annotated.frame, annotated.mask, area, is_predicted=True):
                exclusions.append(build_frame_exclusion(exam, sample, NO_NODULE_REASON))
            else:
                samples.append(predicted_sample)
        exams.append(replace(exam, samples=tuple(samples)))
    has_shared_frames = any(len(c.samples) > 1 and c.exam.lesion_id for c in collect_cases(cohort.exams))
    notes = cohort.notes + (_SEVERAL_LESIONS_NOTE,) * has_shared_frames
    return replace(cohort, exams=tuple(exams), excluded=tuple(exclusions), notes=notes)


def _build_predicted_sample(sample: Sample, directory: Path) -> Sample:
    """Return the sample with the predicted mask in place of all manual annotations."""
    path = _get_mask_path(directory, sample)
    digest = hashlib.sha256(sample.pixel_hash.encode() + path.read_bytes()).hexdigest()[:32]
    return replace(sample, mask=path, segment="", mask_source="predicted", parenchyma=None, digest=digest)


def _load_mask(sample: Sample, directory: Path) -> Mask:
    mask = load_sample(_build_predicted_sample(sample, directory)).mask
    assert mask is not None
    return mask


def _get_mask_path(directory: Path, sample: Sample) -> Path:
    return directory / "masks" / f"{sample.pixel_hash}.png"
