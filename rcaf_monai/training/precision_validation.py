"""Deciding, on real frames, whether a bundle may predict in a precision faster than float32."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score
from tqdm import tqdm

from rcaf_monai.acceleration.quantization import MAX_WEIGHT_BY_PRECISION, ActivationRanges, measure_ranges
from rcaf_monai.acceleration.resnet_layers import find_resnet_layers
from rcaf_monai.artifacts.metadata import PrecisionCheck
from rcaf_monai.config.model_components import DictTransform
from rcaf_monai.data.cohort import Exam
from rcaf_monai.evaluation.calibration import Calibrator
from rcaf_monai.inference.pooling import score_exam_bags
from rcaf_monai.inference.runner import EnsembleRunner, list_fast_precisions
from rcaf_monai.networks.ensemble import Ensemble
from rcaf_monai.training.cache.frames import FrameStore
from rcaf_monai.training.estimators.base import list_fold_numbers

MAX_PROBABILITY_CHANGE, MAX_AUC_CHANGE = 0.02, 0.002
MAX_EXAMS, RANGE_FRAME_COUNT = 200, 32


@dataclass
class PrecisionValidator:
    """The precisions that an ensemble may use. Until `validate_precisions` has run, only float32.

    Args:
        ensemble: the trained ensemble.
        frames: the development frames.
        transform: from `image` and `mask` to the network's input.
    """

    ensemble: Ensemble
    frames: FrameStore
    transform: DictTransform
    checks: dict[str, PrecisionCheck] = field(default_factory=dict)
    """The result for each precision that was tried, fastest first."""
    activation_ranges: dict[str, ActivationRanges] = field(default_factory=dict)

    @property
    def passed_precisions(self) -> tuple[str, ...]:
        """The precisions that stayed within both limits, fastest first."""
        return tuple(name for name, check in self.checks.items() if check.passed)

    def build_runner(self, precision: str = "") -> EnsembleRunner:
        """Return a runner of the ensemble.

        Args:
            precision: by default, the one that the bundle will use on this device.
        """
        precision, device = precision or next(iter(self.passed_precisions), "float32"), self.frames.device
        return EnsembleRunner(
            self.ensemble, device, precision, self.activation_ranges, list_fast_precisions(device)
        )

    def validate_precisions(self, calibrator: Calibrator) -> None:
        """Compare each precision that the device has with float32, on development exams.

        The ensemble has trained on them, so its probabilities saturate near 0 and 1. The change in its logit
        is therefore applied to the exam's out-of-fold logit, as for a new patient.

        Args:
            calibrator: maps those logits to probabilities.
        """
        exams, precisions = self.frames.sample_exams(MAX_EXAMS), list_fast_precisions(self.frames.device)
        if MAX_WEIGHT_BY_PRECISION.keys() & precisions:
            self.activation_ranges = self._measure_ranges(exams)
        precisions = [p for p in precisions if p not in MAX_WEIGHT_BY_PRECISION or self.activation_ranges]
        if not precisions:
            return
        labels, fold_numbers = np.array([exam.label for exam in exams]), list_fold_numbers(self.frames.exams)
        exact_logits = self._compute_member_logits("float32", exams)
        oof_logits = exact_logits[[fold_numbers.index(e.fold or 0) for e in exams], np.arange(len(exams))]
        rule = calibrator.fit(oof_logits, labels)
        for precision in precisions:
            logits = oof_logits + (self._compute_member_logits(precision, exams) - exact_logits).mean(0)
            change = float(
                np.abs(rule.compute_probability(logits) - rule.compute_probability(oof_logits)).max()
            )
            auc_change = abs(float(roc_auc_score(labels, logits) - roc_auc_score(labels, oof_logits)))
            passed = change <= MAX_PROBABILITY_CHANGE and auc_change <= MAX_AUC_CHANGE
            self.checks[precision] = PrecisionCheck(len(exams), change, auc_change, passed)

    def _measure_ranges(self, exams: Sequence[Exam]) -> dict[str, ActivationRanges]:
        """Each member sees other frames, so the members round differently and their errors average out."""
        frame_indices = torch.tensor([self.frames.get_frame_indices(exam)[0] for exam in exams])
        ranges: dict[str, ActivationRanges] = {}
        for name, layers in find_resnet_layers(self.ensemble.members, "members").items():
            inputs = self.frames.load_inputs(frame_indices[:RANGE_FRAME_COUNT], self.transform)
            ranges[name] = measure_ranges(layers, map(self.ensemble.trunk, inputs.split(4)))
            frame_indices = frame_indices.roll(-RANGE_FRAME_COUNT)
        return ranges

    def _compute_member_logits(self, precision: str, exams: Sequence[Exam]) -> NDArray[np.float64]:
        runner, logits = self.build_runner(precision), []
        for batch in tqdm(list(self.frames.iterate_batches(exams)), f"Checking {precision}", delay=2):
            encoding = runner.encode(
                self.frames.load_inputs(self.frames.pack_exams(batch)[0], self.transform)
            )
            first_row = 0
            for exam in batch:  # in its own bags, since pooling all frames would average their errors out
                layout = self.frames.get_bags(exam)
                bags = [tuple(first_row + layout.frame_positions[i] for i in bag) for bag in layout.bags]
                logits.append(score_exam_bags(runner, encoding, bags)[0].member_logits)
                first_row += len(exam.samples)
        return torch.stack(logits, 1).double().numpy()
