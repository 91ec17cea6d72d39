"""The inference tasks that return values for a whole exam."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rcaf_label.mask_tasks import load_labeled_frames, predict_frames, stack_masks
from rcaf_label.task_types import MISSING_MASK_FIX, Caption, TaskInput, TaskOutput
from rcaf_label.viewer_grid import FramePoint
from rcaf_monai.data.cohort import Exam, Sample
from rcaf_monai.data.loading import load_sample
from rcaf_monai.errors import InputError
from rcaf_monai.files import JsonObject
from rcaf_monai.imaging.frame_validation import find_frame_defect
from rcaf_monai.imaging.io.dicom_references import RESEARCH_USE, SYNTHETIC
from rcaf_monai.inference.nodule_result import NoduleResult
from rcaf_monai.inference.predictor import Predictor
from rcaf_monai.inference.result import ExamResult, ExcludedImage
from rcaf_monai.quantitative.forest import SubtypeModel
from rcaf_monai.quantitative.nodule import NoduleDescription, describe_nodule
from rcaf_monai.reporting.exam.card import (
    DECISION_THRESHOLD,
    build_nodule_cards,
    format_decision,
    format_exam_lines,
)

_MAX_LISTED_EXCLUSIONS = 3
_PROPOSAL_REASON = "its label is a model's proposal, and this bundle is calibrated on experts' masks"
_MIXED_SOURCE_REASON = "one calibration cannot cover both proposals and experts' masks"
_UNSCORED_LABEL_NOTE = "The label was not used: this bundle is calibrated on its own segmenter's masks."
_UNKNOWN_PATIENT_NOTE = "The patient is unknown, so only this image was used. List it in patients.csv."


def score_exam(task_input: TaskInput, predictor: Predictor) -> tuple[Exam, ExamResult]:
    """Return the exam as it was scored, and its result.

    A bundle with a segmenter scores its own masks, unless the annotator has changed the image's mask and the
    bundle has a calibration for the source of that mask.

    Args:
        task_input: an image of the exam.
        predictor: the classifier.
    """
    exam, notes = task_input.exam, _list_patient_notes(task_input)
    excluded_images: Sequence[ExcludedImage] = ()
    if predictor.outliner is None:
        exam, excluded_images = _select_labeled_frames(
            task_input,
            lambda sample: "" if sample.mask_source in predictor.mask_sources else _PROPOSAL_REASON,
        )
    elif (source := _find_edited_mask_source(task_input, predictor)) in predictor.mask_sources:
        exam, excluded_images = _select_labeled_frames(
            task_input, lambda sample: "" if sample.mask_source == source else _MIXED_SOURCE_REASON
        )
    elif source:
        notes.append(_UNSCORED_LABEL_NOTE)
    result = predictor.predict_exam(exam)
    return exam, replace(result, left_out=(*excluded_images, *result.left_out), notes=(*result.notes, *notes))


def predict_risk(task_input: TaskInput, predictor: Predictor) -> TaskOutput:
    """Return the JSON of `rcaf predict`, with the text of each nodule's card as a caption and under `cards`.

    Args:
        task_input: an image of the exam.
        predictor: the classifier.
    """
    exam, result = score_exam(task_input, predictor)
    cards = build_nodule_cards(result)
    captions = [Caption(card.format_lines(), _find_anchor(card.nodule, exam, task_input)) for card in cards]
    exam_lines = [*format_exam_lines(result), *_format_footer(result.left_out, result.synthetic)]
    values = exam.ids | predictor.model_stamp | result.to_dict() | _build_cvat_prediction(result)
    return TaskOutput(
        values | {"cards": [caption.lines for caption in captions]}, captions=[*captions, Caption(exam_lines)]
    )


def measure_features(task_input: TaskInput, subtype_model: SubtypeModel | None) -> TaskOutput:
    """Return the size, the 21 features and the subtype votes, over the exam's labelled frames.

    Args:
        task_input: an image of the exam.
        subtype_model: the subtype forest, if any.
    """
    exam, excluded_images = _select_labeled_frames(task_input, _get_defect_reason)
    frames = [load_sample(sample) for sample in exam.samples]
    nodule = describe_nodule(frames, [sample.view for sample in exam.samples], subtype_model)
    notes = _list_patient_notes(task_input)
    synthetic = nodule.subtype_model_synthetic or any(annotated.frame.synthetic for annotated in frames)
    values = exam.ids | {
        "synthetic": synthetic,
        "frames": [{"frame": sample.name, "mask_source": sample.mask_source} for sample in exam.samples],
        "left_out": [{"frame": name, "reason": reason} for name, reason in excluded_images],
        "notes": notes,
        "nodule": nodule,
    }
    lines = [*_format_description(nodule), *notes, *_format_footer(excluded_images, synthetic)]
    return TaskOutput(values, captions=[Caption(lines)])


def _list_patient_notes(task_input: TaskInput) -> list[str]:
    return [_UNKNOWN_PATIENT_NOTE] if task_input.is_standalone and not task_input.is_upload else []


def _find_edited_mask_source(task_input: TaskInput, predictor: Predictor) -> str:
    """Return the source of the image's label, or "" if it is absent, empty or the bundle's own mask."""
    label = task_input.find_label(task_input.image)
    frames = load_labeled_frames(task_input.sample, label) if label else ()
    labeled_frames = [frame for frame in frames if np.any(frame.mask)]
    if not labeled_frames or predictor.outliner is None:
        return ""
    if not all(map(task_input.store.is_proposal, labeled_frames)):
        return "expert"
    own_masks = stack_masks(predict_frames(task_input.sample, predictor.outliner))
    return "" if np.array_equal(stack_masks(frames), own_masks) else "predicted"


def _find_anchor(nodule: NoduleResult, exam: Exam, task_input: TaskInput) -> FramePoint | None:
    """Return the nodule's rightmost pixel in its main view on the image, or None if it has no view there."""
    views = [view for view in nodule.views if exam.samples[view.frame.source].image == task_input.image]
    if not views:
        return None
    view = max(views, key=lambda view: view.attention)
    column, row = np.argwhere(view.mask.T)[-1].tolist()
    return FramePoint((view.frame.number or 1) - 1, row, column)


