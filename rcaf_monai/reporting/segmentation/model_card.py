"""The model card of a segmenter's bundle, and the text that its report repeats."""

from collections.abc import Mapping

from rcaf_monai import __version__
from rcaf_monai.artifacts.metadata import SegmenterMetadata
from rcaf_monai.evaluation.segmentation import SegmentationSummary
from rcaf_monai.reporting.html.page import format_interval
from rcaf_monai.reporting.markdown import format_markdown_table
from rcaf_monai.reporting.segmentation.results import SegmenterMetrics
from rcaf_monai.reporting.sharing import redact_setting

METRIC_HEADER = ("Measure", "Mean (95% CI)")
_METRIC_FORMATS = {
    "dice": ("Dice", 3),
    "iou": ("IoU", 3),
    "hd95_px": ("HD95, pixels", 1),
    "hd95_mm": ("HD95, mm", 2),
    "diameter_error_px": ("Diameter error, pixels", 1),
    "diameter_error_mm": ("Diameter error, mm", 2),
    "diameter_error_percent": ("Diameter error, %", 1),
}


def build_metric_rows(summary: SegmentationSummary) -> list[tuple[str, str]]:
    """Return the title and the formatted interval of each metric that is defined.

    Args:
        summary: the metrics of one split.
    """
    return [
        (title, format_interval(interval, digits))
        for field, (title, digits) in _METRIC_FORMATS.items()
        if (interval := getattr(summary, field)).value is not None
    ]


def format_training_text(model: SegmenterMetadata, settings: Mapping[str, object]) -> str:
    """Return a paragraph on the network and its training.

    Args:
        model: the metadata of the bundle.
        settings: holds `scan_area`, `remove_overlays`, `encoder_weights`, `image_size` and `batch_size`.
    """
    weights = redact_setting("encoder_weights", settings["encoder_weights"])
    region = "the scan area of each frame" if settings["scan_area"] else "each whole frame"
    if settings["remove_overlays"]:
        region += ", with detected calipers and text inpainted"
    return (
        f"The network has {model.parameters / 1e6:.1f} million parameters; its encoder's weights started "
        f"from {weights}. Its input is {region}, resized to "
        f"{settings['image_size']} pixels square. It was trained for {model.steps:,} steps of "
        f"{settings['batch_size']} frames, on {model.frames:,} {'synthetic ' * model.synthetic}frames of "
        f"{model.patients:,} patients, with rcaf-monai {__version__}. The last step's weights were kept."
    )


def format_segmenter_card(model: SegmenterMetadata, settings: Mapping[str, object]) -> str:
    """Return the bundle's `docs/README.md`. It names no patient and no file.

    Args:
        model: the metadata of the bundle.
        settings: holds `scan_area`, `remove_overlays`, `encoder_weights`, `image_size` and `batch_size`.
    """
    paragraphs = ["# Ultrasound nodule segmenter", "Research software, not a medical device."]
    if model.synthetic:
        paragraphs.append("**Synthetic.** Trained on simulated phantom frames: of no use on patients.")
    paragraphs += ["## Training", format_training_text(model, settings), "## Performance"]
    for split, summary in SegmenterMetrics.from_metadata(model).splits.items():
        paragraphs.append(f"On {summary.patients:,} {split} patients, against the masks given for them:")
        paragraphs.append(format_markdown_table(METRIC_HEADER, build_metric_rows(summary)))
    if not model.metrics:
        paragraphs.append("This bundle holds no metrics. See the report of the run that made it.")
    paragraphs += [
        "## Use",
        "```\nrcaf segment INPUT --bundle . --output_dir masks\n"
        "python -m monai.bundle run --config_file configs/inference.json --dataset_dir DIRECTORY\n```",
        "The network takes one channel in [0, 1] and gives one nodule logit for each pixel.",
        "## Limits",
        "It applies only to the organ and scanners that it was trained on. It can mark normal structures, "
        "especially if no real nodule-free frame was among its training data. An empty mask does not rule "
        "out a nodule.",
    ]
    return "\n\n".join(paragraphs) + "\n"
