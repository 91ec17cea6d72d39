"""The model card of a recalibrated bundle."""

from rcaf_monai.reporting.classification.model_card import format_interface_section
from rcaf_monai.reporting.markdown import format_markdown_table
from rcaf_monai.reporting.recalibration.report import format_method, list_comparisons, list_summary_rows
from rcaf_monai.reporting.recalibration.results import RecalibrationReport, format_warnings

_TEMPLATE = """# Thyroid malignancy risk, recalibrated

{synthetic}Research software, not a medical device. It gives one calibrated probability for the frames of one
nodule.

## Origin

The network is that of model `{record.trained_model_id}`. That bundle's card describes its training and its
data, whose terms still apply. This bundle was made from model `{record.source_model_id}` by
`rcaf recalibrate`.

## Recalibration

{counts.patients} local {unit}, with {counts.malignant} malignant and {counts.benign} benign exams.
Labels: {labels}. Masks: {masks}.

{method}

{interface}

## Performance

Intervals are 95%, over {unit}. An exam without a score counts as referred.

{performance}

## Use

```
rcaf predict INPUT --bundle . --output_dir OUT
```

## Limits

The results hold for the local cohort's scanners, prevalence and kind of mask. Check any other with
`rcaf evaluate`. The encoder's pretrained weights keep their own licence.

{warnings}"""
_SYNTHETIC_NOTICE = "**Synthetic:** trained or recalibrated on phantoms. It says nothing about patients.\n\n"


def format_recalibrated_card(report: RecalibrationReport) -> str:
    """Return the bundle's `docs/README.md`. It holds no text from the user's data or the source's card.

    Args:
        report: the results.
    """
    cohort, splits = report.cohort, report.metrics.splits
    tables = [
        format_markdown_table([title, "Before", "After"], list_summary_rows(comparison))
        for title, comparison in list_comparisons(report.metrics).items()
    ]
    card = _TEMPLATE.format(
        synthetic=_SYNTHETIC_NOTICE * report.model.synthetic,
        record=report.model.recalibration,
        counts=splits["development"].after.counts,
        unit="images" if cohort.per_image else "patients",
        labels=cohort.public_label_kind,
        masks=" and ".join(sorted({sample.mask_source for exam in cohort.exams for sample in exam.samples})),
        method=format_method(report),
        interface=format_interface_section(report.model),
        performance="\n\n".join(tables),
        warnings="\n\n".join(format_warnings(report)),
    )
    return card.rstrip() + "\n"
