"""What a bundle's transforms do differently inside stock MONAI Label's `monaibundle` app.

That app runs a bundle's `preprocessing` and `postprocessing`, and then writes `pred` itself.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.io import raster
from rcaf_monai.imaging.io.mask_writer import SUFFIXES, read_viewer_grid
from rcaf_monai.imaging.io.readers import open_clip

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def is_label_request(data: Mapping[str, Any]) -> bool:
    """Return whether a transform's input is a request to MONAI Label.

    Args:
        data: the transform's dictionary.
    """
    return "image_path" in data and "model" in data


@contextmanager
def report_errors_to_label(data: Mapping[str, Any]) -> Iterator[None]:
    """Give an `InputError` to Label's client as status 422. Label hides the text of any other exception.

    Args:
        data: the transform's dictionary. Outside Label, the error is raised unchanged.
    """
    try:
        yield
    except InputError as error:
        if not is_label_request(data):
            raise
        from fastapi import HTTPException  # Label's own web framework

        raise HTTPException(422, error.single_line) from error


def refuse_label_classification(data: Mapping[str, Any]) -> None:
    """Raise if Label has called a classifier's transform, which needs an exam with its masks.

    Args:
        data: the transform's dictionary.
    """
    if is_label_request(data):
        with report_errors_to_label(data):
            raise InputError(
                f"{data['model']} is a classifier bundle, which Label's monaibundle app cannot run.",
                "Serve a segmenter bundle, such as its `segmenter` directory, or use `python -m rcaf_label`.",
            )


def convert_mask_for_label(data: Mapping[str, Any]) -> dict[str, Any]:
    """Return `data` with `pred` as Label writes it: stored voxels of shape (1, x, y, 1), with their affine.

    Args:
        data: `pred`, a depth-first mask of shape (1, rows, columns), and `LoadFramed`'s keys.
    """
    path = Path(data["path"])
    stored = open_clip(path, data.get("orientation", "")).geometry.transform.invert().apply(data["pred"])
    # Label's default is the image's own format, and JPEG would not keep a mask of 0 and 1.
    default_extension = ".png" if path.suffix.lower() in raster.SUFFIXES else ".nrrd"
    own_extension = next((suffix for suffix in SUFFIXES if path.name.endswith(suffix)), default_extension)
    return {
        **data,
        "pred": stored.T[None].astype(np.uint8),
        "image_meta_dict": {"original_affine": _LPS_TO_RAS @ read_viewer_grid(path).build_affine()},
        "result_extension": data.get("result_extension") or own_extension,
    }
