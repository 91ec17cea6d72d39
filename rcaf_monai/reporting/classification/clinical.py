"""The clinical comparison, as a section of `report.html` and as CSV tables. Neither shows an id."""

from collections.abc import Iterator, Mapping

import pandas as pd
from matplotlib.figure import Figure

from rcaf_monai.evaluation.added_value import FOLD_COUNT, MIN_PATIENTS_PER_CLASS
from rcaf_monai.evaluation.clinical import BiopsyComparison, ClinicalComparison
from rcaf_monai.evaluation.strategies import PairedChange
from rcaf_monai.files import to_json_compatible
from rcaf_monai.reporting.classification.curves import plot_decision_curve
from rcaf_monai.reporting.html.charts import escape_label
from rcaf_monai.reporting.html.page import (
    Block,
    FigureBlock,
    Section,
    TableBlock,
    WarningBlock,
    format_interval,
    format_p_value,
)

_MAX_EXCLUDED_FRACTION = 0.1


def build_clinical_section(comparisons: Mapping[str, ClinicalComparison]) -> Section:
    """Return the biopsy strategies, their paired tests, the decision curves and the added value.

    Args:
        comparisons: by the title of a split or run; all have one score. If empty, so is the section.
    """
    blocks: list[Block] = []
    if comparisons:
        blocks += _describe_inputs(next(iter(comparisons.values())))
        blocks += _build_biopsy_blocks(comparisons)
        blocks += _build_added_value_blocks(comparisons)
    return Section("Clinical comparison", blocks)


def build_clinical_tables(comparisons: Mapping[str, ClinicalComparison]) -> dict[str, pd.DataFrame]:
    """Return `clinical.csv` and `added_value.csv` by file name, without a table that has no row.

    Args:
        comparisons: by run name.
    """
    strategy_rows, added_value_rows = [], []
    for run, comparison in comparisons.items():
        names = {"run": run, "score": comparison.score}
        if biopsy := comparison.biopsy:
            counts = {"exams": biopsy.counts.exams, "malignant": biopsy.counts.malignant}
            counts["excluded_exams"] = biopsy.excluded.exams
            strategy_rows += [
                names | {"strategy": name} | counts | _flatten_fields(result) | {"rule": comparison.rule}
                for name, result in biopsy.strategies.items()
            ]
        added_value_rows += [
            names | {"baseline": name, "variables": "+".join(comparison.variables)} | _flatten_fields(result)
            for name, result in comparison.added_value.items()
        ]
    tables = {"clinical.csv": strategy_rows, "added_value.csv": added_value_rows}
    return {name: pd.DataFrame(rows).convert_dtypes() for name, rows in tables.items() if rows}


def _flatten_fields(result: object) -> dict[str, object]:
    """Return a dataclass's nested fields under names such as `sensitivity` and `sensitivity_low`."""
    fields = {name: value for name, value in to_json_compatible(result).items() if value is not None}
    [cells] = pd.json_normalize(fields, sep="_").to_dict("records")
    return {name.replace("_change", "").removesuffix("_value"): value for name, value in cells.items()}


def _describe_inputs(comparison: ClinicalComparison) -> Iterator[Block]:
    if comparison.rule:
        yield (
            f"{comparison.score} calls for a biopsy where {comparison.rule}. The model calls for one at its "
            "sensitivity threshold, and for each exam that it did not score. Under Both, a biopsy needs both "
            "to call for it; under Either, one is enough."
        )
    elif comparison.score:
        yield (
            f"The score {comparison.score} has no known biopsy rule. To compare biopsy decisions, give "
            "`rcaf compare` the lowest value that calls for one, as --cut_point."
        )
    if count := comparison.invalid_cell_count:
        yield WarningBlock(
            f"Invalid cells or columns of the clinical data count as missing: {count:,} in all. "
            "`rcaf compare` with --score or --clinical lists them."
        )


def _build_biopsy_blocks(comparisons: Mapping[str, ClinicalComparison]) -> Iterator[Block]:
    figures = []
    for title, comparison in comparisons.items():
        score, biopsy = str(comparison.score), comparison.biopsy
        if biopsy:
            yield from _build_strategy_blocks(title, score, biopsy)
            figures.append(FigureBlock(_plot_net_benefits(score, biopsy), f"{title}: decision curve."))
        elif comparison.rule:
            yield f"{title}: {score} does not decide exams of both classes, so biopsies are not compared."
    if figures:
        yield (
            "Avoided biopsies are counted against a biopsy of every exam. Each p is from McNemar's exact "
            "test, with a patient's exams as one unit, and is not adjusted for the number of tests. A large "
            "p does not show that no sensitivity is lost: read the interval. A combination can differ "
            "from the score in one direction only, so its p is conservative. If the score chose which "
            "nodules were verified, the cohort overstates its sensitivity and understates its specificity."
        )
        yield from figures


