"""The frames that a segmenter is trained on, and their batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from monai.transforms import Compose
from torch import Tensor
from torch.nn import functional

from rcaf_monai.config.model_components import DictTransform
from rcaf_monai.data.cohort import Exam, Sample
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.validation import map_in_parallel
from rcaf_monai.imaging.frame import AnnotatedFrame, Frame, Mask
from rcaf_monai.imaging.panes import split_annotated_frame
from rcaf_monai.networks.dinov2 import PATCH_SIZE


@dataclass(frozen=True)
class SegmentationCase:
    """One frame of one patient, with every manifest row that gives a mask on it."""

    exam: Exam
    samples: tuple[Sample, ...]

    def load(self) -> tuple[Frame, Mask]:
        """Return the frame and the union of its masks, so that no lesion counts as background."""
        annotated_frames = [load_sample(sample) for sample in self.samples]
        masks = [np.asarray(annotated.mask) for annotated in annotated_frames]
        return annotated_frames[0].frame, np.any(masks, axis=0)


def collect_cases(exams: Sequence[Exam]) -> list[SegmentationCase]:
    """Return the distinct frames, sorted by patient and pixel hash.

    Args:
        exams: validated exams.
    """
    cases: dict[tuple[str, str], SegmentationCase] = {}
    for exam in exams:
        for sample in exam.samples:
            key = exam.patient_id, sample.pixel_hash
            case = cases.get(key, SegmentationCase(exam, ()))
            cases[key] = replace(case, samples=(*case.samples, sample))
    return [cases[key] for key in sorted(cases)]


class SegmenterDataset:
    """Resized frames and masks, as uint8 of shape (frame_count, 2, size, size) on the training device.

    Args:
        exams: the training exams.
        resize: the transform that crops and resizes `image` and `label`.
        device: the training device.
        split_panes: whether each marked pane of a split screen is a training frame.
    """

    def __init__(
        self, exams: Sequence[Exam], resize: DictTransform, device: torch.device, split_panes: bool = False
    ) -> None:
        def resize_case(case: SegmentationCase) -> Tensor:
            annotated = AnnotatedFrame(*case.load())
            # An unmarked pane beside a marked one usually shows the same nodule, so it is not background.
            views = [cropped for _, cropped in split_annotated_frame(annotated)] if split_panes else []
            resized = [
                resize({"image": view.frame.pixels, "label": view.mask}) for view in views or [annotated]
            ]
            planes = torch.stack([torch.cat([item["image"], item["label"]]) for item in resized])
            return (255 * planes).round().byte()

        planes = map_in_parallel(resize_case, collect_cases(exams), "Resizing frames")
        self.planes = torch.cat(list(planes)).to(device)

    def __len__(self) -> int:
        return len(self.planes)


class SegmenterBatchLoader:
    """Augmented batches from shuffled epochs. A batch depends only on the seed and its step.

    Args:
        dataset: the frames.
        augmentation: the transform of `image` and `mask`, each (batch_size, size, size).
        batch_size: the number of frames in a batch.
        steps: the number of batches.
        seed: the seed of the order and of the augmentation.
        start_size: the side of the first batches, in pixels. It grows evenly to that of the dataset, which
            is the default.
    """

    def __init__(
        self,
        dataset: SegmenterDataset,
        augmentation: Compose,
        batch_size: int,
        steps: int,
        seed: int,
        start_size: int | None = None,
    ) -> None:
        self.dataset, self.augmentation, self.step_count = dataset, augmentation, steps
        generator = np.random.default_rng(seed)
        epochs = [generator.permutation(len(dataset)) for _ in range(steps * batch_size // len(dataset) + 1)]
        frame_indices = np.concatenate(epochs)[: steps * batch_size].reshape(steps, batch_size)
        self._frame_indices = torch.from_numpy(frame_indices).to(dataset.planes.device)
        self._seeds = generator.integers(2**32, size=steps).tolist()
        size = dataset.planes.shape[-1]
        sizes = range(min(start_size or size, size), size + 1, PATCH_SIZE)
        self._sizes = [sizes[step * len(sizes) // steps] for step in range(steps)]
        self.step = 0
        """The index of the next batch."""

    def __len__(self) -> int:
        return self.step_count

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        return self

    def __next__(self) -> dict[str, Tensor]:
        if self.step >= self.step_count:
            raise StopIteration
        images, masks = (self.dataset.planes[self._frame_indices[self.step]] / 255).unbind(1)
        self.augmentation.set_random_state(self._seeds[self.step])
        batch = self.augmentation({"image": images, "mask": masks})
        planes = torch.stack([batch[key].as_subclass(Tensor) for key in ("image", "mask")], 1)
        planes = functional.interpolate(planes, self._sizes[self.step], mode="bilinear", antialias=True)
        self.step += 1
        return {"image": planes[:, :1], "label": planes[:, 1:]}
