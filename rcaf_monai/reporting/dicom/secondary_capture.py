"""The results as one series of secondary captures: summaries, then an overlay of each frame."""

from collections.abc import Sequence

import highdicom as hd
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from pydicom import Dataset

from rcaf_monai.imaging.frame import Pixels
from rcaf_monai.imaging.io.dicom_references import build_reference_dataset
from rcaf_monai.inference.result import ExamFrame
from rcaf_monai.reporting.dicom.series import StudyContent
from rcaf_monai.reporting.dicom.source_attributes import (
    copy_aspect_ratio,
    copy_laterality,
    copy_lossy_compression,
)
from rcaf_monai.reporting.exam.card import format_assumptions, format_exam_lines
from rcaf_monai.reporting.exam.card_image import draw_caption, draw_card
from rcaf_monai.reporting.overlay import NODULE, draw_overlay

SERIES_NUMBER = 9002
_NUMBER_FONT_SIZE = 18


def build_card_captures(content: StudyContent) -> list[hd.sc.SCImage]:
    """Return an image of each nodule's card.

    Args:
        content: the study's results.
    """
    footer_lines = [*format_exam_lines(content.result), *content.disclaimers]
    return [
        _build_capture(
            content,
            draw_card(card, footer_lines),
            number,
            [(view.frame.source, view.frame.number) for view in card.key_views],
        )
        for number, card in enumerate(content.cards, 1)
    ]


def build_reason_capture(content: StudyContent, pixels: Pixels | None) -> hd.sc.SCImage:
    """Return an image that says why a study has no probability.

    Args:
        content: the study's results.
        pixels: the first frame of `content.headers[0]`, shape (rows, columns); None for the text alone.
    """
    lines = [*format_exam_lines(content.result), *content.disclaimers]
    if pixels is None:
        return _build_capture(content, draw_caption(None, lines), 1, [])
    capture = _build_capture(content, draw_caption(Image.fromarray(pixels), lines), 1, [(0, None)])
    copy_aspect_ratio(capture, content.headers[0])
    return capture


def build_overlay_captures(content: StudyContent) -> list[hd.sc.SCImage]:
    """Return each scored frame on its own pixel grid, with its contours, numbered after the cards.

    Args:
        content: the study's results.
    """
    captures = []
    for number, frame in enumerate(content.result.frames, len(content.cards) + 1):
        image = _draw_frame(frame, content)
        captures.append(capture := _build_capture(content, image, number, [(frame.source, frame.number)]))
        copy_aspect_ratio(capture, content.headers[frame.source])
    return captures


def _draw_frame(frame: ExamFrame, content: StudyContent) -> Image.Image:
    """Each contour gets its nodule's number if the frame shows several nodules."""
    image = draw_overlay(frame.frame.pixels, [(frame.mask, NODULE)], side=None)
    views = [(card, view) for card in content.cards for view in card.nodule.views if view.frame is frame]
    cards = dict.fromkeys(card for card, _ in views)
    if len(cards) > 1:
        font = ImageFont.load_default(_NUMBER_FONT_SIZE)
        for card, view in views:
            row, column = np.argwhere(view.mask).mean(axis=0)
            ImageDraw.Draw(image).text((column, row), str(card.nodule.number), NODULE, font, anchor="mm")
    lines = [f"{card.title}: risk of malignancy {card.risk}. {card.decision}." for card in cards]
    return draw_caption(image, [*lines, *format_assumptions(content.result), *content.disclaimers])


def _build_capture(
    content: StudyContent, image: Image.Image, number: int, sources: Sequence[tuple[int, int | None]]
) -> hd.sc.SCImage:
    """`sources` gives the index in `content.headers` and the frame number of each frame shown."""
    capture = hd.sc.SCImage.from_ref_dataset(
        build_reference_dataset(content.headers[0]),
        np.asarray(image),
        photometric_interpretation="RGB",
        bits_allocated=8,
        coordinate_system="PATIENT",
        patient_orientation=("L", "P"),
        **content.build_instance_attributes(SERIES_NUMBER, "images", number),
    )
    capture.PatientOrientation = []  # unknown, though highdicom requires a value
    capture.BurnedInAnnotation = "YES"  # a frame's margins may show a name
    if sources:
        capture.SourceImageSequence = [
            _build_image_reference(content.headers[index], frame_number)
            for index, frame_number in dict.fromkeys(sources)
        ]
    source_headers = [content.headers[index] for index, _ in sources]
    content.copy_study_attributes(capture)
    copy_laterality(capture, source_headers, content.headers)
    copy_lossy_compression(capture, source_headers)
    return capture


def _build_image_reference(header: Dataset, number: int | None) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID = header.SOPClassUID
    reference.ReferencedSOPInstanceUID = header.SOPInstanceUID
    if number:
        reference.ReferencedFrameNumber = number
    return reference