def _build_cvat_prediction(result: ExamResult) -> JsonObject:
    """Return the keys of CVAT's detector, which tags the frame with the decision and the probability."""
    label = format_decision(result.decisions[DECISION_THRESHOLD])
    prediction = {"label": label, "score": result.probability}
    return {"prediction": [] if result.probability is None else [prediction], "annotations": []}


def _format_footer(excluded_images: Sequence[tuple[str, str]], synthetic: bool) -> list[str]:
    exclusions = [f"Excluded {name}: {reason}" for name, reason in excluded_images[:_MAX_LISTED_EXCLUSIONS]]
    return [*exclusions, SYNTHETIC if synthetic else RESEARCH_USE]


def _format_description(nodule: NoduleDescription) -> list[str]:
    votes = {f"{name} votes": fraction for name, fraction in (nodule.subtype_votes or {}).items()}
    values = {**(nodule.size or {}), **nodule.features, **votes}
    lines = [f"{name}: {value:.3g}" for name, value in values.items() if value is not None]
    return [*lines, *dict.fromkeys(f"Not measured: {reason}" for reason in nodule.reasons.values())]


def _get_defect_reason(sample: Sample) -> str:
    annotated = load_sample(sample)
    defect = find_frame_defect(
        annotated.frame, annotated.mask, is_predicted=sample.mask_source == "predicted"
    )
    if defect and defect.kind == "invalid_mask":
        raise defect.to_error(sample.name)
    return defect.reason if defect else ""


def _select_labeled_frames(
    task_input: TaskInput, get_exclusion_reason: Callable[[Sample], str]
) -> tuple[Exam, list[ExcludedImage]]:
    """Return the exam with only its usable labelled frames, and the reason for each other frame."""
    exam, selected_samples, excluded_images = task_input.exam, [], []
    for image_sample in exam.samples:
        label = task_input.find_label(image_sample.image)
        samples = task_input.store.iterate_labeled_samples(image_sample, label) if label else ()
        labeled_samples = [sample for sample in samples if sample.mask]
        if not labeled_samples:
            excluded_images.append(ExcludedImage(image_sample.name, "it has no mask"))
        for sample in labeled_samples:
            if reason := get_exclusion_reason(sample):
                excluded_images.append(ExcludedImage(sample.name, reason))
            else:
                selected_samples.append(sample)
    if not selected_samples:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in excluded_images)
        raise InputError(f"no frame of this exam can be used ({reasons}).", MISSING_MASK_FIX)
    return replace(exam, samples=tuple(selected_samples)), excluded_images
