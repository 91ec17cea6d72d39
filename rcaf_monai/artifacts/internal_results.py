"""A bundle's `docs/metrics.json`: the aggregate results of its training run."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rcaf_monai.artifacts.bundle_files import RESULTS_FILE
from rcaf_monai.evaluation.analysis import ClassificationMetrics
from rcaf_monai.evaluation.internal import InternalResults
from rcaf_monai.evaluation.rule import DecisionRule
from rcaf_monai.files import parse_dataclass, read_json, write_json


def write_internal_results(bundle_root: Path, metrics: ClassificationMetrics) -> None:
    """Add the results to a saved bundle.

    Args:
        bundle_root: the bundle's directory.
        metrics: those of the run that trained it.
    """
    splits = metrics.splits
    results = InternalResults(
        metrics.rule, splits["development"], splits.get("test"), metrics.audit, metrics.predicted_masks
    )
    write_json(bundle_root / RESULTS_FILE, results)


def read_internal_results(bundle_root: Path, rule: DecisionRule) -> InternalResults | None:
    """Return the results in the bundle, or else in the run directory that holds it; None if neither has any.

    Args:
        bundle_root: the bundle's directory.
        rule: its calibration and thresholds. Results under any other rule are another model's.
    """
    for path in (bundle_root / RESULTS_FILE, bundle_root.parent / "metrics.json"):
        with suppress(OSError, ValueError):
            results = parse_dataclass(InternalResults, read_json(path))
            if results.rule == rule:
                return replace(results, predicted_masks=None)
            if results.predicted_masks and results.predicted_masks.rule == rule:
                return replace(results.predicted_masks, audit=results.audit)
    return None
