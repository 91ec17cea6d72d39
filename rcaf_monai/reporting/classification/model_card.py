"""The model card of a classifier's bundle."""

from rcaf_monai.artifacts.metadata import ClassifierMetadata
from rcaf_monai.reporting.classification.bare_images import format_bare_image_section
from rcaf_monai.reporting.classification.descriptors import format_descriptor_section
from rcaf_monai.reporting.classification.methods import format_model_paragraphs
from rcaf_monai.reporting.classification.results import ClassificationReport
from rcaf_monai.reporting.exam.page import THRESHOLD_NAMES
from rcaf_monai.reporting.html.page import format_interval
from rcaf_monai.reporting.markdown import format_markdown_table

_METRIC_TITLES = {"roc_auc": "ROC-AUC", "pr_auc": "PR-AUC", "brier": "Brier score", "ece": "ECE"}
_TEMPLATE = """# Thyroid malignancy risk (RCAF)

{synthetic}Research software, not a medical device. It gives one calibrated probability for the frames of one
nodule.

## Data

{counts.patients} development {unit}, with {counts.malignant} malignant and {counts.benign} benign exams.
Labels: {labels}. Masks: {masks}.

## Model and training

{methods}

{interface}

## Performance

Development results are out-of-fold. Intervals are 95%, over {unit}.

{performance}{bare_images}{descriptors}

## Use

```
rcaf predict INPUT --bundle . --output_dir OUT
python -m monai.bundle run --config_file configs/inference.json --dataset_dir INPUT --output_dir OUT
```

## Limits

The results hold for this cohort's scanners, prevalence and kind of mask. Check any other with
`rcaf evaluate`. The encoder's pretrained weights keep their own licence.

{warnings}"""
_INTERFACE_TEMPLATE = """## Input and output

`image` is (1, 3, frames, H, W) in [0, 1]: the frame, the frame times its mask, and the mask. `pred` is the
calibrated probability of malignancy, at a prevalence of {prevalence:.1%}.

{thresholds}"""
_SYNTHETIC_NOTICE = "**Synthetic:** trained on simulated phantom frames. It says nothing about patients.\n\n"


def format_model_card(report: ClassificationReport) -> str:
    """Return the bundle's `docs/README.md`. It holds counts and metrics, and no text from the user's data.

    Args:
        report: a training run, with its `model`.
    """
    if report.model is None:
        raise ValueError("report.model is None; a model card needs the bundle's metadata.")
    cohort, splits, rule = (
        report.analysis.cohort,
        report.analysis.metrics.splits,
        report.analysis.metrics.rule,
    )
    metric_rows = [
        [title, *(format_interval(getattr(metrics, field)) for metrics in splits.values())]
        for field, title in _METRIC_TITLES.items()
    ]
    metric_rows.append(["Exams scored", *(f"{m.counts.scored} of {m.counts.exams}" for m in splits.values())])
    card = _TEMPLATE.format(
        synthetic=_SYNTHETIC_NOTICE * report.model.synthetic,
        counts=splits["development"].counts,
        unit="images" if cohort.per_image else "patients",
        labels=cohort.public_label_kind,
        masks=" and ".join(report.model.mask_sources),
        methods="\n\n".join(format_model_paragraphs(report)),
        interface=format_interface_section(report.model),
        performance=format_markdown_table(["", *splits], metric_rows),
        bare_images=format_bare_image_section(report.analysis.metrics),
        descriptors=format_descriptor_section(report.analysis.metrics.descriptors),
        warnings="\n\n".join([*rule.notes, *report.warnings]),
    )
    return card.rstrip() + "\n"


def format_interface_section(model: ClassifierMetadata) -> str:
    """Return the card's section on the input, the output and the thresholds.

    Args:
        model: the bundle's metadata.
    """
    rules = {"Refer from": model.rule}
    if model.given_mask_rule:
        rules = {"Refer from: bare images, and `pred`": model.rule, "With given masks": model.given_mask_rule}
    rows = [
        [THRESHOLD_NAMES[name], *(f"{rule.thresholds[name]:.4f}" for rule in rules.values())]
        for name in model.rule.thresholds
    ]
    thresholds = format_markdown_table(["Threshold", *rules], rows)
    return _INTERFACE_TEMPLATE.format(prevalence=model.rule.prevalence, thresholds=thresholds)
