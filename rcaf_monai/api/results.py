"""What the Python functions return. Each result displays as a table in a notebook."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from rcaf_monai.data.cohort import ID_COLUMNS
from rcaf_monai.evaluation.analysis import ClassificationMetrics
from rcaf_monai.evaluation.shift import ShiftResult
from rcaf_monai.reporting.classification.caveats import format_audit_caveats
from rcaf_monai.reporting.classification.shift import format_shift_warnings
from rcaf_monai.reporting.classification.summary_cells import format_summary_cells
from rcaf_monai.reporting.notebook import format_notebook_html

if TYPE_CHECKING:
    from rcaf_monai.inference.embeddings import Embeddings


@dataclass(frozen=True, eq=False)
class EvaluationResult:
    """The result of `evaluate_bundle`."""

    metrics: ClassificationMetrics
    """The content of `metrics.json`."""
    predictions: pd.DataFrame = field(repr=False)
    """The content of `predictions.csv`."""
    output_dir: Path | None
    """None if no files were kept."""

    def _repr_html_(self) -> str:
        metrics = self.metrics
        columns = {split.title(): format_summary_cells(values) for split, values in metrics.splits.items()}
        warnings = [*format_shift_warnings(metrics.shift), *metrics.rule.notes]
        warnings += format_audit_caveats(metrics)
        if seen_count := sum(split.seen_in_training or 0 for split in metrics.splits.values()):
            warnings.append(
                f"The bundle was fitted on {seen_count} of these exams: the test is not independent."
            )
        title = "Metrics, with 95% intervals."
        title += f" {self.output_dir / 'report.html'} has the full report." if self.output_dir else ""
        table = pd.DataFrame(columns).reset_index(names="")
        return format_notebook_html(title, table, warnings, synthetic=metrics.synthetic)


@dataclass(frozen=True, eq=False)
class TrainingResult(EvaluationResult):
    """The result of `train_model`. Development rows and metrics are out-of-fold."""

    output_dir: Path

    @property
    def bundle(self) -> Path:
        """The directory of the exported bundle."""
        return self.output_dir / "bundle"


@dataclass(frozen=True, eq=False)
class PredictionResult:
    """The result of `predict_exams`."""

    predictions: pd.DataFrame = field(repr=False)
    """The content of `predictions.csv`; without `page` if no files were kept."""
    nodules: pd.DataFrame = field(repr=False)
    """The content of `nodules.csv`: a row for each nodule."""
    skipped: pd.DataFrame = field(repr=False)
    """The content of `skipped.csv`: the `item`, `kind` and `reason` of each input that was not used."""
    shift: ShiftResult | None
    """The cohort shift test; None if there were too few patients for it."""
    embeddings: "Embeddings | None" = field(repr=False)
    """None unless they were requested."""
    output_dir: Path | None

    def _repr_html_(self) -> str:
        table = self.predictions
        counts = ", ".join(f"{count} {status}" for status, count in table["status"].value_counts().items())
        columns = [*ID_COLUMNS, "status", "reason", "probability", *table.filter(like="decision_")]
        return format_notebook_html(
            f"Exams: {counts}. See .nodules for their {len(self.nodules)} nodules.",
            _drop_blank_columns(table[columns]),
            [*format_shift_warnings(self.shift), *_format_skipped_warnings(self.skipped)],
            synthetic=bool(table["synthetic"].any()),
        )


@dataclass(frozen=True, eq=False)
class FeatureResult:
    """The result of `extract_features`."""

    features: pd.DataFrame = field(repr=False)
    """The content of `features.csv`: a row for each frame."""
    skipped: pd.DataFrame = field(repr=False)
    """The content of `excluded.csv`: the `item`, `kind` and `reason` of each input that was not used."""
    output_dir: Path | None

    def _repr_html_(self) -> str:
        return format_notebook_html(
            f"Features of {len(self.features)} frames.",
            _drop_blank_columns(self.features),
            _format_skipped_warnings(self.skipped),
            synthetic=bool(self.features["synthetic"].any()),
        )


def _drop_blank_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table.loc[:, (table.notna() & (table.astype(str) != "")).any()]


def _format_skipped_warnings(skipped: pd.DataFrame) -> list[str]:
    return [f"{len(skipped)} files, frames or exams were not used: see .skipped."] if len(skipped) else []
