"""The results of the run that trained a bundle, which an external test is compared with."""

from dataclasses import dataclass

from rcaf_monai.evaluation.audit import AuditResult
from rcaf_monai.evaluation.rule import DecisionRule
from rcaf_monai.evaluation.summary import SplitMetrics


@dataclass(frozen=True)
class InternalResults:
    """The keys of a training run's `metrics.json` that hold no text from the user's data."""

    rule: DecisionRule
    development: SplitMetrics
    test: SplitMetrics | None = None
    audit: AuditResult | None = None
    predicted_masks: "InternalResults | None" = None
    """The results from bare images, if those above used given masks and the bundle accepts both."""
