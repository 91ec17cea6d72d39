"""Factories of the components that `configs/inference.yaml` and `configs/evaluate.yaml` declare."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rcaf_monai.config.scope import ComponentScope
from rcaf_monai.files import JsonObject

if TYPE_CHECKING:
    from rcaf_monai.data.cohort import Exam
    from rcaf_monai.inference.evaluator import ExamEvaluator
    from rcaf_monai.inference.predictor import Predictor


class PredictorComponents:
    """Builds what applies a classifier bundle.

    Args:
        entries: the resolved config.
    """

    def __init__(self, entries: JsonObject) -> None:
        self._entries = entries

    @property
    def bundle_path(self) -> Path:
        """The `bundle` setting, or else the root of the bundle that the config belongs to."""
        return Path(self._entries["bundle"] or ComponentScope(self._entries).build_entry("bundle_root"))

    def load_predictor(self, score_uninformative: bool = False) -> "Predictor":
        """Return the predictor. The `refuse` setting decides its refusals, whatever its entry says.

        Args:
            score_uninformative: also score with a model that its own report rejects, in order to test it.
        """
        entry = self._entries["predictor"] | {"refuse": "@refuse", "score_uninformative": score_uninformative}
        predictor: Predictor = ComponentScope(self._entries | {"predictor": entry}).build_entry("predictor")
        return predictor

    def build_evaluator(self, exams: Sequence["Exam"]) -> "ExamEvaluator":
        """Return the engine with its handlers attached.

        Args:
            exams: the exams to score, which handlers can refer to as `@dataset`.
        """
        evaluator: ExamEvaluator = ComponentScope(self._entries, {"dataset": exams}).build_entry("evaluator")
        return evaluator
