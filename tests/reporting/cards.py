"""Exam results with known nodules, which need no model."""

from dataclasses import replace

import numpy as np

from rcaf_monai.imaging.frame import Frame
from rcaf_monai.imaging.panes import find_panes
from rcaf_monai.imaging.scan_area import ScanArea
from rcaf_monai.inference.nodule_result import NoduleResult, NoduleView
from rcaf_monai.inference.result import ExamFrame, ExamResult
from rcaf_monai.tirads.descriptors import DESCRIPTOR_NAMES
from rcaf_monai.tirads.findings import parse_findings
from tests.data.samples import make_speckle

SHAPE = (240, 320)
THRESHOLDS = {"default": 0.5, "youden": 0.4, "sensitivity": 0.23}
TYPED = {"composition": "solid", "echogenicity": "hypoechoic", "margin": "smooth", "foci": "none"}


def make_ellipse(row_count=61, column_count=121, center=(120, 160)):
    rows, columns = np.indices(SHAPE)
    return np.hypot((rows - center[0]) / row_count, (columns - center[1]) / column_count) <= 0.5


def make_view(mask=None, plane="transverse", source=0, frame=None, area=None):
    mask = make_ellipse() if mask is None else mask
    frame = frame or Frame(make_speckle(source, SHAPE), (0.1, 0.1))
    area = area or ScanArea.from_shape(mask.shape)
    exam_frame = ExamFrame(f"scan_{source}.png", frame, mask, area, source, view=plane)
    pane = max(find_panes(frame), key=lambda pane: mask[pane.box].sum())
    return NoduleView(exam_frame, source, pane, mask, 1.0)


def make_nodule(probability=0.78, views=None, cells=None, **fields):
    titles = {name: name for name in (*DESCRIPTOR_NAMES, "diameter_mm")}
    return NoduleResult(
        number=1,
        views=tuple(views or [make_view()]),
        probability=probability,
        logit=0.0,
        decisions={name: probability >= threshold for name, threshold in THRESHOLDS.items()},
        fold_probabilities=(probability, probability),
        findings=parse_findings([cells or {}], titles),
        **fields,
    )


def make_result(*nodules, **fields):
    first = nodules[0]
    result = ExamResult(
        "ok",
        probability=first.probability,
        decisions=first.decisions,
        thresholds=THRESHOLDS,
        prevalence=0.3,
        fold_probabilities=first.fold_probabilities,
        mask_source="expert",
        nodules=tuple(replace(nodule, number=number) for number, nodule in enumerate(nodules, 1)),
    )
    return replace(result, **fields)
