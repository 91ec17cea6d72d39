"""Recognizing the frames that a bundle was fitted on, without storing an image or an id."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from rcaf_monai.data.cohort import Exam
from rcaf_monai.data.signatures import match_signatures, stack_signatures


@dataclass(frozen=True)
class FrameRegistry:
    """The pixel hashes and texture signatures of a set of frames."""

    hashes: Sequence[str] = ()
    """Each frame's `Sample.pixel_hash`, sorted."""
    signatures: Tensor | None = None
    """Codes from `stack_signatures`, shape (code_count, 32). With None, only exact copies are recognized."""

    def add_exams(self, exams: Sequence[Exam]) -> Self:
        """Return a registry that also holds the frames of some exams.

        Args:
            exams: validated exams.
        """
        samples = [sample for exam in exams for sample in exam.samples]
        signatures = torch.from_numpy(stack_signatures(samples))
        if self.signatures is not None:
            signatures = torch.cat([self.signatures, signatures]).unique(dim=0)
        return type(self)(sorted({*self.hashes, *(sample.pixel_hash for sample in samples)}), signatures)

    def match_exams(self, exams: Sequence[Exam]) -> list[bool]:
        """Return whether each exam holds a registered frame, or a recompressed or mirrored copy of one.

        Args:
            exams: validated exams.
        """
        samples, hashes = [sample for exam in exams for sample in exam.samples], set(self.hashes)
        if self.signatures is not None:
            matches = zip(samples, match_signatures(samples, self.signatures.numpy()), strict=True)
            hashes |= {sample.pixel_hash for sample, is_match in matches if is_match}
        return [any(sample.pixel_hash in hashes for sample in exam.samples) for exam in exams]
