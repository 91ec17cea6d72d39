"""The frames of some exams, decoded and resized once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from math import ceil
from pathlib import Path
from random import Random

import torch
from joblib import Parallel, delayed
from torch import Tensor
from tqdm import tqdm

from rcaf_monai.config.base import Pooling
from rcaf_monai.config.model_components import DictTransform
from rcaf_monai.data.cohort import Exam, ExamKey, Sample
from rcaf_monai.data.loading import load_sample
from rcaf_monai.errors import InputError
from rcaf_monai.inference.result import ExamFrame
from rcaf_monai.training.cache.bags import ExamBags
from rcaf_monai.training.cache.tensor_store import TensorStore
from rcaf_monai.transforms.bag import ResizeScand


class FrameStore:
    """Indexes the frames exam by exam, and serves any of them as the network's input.

    Args:
        exams: validated exams. Those without samples are dropped.
        resize: the transform that crops and resizes a frame and its mask.
        directory: where the store keeps its temporary file.
        device: the device that frames are returned on.
        pooling: how the frames of an exam are scored; it has no effect on fitting.
    """

    def __init__(
        self,
        exams: Sequence[Exam],
        resize: ResizeScand,
        directory: Path,
        device: torch.device,
        pooling: Pooling = "exam",
    ) -> None:
        self.exams = [exam for exam in exams if exam.samples]
        self.samples = [sample for exam in self.exams for sample in exam.samples]
        self.resize, self.directory, self.device = resize, Path(directory), device
        self.pooling = pooling
        self._bags: dict[ExamKey, ExamBags] = {}
        self.body_parts: set[str] = set()
        """What the DICOM headers of the decoded frames name."""
        ends = accumulate(len(exam.samples) for exam in self.exams)
        self._frame_indices = {
            exam.key: range(end - len(exam.samples), end) for exam, end in zip(self.exams, ends, strict=True)
        }

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def chunk_size(self) -> int:
        """The number of frames to encode at once: few enough for a CPU's cache, or enough to fill a GPU."""
        size_at_224 = 128 if self.device.type == "cuda" else 4
        return max(2, min(128, size_at_224 * 224**2 // self.resize.size**2))

    @cached_property
    def pixels(self) -> TensorStore:
        """Each frame and its mask, as uint8 of shape (2, size, size)."""
        template = torch.empty((2, self.resize.size, self.resize.size), dtype=torch.uint8)
        store = TensorStore(len(self), template, self.directory, self.device)
        jobs = map(delayed(self._decode_exam), self.exams)
        results = Parallel(-1, prefer="threads", return_as="generator")(jobs)
        for exam, (planes, bags) in zip(
            tqdm(self.exams, "Resizing frames", unit="exam", delay=2), results, strict=True
        ):
            store.write_rows(self.get_frame_indices(exam).start, planes)
            self._bags[exam.key] = bags
        return store

    def get_frame_indices(self, exam: Exam) -> range:
        """Return the indices of an exam's frames.

        Args:
            exam: one of the store's exams.
        """
        return self._frame_indices[exam.key]

    def get_bags(self, exam: Exam) -> ExamBags:
        """Return the bags that an exam is scored in.

        Args:
            exam: one of the store's exams.
        """
        _ = self.pixels  # decoding finds the bags
        return self._bags[exam.key]

    def sample_exams(self, count: int) -> list[Exam]:
        """Return exams in a fixed random order, stratified by fold and label.

        Args:
            count: the approximate number of exams.
        """
        strata: dict[tuple[int | None, int | None], list[Exam]] = defaultdict(list)
        for exam in Random(0).sample(self.exams, len(self.exams)):
            strata[exam.fold, exam.label].append(exam)
        fraction = count / len(self.exams)
        sampled = [exam for exams in strata.values() for exam in exams[: ceil(fraction * len(exams))]]
        return Random(0).sample(sampled, len(sampled))

    def pack_exams(self, exams: Sequence[Exam]) -> tuple[Tensor, Tensor]:
        """Return `pack_bags` of the exams' frame indices.

        Args:
            exams: some of the store's exams.
        """
        return pack_bags([self.get_frame_indices(exam) for exam in exams])

    def iterate_batches(self, exams: Sequence[Exam]) -> Iterator[Sequence[Exam]]:
        """Yield consecutive exams with about `chunk_size` frames in all.

        Args:
            exams: the exams to divide.
        """
        start = frame_count = 0
        for end, exam in enumerate(exams, 1):
            frame_count += len(exam.samples)
            if frame_count >= self.chunk_size or end == len(exams):
                yield exams[start:end]
                start, frame_count = end, 0

    def load_inputs(
        self, frame_indices: Tensor, transform: DictTransform, masks: Tensor | None = None
    ) -> Tensor:
        """Return the trunk's input, shape (frame_count, 3, size, size), on the device.

        Args:
            frame_indices: shape (frame_count,).
            transform: from `image` and `mask` to the packed `image`.
            masks: replace the frames' own, shape (frame_count, size, size).
        """
        planes = self.pixels[frame_indices]
        masks = planes[:, 1] if masks is None else masks.to(self.device)
        packed: Tensor = transform({"image": planes[:, 0] / 255, "mask": masks.float()})["image"]
        return packed.transpose(0, 1)

    def _decode_exam(self, exam: Exam) -> tuple[Tensor, ExamBags]:
        planes, frames = zip(*map(self._decode_sample, exam.samples, range(len(exam.samples))), strict=True)
        if self.pooling == "exam" or exam.lesion_id:
            return torch.stack(planes), ExamBags.pool_frames(len(frames))
        return torch.stack(planes), ExamBags.split_frames(frames, self.resize)

    def _decode_sample(self, sample: Sample, position: int) -> tuple[Tensor, ExamFrame]:
        annotated = load_sample(sample)
        self.body_parts.add(annotated.frame.body_part)
        try:
            data = {"image": [annotated.frame.pixels], "mask": [annotated.mask]}
            resized = self.resize(data | {"spacing": [annotated.frame.relative_spacing]})
        except InputError as error:
            raise InputError(f"{sample.origin or sample.name}: {error.cause}", error.fix) from error
        assert annotated.mask is not None
        area = resized["area"][0]
        frame = ExamFrame(
            sample.name, annotated.frame, annotated.mask, area, position, sample.frame, path=sample.image
        )
        return torch.cat([(resized["image"] * 255).round(), resized["mask"]]).to(torch.uint8), frame


def pack_bags(bags: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
    """Return all frame indices in one tensor, and the valid mask (bag_count, max_bag_size) that groups them.

    Args:
        bags: the frame indices of each bag.
    """
    bag_sizes = torch.tensor([len(bag) for bag in bags])
    valid_mask = torch.arange(int(bag_sizes.max())) < bag_sizes.unsqueeze(1)
    return torch.tensor([index for bag in bags for index in bag]), valid_mask
