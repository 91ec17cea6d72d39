"""The test of whether a subtype model predicts better than chance."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

SIGNIFICANCE_LEVEL = 0.01
_PERMUTATION_COUNT = 9999


@dataclass(frozen=True)
class ChanceTest:
    """A permutation test of held-out predictions. Fields are keys of the model file and of `metrics.json`."""

    balanced_accuracy: float
    chance: float
    """The expected balanced accuracy of predictions that are independent of the class."""
    p_value: float
    rows: int

    @property
    def is_above_chance(self) -> bool:
        """Whether `p_value` is below `SIGNIFICANCE_LEVEL`."""
        return self.p_value < SIGNIFICANCE_LEVEL

    def format_result(self) -> str:
        """Return the figures as a phrase."""
        return (
            f"held-out balanced accuracy {self.balanced_accuracy:.3f} against a chance level of "
            f"{self.chance:.3f}, p = {self.p_value:.2g}"
        )


def run_chance_test(out_of_bag_confusion: ArrayLike, test_confusion: ArrayLike) -> ChanceTest:
    """Compare the pooled balanced accuracy with its distribution when the predictions are permuted.

    Args:
        out_of_bag_confusion: the full forest's counts on the training rows, indexed by true and then by
            predicted class. The reduced forest's would be optimistic, as those rows ranked its features.
        test_confusion: the reduced forest's counts on the test rows, which include every class.
    """
    from scipy.stats import random_table

    confusion = np.add(out_of_bag_confusion, test_confusion)
    class_sizes = confusion.sum(axis=1)
    distribution = random_table(class_sizes, confusion.sum(axis=0), seed=np.random.default_rng(0))
    permuted = distribution.rvs(_PERMUTATION_COUNT, method="boyett")
    null_scores = (permuted.diagonal(axis1=1, axis2=2) / class_sizes).mean(axis=1)
    score = float((confusion.diagonal() / class_sizes).mean())
    p_value = (1 + int((null_scores >= score - 1e-12).sum())) / (1 + _PERMUTATION_COUNT)
    return ChanceTest(score, 1 / len(confusion), p_value, int(class_sizes.sum()))
