"""The interface between cross-validation and a method of fitting one fold's model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor

from rcaf_monai.data.cohort import Exam
from rcaf_monai.data.splits import split_holdout
from rcaf_monai.errors import InputError
from rcaf_monai.evaluation.history import EpochRecord
from rcaf_monai.networks.fold_model import FoldModel
from rcaf_monai.training.cache.features import FeatureStore


@dataclass(frozen=True)
class FoldSplit:
    """The exams that one fold's model is trained on, and those that select its checkpoint."""

    index: int
    """The fold's position among the folds, from 0."""
    fold_numbers: tuple[int, ...]
    """The numbers of all folds, as the manifest gives them."""
    training: Sequence[Exam]
    validation: Sequence[Exam]
    unit: str = "Fold"
    """What is held out, for progress messages."""

    @property
    def fold_number(self) -> int:
        """The number of the held-out fold."""
        return self.fold_numbers[self.index]

    @property
    def positive_weight(self) -> Tensor:
        """The ratio of benign to malignant training exams: the class weight of the loss."""
        positive_count = sum(exam.label == 1 for exam in self.training)
        return torch.tensor((len(self.training) - positive_count) / positive_count)


@dataclass(frozen=True)
class FittedFold:
    """One fold's model, and its learning curve if it was trained in epochs."""

    model: FoldModel
    history: Sequence[EpochRecord] = ()


class Estimator(Protocol):
    """Fits the model of one fold. The `estimator` entry of `configs/train.yaml` names one."""

    def fit(
        self, split: FoldSplit, features: FeatureStore, checkpoint_directory: Path, seed: int
    ) -> FittedFold:
        """Return a model with the structure of the config's `network`, fitted on `split` alone.

        Args:
            split: the training and validation exams.
            features: the frozen encoder's outputs for every development frame.
            checkpoint_directory: where to save state from which an interrupted run resumes.
            seed: the run's seed, the same for every fold.
        """
        ...

    def describe_method(self) -> str:
        """Return a paragraph for the Methods section, in the past tense."""
        ...


def list_fold_numbers(exams: Sequence[Exam]) -> tuple[int, ...]:
    """Return the distinct fold numbers, in ascending order.

    Args:
        exams: development exams.
    """
    return tuple(sorted({exam.fold or 0 for exam in exams}))


def split_fold(
    exams: Sequence[Exam],
    index: int,
    validation_fraction: float,
    validate_on_fold: bool,
    seed: int,
    contiguous: bool = False,
) -> FoldSplit:
    """Hold out one fold, and divide the other exams into training and validation exams.

    Args:
        exams: the development exams.
        index: the position of the held-out fold, from 0.
        validation_fraction: the fraction of the other folds' patients to validate on; 0 for none.
        validate_on_fold: validate on the held-out fold instead, as the paper does.
        seed: the seed of the validation patients.
        contiguous: whether they have adjacent ids, as `Cohort.per_image` requires.
    """
    fold_numbers = list_fold_numbers(exams)
    training: Sequence[Exam] = [exam for exam in exams if exam.fold != fold_numbers[index]]
    validation: Sequence[Exam] = []
    if validate_on_fold:
        validation = [exam for exam in exams if exam.fold == fold_numbers[index]]
    elif validation_fraction:
        training, validation = split_holdout(training, validation_fraction, seed, contiguous)
    if any(len({exam.label for exam in subset}) < 2 for subset in (training, validation or training)):
        raise InputError(
            f"fold {fold_numbers[index]} leaves too few patients of one class to train and validate on.",
            "Add patients of the rarer class, or lower --folds or --test_fraction.",
        )
    return FoldSplit(index, fold_numbers, training, validation)
