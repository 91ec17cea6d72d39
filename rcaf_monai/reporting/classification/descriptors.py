"""The section of a training report, and of a model card, on suggested descriptors."""

from rcaf_monai.evaluation.descriptors import MIN_KAPPA_LOWER_BOUND, MIN_PATIENTS_PER_CLASS, DescriptorMetrics
from rcaf_monai.reporting.html.page import Block, Section, TableBlock, WarningBlock, format_interval
from rcaf_monai.reporting.markdown import format_markdown_table
from rcaf_monai.tirads.binary_findings import BINARY_FINDINGS

_TITLE = "Suggested descriptors"
_HEADER = ("Descriptor", "Finding", "Exams (with the finding)", "Kappa (95% CI)", "Suggested")
_METHOD = (
    "Each finding was predicted by a ridge regression on the frozen encoder's features, with the penalty and "
    "the threshold chosen within the training folds. Cohen's kappa compares the out-of-fold predictions with "
    "the typed values of the development exams. The bundle suggests a finding if the lower 95% limit exceeds "
    f"{MIN_KAPPA_LOWER_BOUND}; fitting needs {MIN_PATIENTS_PER_CLASS} patients in each class. A suggestion "
    "never counts towards TI-RADS points."
)


def build_descriptor_section(metrics: DescriptorMetrics | None) -> Section:
    """Return the kappa of each finding, and whether the bundle suggests it.

    Args:
        metrics: None, for a cohort without descriptors, gives an empty section.
    """
    if metrics is None:
        return Section(_TITLE, [])
    rows = _list_rows(metrics)
    blocks: list[Block] = [_METHOD, TableBlock(_HEADER, rows, "Out-of-fold agreement")] if rows else []
    if metrics.invalid_exams:
        blocks.append(
            WarningBlock(
                f"Development exams with an invalid descriptor, or with rows that disagree on one: "
                f"{metrics.invalid_exams:,}. Such a value counts as missing. `rcaf tirads` lists the rows."
            )
        )
    return Section(_TITLE, blocks)


def format_descriptor_section(metrics: DescriptorMetrics | None) -> str:
    """Return the model card's section, in Markdown; empty if the bundle suggests nothing.

    Args:
        metrics: None for a cohort without descriptors.
    """
    if metrics is None or not any(agreement.suggested for agreement in metrics.findings.values()):
        return ""
    return f"\n\n## {_TITLE}\n\n{_METHOD}\n\n{format_markdown_table(_HEADER, _list_rows(metrics))}"


def _list_rows(metrics: DescriptorMetrics) -> list[list[str]]:
    return [
        [
            agreement.descriptor.capitalize(),
            BINARY_FINDINGS[name].positive.text.capitalize(),
            f"{agreement.exams:,} ({agreement.positive_exams:,})",
            format_interval(agreement.kappa, 2) if agreement.kappa else "too few patients",
            "yes" if agreement.suggested else "no",
        ]
        for name, agreement in metrics.findings.items()
    ]
