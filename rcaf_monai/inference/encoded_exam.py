"""Exams that are encoded once, and then scored under any out-of-distribution detector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from tqdm import tqdm

from rcaf_monai.data.cohort import Exam
from rcaf_monai.inference.ood import OUT_OF_DISTRIBUTION_REASON, MahalanobisDetector
from rcaf_monai.inference.pooling import Bag, score_exam_bags
from rcaf_monai.inference.predictor import Predictor
from rcaf_monai.inference.records import ExamRow
from rcaf_monai.inference.result import format_refusal_reason
from rcaf_monai.inference.runner import EncodedFrames, EnsembleRunner
from rcaf_monai.networks.fold_model import apply_global_average_pooling


@dataclass(frozen=True)
class EncodedExam:
    """The features of the frames that `Predictor` selects from an exam."""

    exam: Exam
    row: ExamRow
    """The status and the logit if no frame is out of distribution."""
    summary: Tensor | None
    """`EncodedFrames.summary` on the CPU, shape (frame_count, C); None if no frame was selected."""
    encoding: EncodedFrames | None = None
    """The inputs, with 1×1 maps, on the CPU; None for one frame, which is never rescored."""
    frame_indices: Sequence[int] = ()
    """The frame of each input."""
    bags: Sequence[Bag] = ()

    def compute_row(self, runner: EnsembleRunner, detector: MahalanobisDetector) -> ExamRow:
        """Return the status and the logit that `Predictor` gives with a detector, before calibration.

        Args:
            runner: the ensemble that encoded the exam.
            detector: decides which frames are excluded.
        """
        if self.summary is None:
            return self.row
        in_distribution = detector.compute_distance(self.summary) <= 1
        if in_distribution.all():
            return self.row
        if not in_distribution.any():
            return ExamRow("refused", format_refusal_reason(OUT_OF_DISTRIBUTION_REASON), unfamiliar=True)
        assert self.encoding is not None
        maps = {index: maps.to(runner.device) for index, maps in self.encoding.maps.items()}
        excluded = [index for index, frame in enumerate(self.frame_indices) if not in_distribution[frame]]
        scores = score_exam_bags(runner, replace(self.encoding, maps=maps), self.bags, excluded)
        return replace(self.row, logit=scores[0].logit)


def encode_exams(predictor: Predictor, exams: Sequence[Exam]) -> list[EncodedExam]:
    """Encode each exam's frames, also those that the bundle's detector would exclude.

    Args:
        predictor: supplies the bundle and the runner. Its other refusals, such as body parts, still apply.
        exams: validated exams.
    """
    detector = predictor.ood_detector
    zero_distance = replace(detector, whitening=torch.zeros_like(detector.whitening))
    bundle = replace(predictor.bundle, ood_tensors=zero_distance.to_tensors())
    encoder = Predictor(bundle, predictor.runner, score_uninformative=True)
    return [_encode_exam(encoder, exam) for exam in tqdm(exams, "Encoding", unit="exam", delay=2)]


def _encode_exam(predictor: Predictor, exam: Exam) -> EncodedExam:
    result = predictor.predict_exam(exam)
    row = ExamRow(result.status, result.reason, logit=result.logit, unfamiliar=result.unfamiliar)
    if result.explanation is None:
        return EncodedExam(exam, row, None)
    encoding, layout = result.explanation.encoding, result.explanation.layout
    summary = encoding.summary[layout.first_inputs].cpu()
    if len(result.frames) == 1:
        return EncodedExam(exam, row, summary)
    maps = {
        index: apply_global_average_pooling(m)[:, :, None, None].cpu() for index, m in encoding.maps.items()
    }
    pooled = EncodedFrames(encoding.summary.cpu(), maps)
    return EncodedExam(exam, row, summary, pooled, layout.frame_indices, result.explanation.bags)
