"""The Summary's warnings from the shortcut audit and from the sensitivity threshold."""

from collections.abc import Iterator

from rcaf_monai.evaluation.analysis import ClassificationMetrics
from rcaf_monai.evaluation.audit import AuditResult
from rcaf_monai.reporting.classification.audit import format_alarms
from rcaf_monai.reporting.html.page import format_interval

_MIN_SPECIFICITY = 0.1


def format_audit_caveats(metrics: ClassificationMetrics) -> list[str]:
    """Return the audit's alarms and other findings. An evaluation repeats those of the training run.

    Args:
        metrics: the run's `metrics.json`.
    """
    audit = metrics.audit or (metrics.internal and metrics.internal.audit)
    paragraphs = [*format_alarms(audit), *_format_findings(audit)] if audit else []
    return paragraphs if metrics.audit else [f"From the audit of the training data. {p}" for p in paragraphs]


def format_threshold_caveats(metrics: ClassificationMetrics, target: float | None) -> Iterator[str]:
    """Yield a paragraph wherever the sensitivity threshold falls short of its target, or refers nearly all.

    Args:
        metrics: the run's `metrics.json`.
        target: the sensitivity that the threshold was chosen for, if it is known.
    """
    for split, split_metrics in metrics.splits.items():
        point = split_metrics.thresholds["sensitivity"]
        sensitivity, specificity = point.sensitivity, point.specificity
        if target and sensitivity.high is not None and sensitivity.high < target:
            yield f"The sensitivity threshold missed its target in {split}: {format_interval(sensitivity)}."
        elif target and split == "test" and sensitivity.value is not None and sensitivity.value < target:
            yield (
                f"The test sensitivity, {format_interval(sensitivity)}, is below the threshold's target of "
                f"{target:g}, although its interval does not exclude the target."
            )
        if specificity.value is not None and specificity.value < _MIN_SPECIFICITY:
            yield (
                f"The sensitivity threshold refers nearly every benign {split} exam: its specificity is "
                f"{format_interval(specificity)}."
            )


def _format_findings(audit: AuditResult) -> Iterator[str]:
    if audit.chance_limit >= 1:
        yield "The cohort is too small for the shortcut audit to distinguish any probe from chance."
    if "mask" in audit.above_chance and "outline" not in audit.alarms:
        yield (
            f"The mask alone predicts the label, with ROC-AUC {format_interval(audit.probes['mask'], 2)}. "
            "Shape is a real sign, but expect less with masks from another source."
        )
    if "hidden" in audit.above_chance:
        yield (
            "The scan predicts the label with its nodule hidden, with ROC-AUC "
            f"{format_interval(audit.probes['hidden'], 2)}. That can be real, or an acquisition bias."
        )
    if audit.sensitive_to:
        yield (
            "The model depends on how masks are drawn: its ranking or its decisions change clearly with "
            f"{' or '.join(audit.sensitive_to)} masks."
        )
