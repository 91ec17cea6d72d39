"""Measure the cohort shift test on TN3K, with the whole-frame features of the default ResNet50 trunk.

python -m scripts.measure_shift TN3K_DIRECTORY CACHE_DIRECTORY
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from rcaf_monai.acceleration.fusion import fuse_network
from rcaf_monai.data.issues import DataRequirements
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.sources.layouts.tn3k import SPLITS, Tn3kLayout
from rcaf_monai.evaluation.rule import Booleans, Floats
from rcaf_monai.evaluation.shift import ShiftReference, ShiftResult, fit_shift_reference, run_shift_test
from rcaf_monai.networks.encoder import Trunk, resnet
from rcaf_monai.networks.pretrained import load_pretrained
from rcaf_monai.transforms.bag import ResizeScand

RUN_STRIDE, RUN_LENGTH = 24, 10
"""Of every 24 trainval files, the first 10 are used."""
BATCH_STARTS = (943, 1623, 2283)
"""The file numbers at which trainval's labels restart with a run of benign images."""
SPLIT_COUNT = 200


@dataclass(frozen=True)
class Images:
    """The features, labels and file numbers of some images."""

    features: Floats
    labels: NDArray[np.intp]
    index: NDArray[np.intp]

    def select_rows(self, mask: Booleans) -> "Images":
        """Return the images for which `mask`, of shape (image_count,), is True."""
        return Images(self.features[mask], self.labels[mask], self.index[mask])

    def fit_reference(self) -> ShiftReference | None:
        """Return the shift reference, with each image as a patient."""
        return fit_shift_reference(self.features, self.labels, self.index)

    def run_test(self, reference: ShiftReference | None, use_labels: bool) -> ShiftResult:
        """Test these images against `reference`, with their labels if `use_labels` is True."""
        return run_shift_test(reference, self.features, self.index, self.labels if use_labels else None)


@torch.no_grad()
def load_images(data_directory: Path, cache_directory: Path, name: str) -> Images:
    """Return the split `name` of the TN3K in `data_directory`, encoded once into `cache_directory`."""
    path = cache_directory / f"{name}.npz"
    if not path.exists():
        cohort = Tn3kLayout().read_cohort(data_directory, DataRequirements(True, True)).cohort
        exams = cohort.select_split(SPLITS[name])
        indices = [n for n in range(len(exams)) if name == "test" or n % RUN_STRIDE < RUN_LENGTH]
        encoder, resize = load_pretrained(resnet(), "timm/resnet50.tv_in1k"), ResizeScand(224)
        trunk, features = fuse_network(Trunk(encoder, ["context"]), torch.float32), []
        for index in indices:
            pixels = load_sample(exams[index].samples[0]).frame.pixels
            image = torch.tensor(resize.resize(resize.find_area(pixels).crop(pixels))) / 255
            features.append(trunk(image.expand(1, 3, -1, -1)).mean((0, 2, 3)).numpy())
        cache_directory.mkdir(parents=True, exist_ok=True)
        np.savez(path, features=features, index=indices, labels=np.array([exams[n].label for n in indices]))
    return Images(**np.load(path))


def main() -> None:
    """Print the false-alarm rates within trainval, then the results of its batches and of the test set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("cache_directory", type=Path)
    arguments, rng = parser.parse_args(), np.random.default_rng(1)
    trainval, test = (load_images(arguments.data_directory, arguments.cache_directory, n) for n in SPLITS)
    runs = trainval.index // RUN_STRIDE
    for title, draw_mask in {
        "a random fifth": lambda: rng.random(len(runs)) < 0.2,
        "a random fifth of the runs of files": lambda: (rng.random(runs.max() + 1) < 0.2)[runs],
        "mostly malignant images": lambda: rng.random(len(runs)) < np.where(trainval.labels, 0.4, 0.03),
    }.items():
        alarms = []
        for _ in range(SPLIT_COUNT):
            mask = draw_mask()
            reference, cohort = trainval.select_rows(~mask).fit_reference(), trainval.select_rows(mask)
            alarms.append([cohort.run_test(reference, use_labels).is_shifted for use_labels in (False, True)])
        print(f"{title}: alarms in {SPLIT_COUNT} splits, without and with labels: {np.sum(alarms, axis=0)}")
    batches = np.searchsorted(BATCH_STARTS, trainval.index, side="right")
    for batch in np.unique(batches):
        reference = trainval.select_rows(batches != batch).fit_reference()
        print(f"batch {batch}: {trainval.select_rows(batches == batch).run_test(reference, False)}")
    for use_labels in (False, True):
        print(f"test, use_labels={use_labels}: {test.run_test(trainval.fit_reference(), use_labels)}")


if __name__ == "__main__":
    main()
