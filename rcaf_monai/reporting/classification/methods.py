"""The Methods text of a classifier's report, in the past tense, as a draft for a paper."""

from rcaf_monai import __version__
from rcaf_monai.artifacts.metadata import ClassifierMetadata
from rcaf_monai.evaluation.analysis import CohortAnalysis
from rcaf_monai.reporting.classification.results import ClassificationReport
from rcaf_monai.reporting.classification.shift import SHIFT_METHOD
from rcaf_monai.reporting.classification.sites import format_site_methods


def format_methods(report: ClassificationReport) -> list[str]:
    """Return the paragraphs on data, model, calibration and statistics.

    Args:
        report: the run's statistics and description.
    """
    analysis = report.analysis
    return [
        _describe_data(analysis),
        *format_model_paragraphs(report),
        _describe_calibration(analysis),
        *format_site_methods(analysis.metrics.sites),
        _describe_statistics(analysis),
    ]


def format_model_paragraphs(report: ClassificationReport) -> list[str]:
    """Return `report.methods`, then a paragraph on the model's size and precision if there is a model.

    Args:
        report: the run's statistics and description.
    """
    if report.model is None:
        return list(report.methods)
    size = (
        f"The final model averages the logits of the {_count_folds(report.analysis)} fold models. It has "
        f"{report.model.parameters / 1e6:.1f} million parameters and takes "
        f"{report.model.flops_per_frame / 1e9:.1f} GFLOPs per frame."
    )
    return [*report.methods, f"{size} {_describe_precision(report.model)}"]


def _count_folds(analysis: CohortAnalysis) -> int:
    return len(analysis.metrics.splits["development"].roc_auc_by_fold or ())


def _describe_precision(model: ClassifierMetadata) -> str:
    if not model.precisions:
        return "Scores were computed in float32."
    check = model.precision_checks[model.precisions[0]]
    return (
        f"Scores were computed in {model.precisions[0]}. On {check.exams} development exams that moved "
        f"probabilities by at most {check.probability:.4f} from float32, and ROC-AUC by {check.roc_auc:.4f}."
    )


def _describe_data(analysis: CohortAnalysis) -> str:
    cohort = analysis.cohort
    sentences = ["All images were simulated."] if cohort.synthetic else []
    units = "images without patient identifiers" if cohort.per_image else "patients"
    for split, metrics in analysis.metrics.splits.items():
        sentences.append(
            f"The {split} cohort comprised {metrics.counts.patients:,} {units}, with "
            f"{metrics.counts.exams:,} examinations ({metrics.counts.malignant:,} malignant) and "
            f"{analysis.splits[split].frames.total:,} frames."
        )
    sentences.append(f"Reference standard: {cohort.public_label_kind}.")
    if "development" in analysis.splits:
        grouping = "; all frames of a patient stayed in one fold and one cohort"
        if cohort.per_image:
            grouping = "; folds that the data did not give were runs of consecutive files within each class"
        sentences.append(f"Development used {_count_folds(analysis)}-fold cross-validation{grouping}.")
    return " ".join(sentences)


def _describe_calibration(analysis: CohortAnalysis) -> str:
    rule, calibrator = analysis.metrics.rule, analysis.calibrator
    scaling = f"a temperature ({rule.temperature:.3f})"
    if rule.intercept:
        scaling += f" and an intercept ({rule.intercept:.3f})"
    target = "the target sensitivity"
    if calibrator:
        target = f"a sensitivity of at least {calibrator.sensitivity:.0%}"
        if calibrator.confidence:
            target += f", judged by its one-sided {calibrator.confidence:.0%} Clopper-Pearson bound"
    sentences = [
        f"Logits were calibrated with {scaling}, fitted by maximum likelihood to out-of-fold development "
        "logits.",
        f"Three probability thresholds were fixed on the same predictions: {rule.thresholds['default']:g}, "
        f"the maximum of Youden's index ({rule.thresholds['youden']:.3f}), and one chosen for {target} "
        f"({rule.thresholds['sensitivity']:.3f}).",
        *rule.notes,
    ]
    if "development" in analysis.splits:
        sentences.append(
            "Development results used, for each fold, a calibration and thresholds from the other folds."
        )
    if "test" in analysis.splits:
        sentences.append("Model, calibration and thresholds were frozen before the test cohort was scored.")
    return " ".join(sentences)


def _describe_statistics(analysis: CohortAnalysis) -> str:
    sentences = [
        "Metrics were computed per examination. PR-AUC was the average precision, and the expected "
        f"calibration error (ECE) used {analysis.bins} equal-width bins. The calibration slope and intercept "
        "came from logistic regressions on the predicted log-odds, the intercept with the slope fixed at 1. "
        f"95% confidence intervals came from {analysis.resamples:,} bootstrap resamples of whole patients: "
        "Wilson intervals with the bootstrap variance for metrics between 0 and 1, expanded percentile "
        "intervals for the others, and for the ECE an interval that allows for its upward bias."
    ]
    splits = analysis.metrics.splits.values()
    causes = ["in which no nodule was found"] * any(metrics.no_nodule for metrics in splits)
    causes += ["that the model refused"] * any(metrics.refused for metrics in splits)
    if causes:
        sentences.append(
            f"Examinations {' or '.join(causes)} counted as positive at each threshold and were excluded "
            "from the other metrics."
        )
    if analysis.metrics.shift and analysis.metrics.shift.p_value is not None:
        sentences.append(SHIFT_METHOD)
    return " ".join([*sentences, f"The analysis used rcaf-monai {__version__}."])
