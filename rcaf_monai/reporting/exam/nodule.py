"""The section of an exam's page with one nodule's features."""

from collections.abc import Iterator

from rcaf_monai.quantitative.features import group_by_reason
from rcaf_monai.quantitative.nodule import NoduleDescription
from rcaf_monai.quantitative.settings import UNITS
from rcaf_monai.reporting.html.page import Block, Section, TableBlock, WarningBlock


def build_nodule_section(description: NoduleDescription, title: str = "Nodule") -> Section:
    """Return the size, subtype votes and features, with the reason for each missing value.

    Args:
        description: one nodule.
        title: the section's heading.
    """
    warnings = [WarningBlock(f"{warning[0].upper()}{warning[1:]}.") for warning in description.warnings]
    blocks = [*_build_vote_blocks(description), *_build_feature_blocks(description)]
    return Section(title, [_build_size_block(description), *warnings, *blocks])


def _build_size_block(description: NoduleDescription) -> Block:
    size, reasons = description.size, description.reasons
    taller = {True: "yes", False: "no", None: f"unknown: {reasons.get('taller_than_wide')}"}
    if size is None:
        text = f"The size was not measured: {reasons['size']}."
        if description.taller_than_wide is not None:
            text += f" Taller than wide (transverse): {taller[description.taller_than_wide]}."
        return text
    row = [f"{size[name]:.1f} mm" for name in ("diameter_mm", "height_mm", "width_mm")]
    return TableBlock(
        ["Largest diameter", "Height", "Width", "Area", "Taller than wide (transverse)"],
        [[*row, f"{size['area_mm2']:.1f} mm²", taller[description.taller_than_wide]]],
        "Size in the view with the largest diameter",
    )


def _build_vote_blocks(description: NoduleDescription) -> Iterator[Block]:
    votes = description.subtype_votes
    if votes is None:
        yield f"There are no subtype votes: {description.reasons['subtype_votes']}."
        return
    if description.subtype_model_synthetic:
        yield WarningBlock("The subtype model was trained on phantoms. Its votes say nothing about patients.")
    yield TableBlock(
        list(votes), [[f"{fraction:.0%}" for fraction in votes.values()]], "Subtype votes, if malignant"
    )
    yield (
        "The subtype model has never seen a benign nodule, so it names a carcinoma for every nodule. "
        "The votes are fractions of its trees, not probabilities."
    )


def _build_feature_blocks(description: NoduleDescription) -> Iterator[Block]:
    features = description.features
    rows = [
        [name, f"{value:.4g}", UNITS.get(name, "")] for name, value in features.items() if value is not None
    ]
    yield TableBlock(["Feature", "Value", "Unit"], rows, "Features, averaged over the frames")
    missing = {name: reason for name, reason in description.reasons.items() if name in features}
    for reason, names in group_by_reason(missing).items():
        yield f"Not measured, as {reason}: {', '.join(names)}."