def _name_strategies(score: str) -> dict[str, str]:
    return {"score": score, "model": "Model", "both": "Both", "either": "Either"}


def _build_strategy_blocks(title: str, score: str, biopsy: BiopsyComparison) -> Iterator[Block]:
    names, counts, excluded = _name_strategies(score), biopsy.counts, biopsy.excluded
    rows = [
        [
            names[name],
            f"{result.biopsies:,}",
            f"{result.benign_biopsies_avoided:,} of {counts.benign:,}",
            f"{result.cancers_missed:,} of {counts.malignant:,}",
            format_interval(result.sensitivity, 2),
            format_interval(result.specificity, 2),
        ]
        for name, result in biopsy.strategies.items()
    ]
    header = [
        "Biopsy by",
        "Biopsies",
        "Benign biopsies avoided",
        "Cancers missed",
        "Sensitivity",
        "Specificity",
    ]
    yield TableBlock(header, rows, f"{title}: {counts.exams:,} exams of {counts.patients:,} patients")
    rows = [
        [names[name], *_format_change(result.sensitivity_change), *_format_change(result.specificity_change)]
        for name, result in biopsy.strategies.items()
        if result.sensitivity_change and result.specificity_change
    ]
    header = [
        "",
        "Cancers found / lost",
        "Sensitivity",
        "p",
        "Benign avoided / added",
        "Specificity",
        "p",
    ]
    yield TableBlock(header, rows, f"{title}: change from {score}")
    if excluded.exams:
        text = (
            f"{title}: {excluded.exams:,} exams ({excluded.malignant:,} malignant) are excluded from all "
            f"strategies, since {score} gives no decision for them."
        )
        is_many = excluded.exams > _MAX_EXCLUDED_FRACTION * (excluded.exams + counts.exams)
        yield WarningBlock(f"{text} The others may not represent the cohort.") if is_many else text


def _format_change(change: PairedChange) -> list[str]:
    return [
        f"{change.gained:,} / {change.lost:,}",
        format_interval(change.difference, 2),
        format_p_value(change.p),
    ]


def _plot_net_benefits(score: str, biopsy: BiopsyComparison) -> Figure:
    figure = plot_decision_curve(biopsy.decision_curve)
    axes, names = figure.axes[0], _name_strategies(score)
    for name, style in ("score", "-"), ("both", "-."), ("either", ":"):
        axes.plot(
            biopsy.decision_curve.thresholds,
            biopsy.net_benefits[name],
            style,
            label=escape_label(names[name]),
        )
    figure.set_figwidth(6.8)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8, frameon=False)  # beside the six lines
    return figure


def _build_added_value_blocks(comparisons: Mapping[str, ClinicalComparison]) -> Iterator[Block]:
    header = ["Baseline", "Exams", "ROC-AUC", "With the model", "Change", "Change in Brier score", "p"]
    for title, comparison in comparisons.items():
        score, variables = comparison.score, ", ".join(comparison.variables)
        names = {"score": score, "variables": variables, "score_and_variables": f"{score}, {variables}"}
        rows = [
            [
                names[name],
                f"{result.exams:,}",
                format_interval(result.roc_auc_without, 2),
                format_interval(result.roc_auc_with, 2),
                format_interval(result.roc_auc_difference),
                format_interval(result.brier_difference),
                format_p_value(result.p) + " (inverse)" * (result.z < 0),
            ]
            for name, result in comparison.added_value.items()
        ]
        if rows:
            yield TableBlock(header, rows, f"{title}: what the model adds")
            if any((result.roc_auc_without.value or 0) < 0.5 for result in comparison.added_value.values()):
                yield WarningBlock(
                    f"{title}: a baseline with a ROC-AUC under 0.5 has only fitted noise, so its change "
                    "overstates what the model adds. Compare with 0.5 instead."
                )
        else:
            yield f"{title}: the added value needs {MIN_PATIENTS_PER_CLASS} rated patients in each class."
    if any(comparison.added_value for comparison in comparisons.values()):
        yield (
            "Each baseline is a logistic regression, fitted without and with the model's logit on "
            f"{FOLD_COUNT - 1} of {FOLD_COUNT} folds of patients and applied to the other. ROC-AUC is the "
            "mean over folds; a lower Brier score is better. The p is from a score test of the logit that "
            "allows for several exams per patient; (inverse) marks a higher logit with a lower risk."
        )
