"""The report's text on the shortcut audit."""

from rcaf_monai.evaluation.audit import AuditResult, OverlayRates
from rcaf_monai.reporting.html.page import Block, Section, TableBlock, format_interval

_PROBE_TITLES = {
    "frame": "The scan, without a mask",
    "mask": "The mask alone",
    "hidden": "The scan with its nodule hidden",
    "margins": "The margins alone",
}
_ABOVE_CHANCE = {
    "frame": "The reference: the pixels predict the label.",
    "mask": "The mask's shape and size predict the label. Shape is a real sign, but a mask also records "
    "what its annotator believed, so expect less with masks from another source.",
    "hidden": "The surroundings predict the label. That can be real (shadowing, the nodule's size) or an "
    "acquisition bias (calipers, zoom, a scanner used mostly for one class). Inspect the frames.",
    "margins": "The label can be predicted without the scan.",
}
_NOT_ABOVE_CHANCE = "Not above chance. The interval shows how much signal could be undetected."
_ALTERATION_TITLES = {"dilated": "Dilated", "eroded": "Eroded", "box": "Bounding box"}
_RESPONSE_TITLES = {
    "roc_auc": "ROC-AUC",
    "roc_auc_change": "Change in ROC-AUC",
    "probability_change": "Mean shift in probability",
    "decisions_changed": "Fraction of Youden decisions changed",
}


def format_alarms(audit: AuditResult) -> list[str]:
    """Return a paragraph for each alarm.

    Args:
        audit: the result of the shortcut audit.
    """
    probes = {name: format_interval(auc, 2) for name, auc in audit.probes.items()}
    paragraphs = {
        "margin": f"Shortcut in the margins: what lies outside the scan predicts the label with ROC-AUC "
        f"{probes.get('margins')}. The cause is burned-in text, or a scanner or preset that correlates with "
        "the diagnosis. Cropping removes the text, but not a scanner's image characteristics.",
        "outline": "Shortcut in the outline: the mask alone predicts the label with ROC-AUC "
        f"{probes['mask']}, clearly better than the scan does, {probes['frame']}. The annotators may have "
        "known the diagnosis. Test on masks drawn blind, or train with --masks predicted.",
    }
    if audit.overlays:
        paragraphs["overlays"] = (
            f"Shortcut in the overlays: {_format_overlay_rates(audit.overlays)} The frames record the "
            "sonographer's suspicion, or a difference in how the classes were collected. Inpainting "
            "(remove_overlays) misses some marks and can leave traces, so confirm the results on unmarked "
            "frames."
        )
    return [paragraphs[name] for name in audit.alarms]


def build_audit_section(audit: AuditResult) -> Section:
    """Return the section with each probe's ROC-AUC and the model's response to altered masks.

    Args:
        audit: the result of the shortcut audit.
    """
    limit_sentence = (
        f"In a cohort of this size a probe counts as above chance beyond ROC-AUC {audit.chance_limit:.2f}."
        if audit.chance_limit < 1
        else "This cohort is too small for any probe to be distinguished from chance."
    )
    alarm_sentence = (
        f"Alarm raised: {' and '.join(audit.alarms)}; see the summary."
        if audit.alarms
        else "No alarm was raised."
    )
    rows = [_build_probe_row(audit, name) for name in _PROBE_TITLES]
    blocks: list[Block] = [
        "Linear probes on frozen encoder features predicted the label from one image region each, on the "
        f"folds of {audit.exams:,} development exams. {limit_sentence}",
        TableBlock(["Probe input", "ROC-AUC", "Interpretation"], rows),
        f"Mask alone minus scan: {format_interval(audit.mask_minus_frame)}.",
    ]
    if audit.overlays:
        blocks.append(
            f"Overlays: {_format_overlay_rates(audit.overlays)} Malignant minus benign: "
            f"{format_interval(audit.overlays.difference, 2)}; the alarm is raised beyond "
            f"±{audit.overlays.chance_limit:.2f}."
        )
    blocks.append(alarm_sentence)
    return Section("Shortcut audit", blocks + (_build_response_blocks(audit) if audit.masks else []))


def _format_overlay_rates(rates: OverlayRates) -> str:
    return (
        "the fraction of frames with calipers or text on the scan is "
        f"{format_interval(rates.malignant, 2)} in malignant exams and "
        f"{format_interval(rates.benign, 2)} in benign exams."
    )


def _build_probe_row(audit: AuditResult, name: str) -> list[str]:
    if name not in audit.probes:
        return [_PROBE_TITLES[name], "n/a", "These frames have none."]
    interpretation = _ABOVE_CHANCE[name] if name in audit.above_chance else _NOT_ABOVE_CHANCE
    return [_PROBE_TITLES[name], format_interval(audit.probes[name], 2), interpretation]


def _build_response_blocks(audit: AuditResult) -> list[Block]:
    rows = [
        [
            _ALTERATION_TITLES[name],
            response.exams,
            *(format_interval(getattr(response, field), 2) for field in _RESPONSE_TITLES),
        ]
        for name, response in audit.masks.items()
    ]
    header = ["Mask", "Exams", *_RESPONSE_TITLES.values()]
    alterations = " or ".join(_ALTERATION_TITLES[name].lower() for name in audit.sensitive_to)
    return [
        TableBlock(header, rows, "The trained model on altered masks, out of fold"),
        "The model depends on how masks are drawn: its ranking or its decisions change clearly with "
        f"{alterations} masks. Give it masks drawn as in this cohort."
        if alterations
        else "No altered mask clearly lowered the ROC-AUC by 0.05 or changed over a tenth of the decisions.",
    ]
