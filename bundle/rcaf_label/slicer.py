"""The files that 3D Slicer's plugin sends to a `scribbles` task, and those that it can display."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from rcaf_label.mask_file import create_result_path
from rcaf_label.task_types import Caption, TaskInput
from rcaf_label.viewer_grid import FramePoint
from rcaf_monai.errors import InputError
from rcaf_monai.files import JsonObject, write_json
from rcaf_monai.imaging.io.mask_writer import read_viewer_grid
from rcaf_monai.imaging.io.readers import translate_read_errors

_MAX_LINE_LENGTH = 60
_MARKUPS_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
"""The identifier by which Slicer recognizes a markups file."""


def merge_scribbles(label: Path, request: Mapping[str, object]) -> None:
    """Rewrite an uploaded label map of all segments as one mask: the selected segment and its scribbles.

    Slicer exports the scribbles over the segment, so background scribbles have already erased it.

    Args:
        label: the uploaded file.
        request: has the `name` and `id` of each segment in `label_info`, and the `selected_label_name`.
    """
    segments, names = request["label_info"], (request["selected_label_name"], "foreground_scribbles")
    if not isinstance(segments, list) or not all(isinstance(segment, dict) for segment in segments):
        raise InputError(f"label_info is {segments!r}.", "Give a list with the name and id of each segment.")
    values = [segment.get("id") for segment in segments if segment.get("name") in names]
    with translate_read_errors(label):
        label_map = sitk.ReadImage(label)
        mask = sitk.GetImageFromArray(np.isin(sitk.GetArrayViewFromImage(label_map), values).astype(np.uint8))
        mask.CopyInformation(label_map)
        sitk.WriteImage(mask, label)


def write_markups(captions: Sequence[Caption], task_input: TaskInput) -> str:
    """Write captions as a list of labelled points in a temporary file, and return its path.

    Args:
        captions: those without an anchor are joined, at the left edge of the first anchor's frame.
        task_input: the image that they belong to.
    """
    anchored = {caption.anchor: caption.lines for caption in captions if caption.anchor}
    exam_lines = [line for caption in captions if not caption.anchor for line in caption.lines]
    frame_index = next((anchor.frame_index for anchor in anchored), 0)
    corner = FramePoint(frame_index, task_input.grid.frame_shape[0] - 1, 0)
    affine = read_viewer_grid(task_input.image).build_affine()
    points: list[JsonObject] = [
        {
            "label": "\n".join(textwrap.fill(line, _MAX_LINE_LENGTH) for line in lines),
            "position": (affine @ [*task_input.grid.convert_to_voxel(anchor), 1])[:3].tolist(),
        }
        for anchor, lines in [*anchored.items(), (corner, exam_lines)]
        if lines
    ]
    markup = {
        "type": "Fiducial",
        "coordinateSystem": "LPS",
        "locked": True,
        "controlPoints": points,
        "display": {"pointLabelsVisibility": True, "textScale": 2.0, "selectedColor": [1.0, 0.8, 0.0]},
    }
    path = create_result_path(".mrk.json")
    write_json(path, {"@schema": _MARKUPS_SCHEMA, "markups": [markup]})
    return str(path)
