"""Scoring each development exam with the one model that was not trained on it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from tqdm import tqdm

from rcaf_monai.config.model_components import DictTransform
from rcaf_monai.data.cohort import Exam, ExamKey
from rcaf_monai.evaluation.shift import ShiftReference
from rcaf_monai.inference.ood import MahalanobisDetector, cross_fit_detector
from rcaf_monai.inference.pooling import score_exam_bags
from rcaf_monai.inference.runner import EncodedFrames, EnsembleRunner
from rcaf_monai.inference.shift_monitor import ShiftMonitor
from rcaf_monai.training.cache.features import FeatureStore
from rcaf_monai.training.cache.frames import FrameStore, pack_bags
from rcaf_monai.training.estimators.base import list_fold_numbers


@dataclass(frozen=True)
class OutOfFoldScore:
    """The result of one exam."""

    logit: float
    attention: dict[int, float]
    """The weight of each scored frame, by its position among the exam's samples."""
    summaries: Tensor
    """The trunk's pooled features of each scored frame, shape (frame_count, channels)."""
    trunk_features: Tensor
    """Those of all branches, averaged over the scored inputs, shape (branches × channels,)."""


@dataclass(frozen=True)
class OutOfFoldPredictor:
    """Runs each exam through the ensemble member of its fold.

    Args:
        runner: the ensemble, in the precision that the bundle will use.
        frames: the development frames.
        transform: from `image` and `mask` to the network's input.
        excluded_indices: the indices of frames that are not scored.
        fold_numbers: the `Exam.fold` that each member scores; by default, the folds of `frames`.
        features: the cache of `frames` under `transform`, which saves a second pass of a frozen encoder.
    """

    runner: EnsembleRunner
    frames: FrameStore
    transform: DictTransform
    excluded_indices: frozenset[int] = frozenset()
    fold_numbers: Sequence[int] = ()
    features: FeatureStore | None = None

    def score_exams(self, exams: Sequence[Exam], title: str) -> dict[ExamKey, OutOfFoldScore]:
        """Return the score of each exam that has a frame to score, in fold order.

        Args:
            exams: some of the exams of `frames`.
            title: the text of the progress bar.
        """
        exams = [exam for exam in exams if self._select_frames(exam)]
        batches = [
            (member_index, batch)
            for member_index, fold in enumerate(self.fold_numbers or list_fold_numbers(self.frames.exams))
            for batch in self.frames.iterate_batches([exam for exam in exams if exam.fold == fold])
        ]
        scores: dict[ExamKey, OutOfFoldScore] = {}
        for member_index, batch in tqdm(batches, title, delay=2):
            scores |= self._score_batch(member_index, batch)
        return scores

    def _select_frames(self, exam: Exam) -> dict[int, int]:
        """Return the index of each frame to score, by its position in the exam."""
        indices = enumerate(self.frames.get_frame_indices(exam))
        return {position: index for position, index in indices if index not in self.excluded_indices}

    def _score_batch(self, member_index: int, exams: Sequence[Exam]) -> dict[ExamKey, OutOfFoldScore]:
        selections = [list(self._select_frames(exam).values()) for exam in exams]
        frame_indices, _ = pack_bags(selections)
        encoding = self._encode_frames(member_index, frame_indices)
        rows = torch.arange(len(frame_indices)).split(list(map(len, selections)))
        return {
            exam.key: self._score_exam(member_index, exam, encoding.select_frames(exam_rows.tolist()))
            for exam, exam_rows in zip(exams, rows, strict=True)
        }

    def _encode_frames(self, member_index: int, frame_indices: Tensor) -> EncodedFrames:
        cached = self.features and self.features.get_frozen_encoding(
            frame_indices, member_index, self.runner.dtype
        )
        return cached or self.runner.encode(
            self.frames.load_inputs(frame_indices, self.transform), [member_index]
        )

    def _score_exam(self, member_index: int, exam: Exam, encoding: EncodedFrames) -> OutOfFoldScore:
        """Apply `Predictor`'s rule to the frames. Only a frame with several views is encoded again."""
        exam_bags, positions = self.frames.get_bags(exam), list(self._select_frames(exam))
        summaries, frame_count = encoding.summary.cpu(), len(exam.samples)
        inputs = [index for index, position in enumerate(exam_bags.frame_positions) if position in positions]
        if partial_inputs := inputs[len(positions) :]:
            first_index = self.frames.get_frame_indices(exam).start
            frame_indices = first_index + torch.tensor([exam_bags.frame_positions[i] for i in partial_inputs])
            masks = torch.stack([exam_bags.partial_masks[index - frame_count] for index in partial_inputs])
            partial_frames = self.frames.load_inputs(frame_indices, self.transform, masks)
            encoding = encoding.append_frames(self.runner.encode(partial_frames, [member_index]))
        bags = [tuple(inputs.index(index) for index in bag if index in inputs) for bag in exam_bags.bags]
        score = score_exam_bags(self.runner, encoding, bags)[0]
        weights = zip(
            (exam_bags.frame_positions[inputs[row]] for row in score.bag), score.attention, strict=True
        )
        assert encoding.trunk_features is not None
        features = encoding.trunk_features[[row for bag in bags for row in bag]].flatten(1).mean(0).cpu()
        return OutOfFoldScore(score.logit, dict.fromkeys(positions, 0.0) | dict(weights), summaries, features)


@dataclass(frozen=True)
class OutOfFoldResult:
    """The development scores as `predict` would give them, and the references that the bundle stores."""

    scores: dict[ExamKey, OutOfFoldScore]
    """An exam whose frames are all out of distribution has none."""
    detector: MahalanobisDetector
    shift_reference: ShiftReference | None
    predictor: OutOfFoldPredictor
    """It excludes the out-of-distribution frames."""


def predict_out_of_fold(predictor: OutOfFoldPredictor) -> OutOfFoldResult:
    """Score all development exams, fit the detector, and rescore the exams that hold a frame it flags.

    Args:
        predictor: a predictor that excludes no frame.
    """
    frames = predictor.frames
    scores = predictor.score_exams(frames.exams, "Scoring out of fold")
    exams = sorted(frames.exams, key=lambda exam: exam.fold or 0)
    monitor = ShiftMonitor()
    for exam in exams:
        monitor.add_exam(exam, scores[exam.key].summaries.double().mean(0).numpy())
    folds = torch.tensor([exam.fold or 0 for exam in exams for _ in exam.samples])
    cross_fit = cross_fit_detector(torch.cat([scores[exam.key].summaries for exam in exams]), folds)
    flagged_indices = frames.pack_exams(exams)[0][cross_fit.is_out_of_distribution]
    predictor = replace(predictor, excluded_indices=frozenset(flagged_indices.tolist()))
    affected_exams = [
        e for e in exams if not predictor.excluded_indices.isdisjoint(frames.get_frame_indices(e))
    ]
    for exam in affected_exams:
        del scores[exam.key]
    scores |= predictor.score_exams(affected_exams, "Rescoring")
    return OutOfFoldResult(scores, cross_fit.detector, monitor.fit_reference(), predictor)
