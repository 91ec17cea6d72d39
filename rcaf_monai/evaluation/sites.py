"""Leave-one-site-out metrics: what the whole protocol gives at a site that it has not seen."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from rcaf_monai.data.adjacency import sort_naturally
from rcaf_monai.evaluation.bootstrap import Interval
from rcaf_monai.evaluation.calibration import Calibrator, apply_rule
from rcaf_monai.evaluation.identifiers import is_path_like
from rcaf_monai.evaluation.rule import DecisionRule
from rcaf_monai.evaluation.subgroups import SubgroupMetrics, compute_subgroup_metrics
from rcaf_monai.evaluation.summary import compute_operating_point


@dataclass(frozen=True)
class SiteMetrics(SubgroupMetrics):
    """One site under a model, a calibration and a sensitivity threshold fitted on other sites' exams."""

    bundle_sensitivity: Interval
    """The same logits at the bundle's sensitivity threshold, which was fitted to hold at this site."""
    bundle_specificity: Interval


@dataclass(frozen=True)
class SiteValidation:
    """The `leave_one_site_out` of `metrics.json`."""

    column: str
    sites: Mapping[str, SiteMetrics | None]
    """None for a site without which too few patients remain, in all or in one class."""
    exams_without_site: int
    """The number of development exams whose rows name no site, or several."""
    pooled_threshold: float
    """What the bundle's sensitivity threshold would be if sites were ignored."""


def compute_site_validation(
    table: pd.DataFrame, column: str, calibrator: Calibrator, rule: DecisionRule, resamples: int, seed: int
) -> SiteValidation:
    """Return the metrics of each site, with patient-level intervals.

    Args:
        table: the development rows, with `site`, and `site_logit` from a model that omitted the site.
        column: the manifest column of the sites.
        calibrator: refitted for each site, on the patients who have no exam there.
        rule: the bundle's calibration and thresholds.
        resamples: the number of bootstrap resamples.
        seed: the random seed.
    """
    sites: dict[str, SiteMetrics | None] = {}
    for number, site in enumerate(sort_naturally(set(table["site"].dropna())), 1):
        name = f"({column} {number})" if is_path_like(site) else site
        rows = table[table["site"] == site].assign(logit=lambda rows: rows["site_logit"])
        other_rows = table[~table["group"].isin(rows["group"])]
        if rows["logit"].isna().all() or other_rows.dropna(subset="logit")["label"].nunique() < 2:
            sites[name] = None
            continue
        metrics = compute_subgroup_metrics(
            apply_rule(rows, calibrator.fit_table(other_rows)), resamples, seed
        )
        point = compute_operating_point(apply_rule(rows, rule), "sensitivity", resamples, seed)
        sites[name] = SiteMetrics(
            **vars(metrics), bundle_sensitivity=point.sensitivity, bundle_specificity=point.specificity
        )
    pooled_rule = calibrator.fit(table["logit"], table["label"], table["group"])
    return SiteValidation(
        column, sites, int(table["site"].isna().sum()), pooled_rule.thresholds["sensitivity"]
    )
