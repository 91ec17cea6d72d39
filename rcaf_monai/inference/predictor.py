"""Scoring an exam, for the command line, the bundle configs, Label and Deploy."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Self, get_args

import torch

from rcaf_monai.artifacts.bundle import ClassifierBundle
from rcaf_monai.data.cohort import Exam
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.rule import DecisionRule, shift_prevalence
from rcaf_monai.imaging.frame import Spacing
from rcaf_monai.imaging.frame_validation import NO_NODULE_REASON
from rcaf_monai.inference.exam_scoring import ExamScorer
from rcaf_monai.inference.frame_selection import select_key_views, validate_exam_frames
from rcaf_monai.inference.image_sources import (
    ImageInput,
    ImageSource,
    MaskInput,
    load_image_source,
    load_sample_sources,
    pair_images_with_masks,
)
from rcaf_monai.inference.ood import OUT_OF_DISTRIBUTION_REASON, MahalanobisDetector
from rcaf_monai.inference.outliner import Outliner
from rcaf_monai.inference.pooling import build_exam_layout
from rcaf_monai.inference.records import Status
from rcaf_monai.inference.result import ExamFrame, ExamResult, ExcludedImage, format_refusal_reason
from rcaf_monai.inference.runner import EncodedFrames, EnsembleRunner
from rcaf_monai.inference.views import Track, find_tracks
from rcaf_monai.networks.precision import pick_device
from rcaf_monai.quantitative.forest import SubtypeModel
from rcaf_monai.tirads.management import System

UNINFORMATIVE_MODEL_REASON = (
    "this bundle's report rejects it: its out-of-fold scores do not rank malignant above benign exams. "
    "Train on more data, or pass --refuse False to score with it regardless"
)
_REPLACED_MASKS_NOTE = "The given masks were not used: this bundle is calibrated on its own segmenter's."


class Predictor:
    """Scores exams with a trained bundle, offline. `load` is the usual constructor.

    Args:
        bundle: the trained classifier.
        runner: its ensemble, on the device and in the precision to use.
        prevalence: see `load`.
        subtype_model: adds subtype votes to each result.
        refuse: see `load`.
        score_uninformative: see `load`.
        system: see `load`.
    """

    def __init__(
        self,
        bundle: ClassifierBundle,
        runner: EnsembleRunner,
        prevalence: float | None = None,
        subtype_model: SubtypeModel | None = None,
        refuse: bool = True,
        score_uninformative: bool = False,
        system: System = "acr",
    ) -> None:
        metadata = bundle.metadata
        self.bundle, self.runner, self.subtype_model, self.refuse = bundle, runner, subtype_model, refuse
        self.prevalence, self.system = prevalence, system
        self.rule = self.get_rule("predicted")
        self.synthetic, self.mask_sources = metadata.synthetic, metadata.mask_sources
        self.body_parts = metadata.body_parts if refuse else None
        is_usable = metadata.is_informative or score_uninformative or not refuse
        self.rejection_reason = "" if is_usable else UNINFORMATIVE_MODEL_REASON
        self.resize, self.packing = bundle.components.build_classifier_transforms()
        self.ood_detector = MahalanobisDetector(**bundle.ood_tensors)
        self.outliner = Outliner.from_bundle(bundle.segmenter, runner.device) if bundle.segmenter else None

    @classmethod
    def load(
        cls,
        bundle: str | Path,
        *,
        device: str | torch.device | None = None,
        precision: str = "auto",
        prevalence: float | None = None,
        subtype_model: str | Path | None = None,
        refuse: bool = True,
        score_uninformative: bool = False,
        system: System = "acr",
    ) -> Self:
        """Load a bundle that `rcaf train` exported.

        Args:
            bundle: its directory, or that of the run.
            device: `cpu` or `cuda`; by default CUDA if it is available.
            precision: `auto` is the fastest precision that passed the bundle's check and that the device
                supports; `float32` reproduces the TorchScript and ONNX exports.
            prevalence: the malignant fraction where the model is used. It shifts probabilities and
                thresholds, and changes no decision.
            subtype_model: a run of `rcaf subtype`, whose votes are added to each result.
            refuse: exclude frames that are out of distribution or show another body part, and give no
                result from a classifier or subtype model that its own report rejects.
            score_uninformative: score with a rejected classifier, but still exclude frames; for evaluation.
            system: `acr` or `eu`, the TI-RADS that nodules are assessed by.
        """
        if system not in get_args(System):
            raise InputError(f"system must be acr or eu; got {system!r}.")
        if precision not in ("auto", "float32"):
            raise InputError(f"precision must be auto or float32; got {precision!r}.")
        if prevalence is not None and not (isinstance(prevalence, float) and 0 < prevalence < 1):
            raise InputError(f"prevalence must be a fraction in (0, 1); got {prevalence!r}.")
        classifier = ClassifierBundle.load(bundle)
        runner = EnsembleRunner.from_bundle(classifier, pick_device(device), precision)
        forest = SubtypeModel.load(Path(str(subtype_model)), refuse=refuse) if subtype_model else None
        return cls(classifier, runner, prevalence, forest, refuse, score_uninformative, system)

    @property
    def model_stamp(self) -> dict[str, str]:
        """The `model_id` and `precision` that are stored with each result."""
        return {"model_id": self.bundle.metadata.model_id, "precision": self.runner.precision}

    def predict(
        self,
        images: Sequence[ImageInput],
        masks: Sequence[MaskInput] | None = None,
        *,
        spacing: float | Spacing | None = None,
        mask_source: str = "expert",
        orientation: str = "",
        lesion_id: str = "",
    ) -> ExamResult:
        """Score one exam. Invalid input raises `InputError`.

        Args:
            images: stills and clips, as paths, `Frame`s or arrays of (rows, columns).
            masks: a path or array for each image; not needed if the bundle contains a segmenter.
            spacing: mm per pixel, one number or (row, column); overrides the files' own.
            mask_source: `expert`, `predicted` or `box`.
            orientation: the axis order of volume files, one of `imaging.geometry.ORIENTATIONS`.
            lesion_id: any non-empty id declares that all images show one nodule, so that they are pooled.
        """
        pairs = pair_images_with_masks(images, masks)
        predict_masks = self.should_predict_masks(
            [None if mask is None else mask_source for _, mask in pairs]
        )
        sources = [
            load_image_source(
                image, None if predict_masks else mask, index, spacing, orientation, mask_source
            )
            for index, (image, mask) in enumerate(pairs)
        ]
        return self._score_sources(sources, predict_masks, mask_source if masks else None, lesion_id)

    def predict_exam(self, exam: Exam) -> ExamResult:
        """Score an exam of a cohort. Invalid input raises `InputError`.

        Args:
            exam: its samples name the files.
        """
        mask_sources = exam.mask_sources
        predict_masks = self.should_predict_masks(mask_sources)
        samples = [replace(sample, mask=None) if predict_masks else sample for sample in exam.samples]
        mask_source = "box" if "box" in mask_sources else next(filter(None, mask_sources), None)
        return self._score_sources(load_sample_sources(samples), predict_masks, mask_source, exam.lesion_id)

    def should_predict_masks(self, mask_sources: Sequence[str | None]) -> bool:
        """Return whether the segmenter's masks replace the given ones; raise if neither can be used.

        A mask carries information about the label, so the calibration is valid only for its training source.

        Args:
            mask_sources: the source of each image's mask; None for an image without one.
        """
        unsupported = [source for source in mask_sources if source not in self.mask_sources]
        if self.bundle.metadata.given_mask_rule and len(set(mask_sources)) > 1:
            return True  # neither calibration is valid for a mixture
        if not unsupported or self.outliner:
            return bool(unsupported)
        given = f"{unsupported[0]} masks" if unsupported[0] else "frames without a mask"
        fix = "Train a bundle on such masks" if unsupported[0] else "Give masks"
        raise InputError(
            f"this bundle was trained on {' and '.join(self.mask_sources)} masks, and cannot score {given}.",
            f"{fix}, or train a bundle that predicts its own: `rcaf train DATA --masks predicted`.",
        )

    def build_unscored_result(self, status: Status, reason: str) -> ExamResult:
        """Return a result without a probability. Unless it has `failed`, the exam is referred.

        Args:
            status: `no_nodule`, `refused` or `failed`.
            reason: why there is no probability.
        """
        decisions = {} if status == "failed" else self._apply_thresholds(math.nan, "predicted")
        pooling = self.bundle.metadata.pooling
        return ExamResult(status, reason, decisions=decisions, pooling=pooling, synthetic=self.synthetic)

    def encode_frames(self, frames: Sequence[ExamFrame]) -> EncodedFrames:
        """Resize, pack and encode frames for all fold models.

        Args:
            frames: validated frames with their masks and scan areas.
        """
        data = {
            "image": [frame.frame.pixels for frame in frames],
            "mask": [frame.mask for frame in frames],
            "area": [frame.area for frame in frames],
            "spacing": [frame.frame.relative_spacing for frame in frames],
        }
        return self.runner.encode(self.packing(self.resize(data))["image"].transpose(0, 1))

    def get_rule(self, mask_source: str) -> DecisionRule:
        """Return the calibration and thresholds at the assumed prevalence.

        Args:
            mask_source: the source of the masks that are scored.
        """
        rule = self.bundle.metadata.get_rule(mask_source)
        return rule if self.prevalence is None else _shift_rule(rule, self.prevalence)

    def compute_probability(self, logit: float, mask_source: str = "predicted") -> float:
        """Return the calibrated probability at the assumed prevalence.

        Args:
            logit: a fold model's logit, or the mean of all.
            mask_source: the source of the masks that were scored.
        """
        return float(self.get_rule(mask_source).compute_probability(logit))

    def _score_sources(
        self, sources: Sequence[ImageSource], predict_masks: bool, mask_source: str | None, lesion_id: str
    ) -> ExamResult:
        is_synthetic = any(frame.frame.synthetic for source in sources for _, frame in source.frames)
        scored_source = "predicted" if predict_masks else mask_source or "predicted"
        rule = self.get_rule(scored_source)
        result = ExamResult(
            "refused",
            decisions=self._apply_thresholds(math.nan, scored_source),
            thresholds=rule.thresholds,
            prevalence=rule.prevalence,
            mask_source=scored_source,
            pooling=self.bundle.metadata.pooling,
            notes=(_REPLACED_MASKS_NOTE,) if predict_masks and mask_source not in (None, "predicted") else (),
            synthetic=is_synthetic
            or self.synthetic
            or bool(self.subtype_model and self.subtype_model.synthetic),
            subtype_model=self.subtype_model,
        )
        if self.rejection_reason:
            return replace(result, reason=self.rejection_reason)
        predict_mask = self.outliner.outline if predict_masks and self.outliner else None
        frames, excluded = validate_exam_frames(sources, predict_mask, self.resize.find_area, self.body_parts)
        result = replace(result, left_out=tuple(excluded))
        if frames:
            tracks = select_key_views(
                frames,
                find_tracks(frames, bool(lesion_id)),
                by_track=result.pooling == "nodule",
                is_predicted=scored_source == "predicted",
            )
            return self._score_tracks(result, tracks, lesion_id)
        if excluded and all(image.reason != NO_NODULE_REASON for image in excluded):
            return replace(result, reason=format_refusal_reason(excluded[0].reason))
        return replace(result, status="no_nodule", reason=NO_NODULE_REASON)

    def _score_tracks(self, refusal: ExamResult, tracks: Sequence[Track], lesion_id: str) -> ExamResult:
        """Turn `refusal` into a scored result, unless all frames are excluded as out of distribution."""
        layout = build_exam_layout(tracks, refusal.pooling)
        encoding = self.encode_frames(layout.inputs)
        summary = encoding.summary[layout.first_inputs]
        in_distribution = self.ood_detector.compute_distance(summary) <= 1
        mean_features = summary.cpu().double().mean(0).numpy()
        result = replace(refusal, unfamiliar=not in_distribution.any(), mean_features=mean_features)
        if self.refuse and not in_distribution.all():
            outliers = list(compress(layout.frames, ~in_distribution))
            excluded = tuple(ExcludedImage(frame.name, OUT_OF_DISTRIBUTION_REASON) for frame in outliers)
            result = replace(result, left_out=result.left_out + excluded)
            if not in_distribution.any():
                return replace(result, reason=format_refusal_reason(OUT_OF_DISTRIBUTION_REASON))
            # Removing whole frames preserves the order of the other inputs.
            encoding = encoding.select_frames(
                [i for i, f in enumerate(layout.frame_indices) if in_distribution[f]]
            )
            tracks = [tuple(view for view in track if view.frame not in outliers) for track in tracks]
            layout = build_exam_layout(list(filter(None, tracks)), result.pooling)
        apply_thresholds = partial(self._apply_thresholds, mask_source=result.mask_source)
        return ExamScorer(self, result, layout, encoding, apply_thresholds, lesion_id).build_result()

    def _apply_thresholds(self, logit: float, mask_source: str) -> dict[str, bool]:
        """Use the unshifted rule, so that rounding in a prevalence shift changes no decision."""
        rule = self.bundle.metadata.get_rule(mask_source)
        decisions = rule.apply_thresholds(rule.compute_probability(logit))
        return {name: bool(is_referred) for name, is_referred in decisions.items()}


def _shift_rule(rule: DecisionRule, prevalence: float) -> DecisionRule:
    """Shift the log-odds of the probabilities and the thresholds to another prevalence."""
    shift = math.log(prevalence / (1 - prevalence) * (1 - rule.prevalence) / rule.prevalence)
    thresholds = {
        name: float(shift_prevalence(threshold, rule.prevalence, prevalence))
        for name, threshold in rule.thresholds.items()
    }
    return replace(rule, intercept=rule.intercept + shift, thresholds=thresholds, prevalence=prevalence)
