"""Annotation files as labelme, COCO tools and CVAT write them."""

import json
from itertools import groupby

from tests.data.samples import SHAPE

CONTOUR = [[20, 10], [40, 10], [40, 28], [62, 28], [62, 40], [20, 40]]
"""The boundary of `make_nodule_mask()`."""
COMPRESSED_RUNS = (
    "Z]1n0Z10000000000000000000000000000000000000b0^O000000000000000000000000000000000000000000d[2"
)
"""The output of `pycocotools.mask.encode` for that mask."""


def encode_runs(mask):
    counts = [len(list(run)) for _, run in groupby(mask.ravel())]
    return [0, *counts] if mask.flat[0] else counts


def save_labelme(path, entries, shape=SHAPE):
    """`entries` holds one (image name, shapes); a shape is (label, points), or a labelme dictionary."""
    ((name, shapes),) = entries
    shapes = [s if isinstance(s, dict) else {"label": s[0], "points": s[1]} for s in shapes]
    content = {"shapes": shapes, "imagePath": name, "imageHeight": shape[0], "imageWidth": shape[1]}
    path.with_suffix(".json").write_text(json.dumps(content, ensure_ascii=False), "utf-8-sig")
    return path.with_suffix(".json")


def save_coco(path, entries, shape=SHAPE):
    """A shape is (label, points) or (label, run-length encoding)."""
    labels = sorted({label for _, shapes in entries for label, _ in shapes})
    content = {
        "images": [
            {"id": index, "file_name": name, "height": shape[0], "width": shape[1]}
            for index, (name, _) in enumerate(entries)
        ],
        "categories": [{"id": index, "name": label} for index, label in enumerate([*labels, "unused"])],
        "annotations": [
            {
                "image_id": index,
                "category_id": labels.index(label),
                "segmentation": region if isinstance(region, dict) else [[v for p in region for v in p]],
            }
            for index, (_, shapes) in enumerate(entries)
            for label, region in shapes
        ],
    }
    path.with_suffix(".json").write_text(json.dumps(content))
    return path.with_suffix(".json")


def save_cvat(path, entries, shape=SHAPE):
    """A shape is (label, points), or an XML element as text."""
    lines = ['<?xml version="1.0" encoding="utf-8"?>', "<annotations><version>1.1</version>"]
    for name, shapes in entries:
        lines.append(f'<image name="{name}" width="{shape[1]}" height="{shape[0]}"><tag label="seen"/>')
        for entry in shapes:
            points = "" if isinstance(entry, str) else ";".join(f"{x:.2f},{y:.2f}" for x, y in entry[1])
            lines.append(f'<polygon label="{entry[0]}" points="{points}"/>' if points else entry)
        lines.append("</image>")
    path.with_suffix(".xml").write_text("\n".join([*lines, "</annotations>"]), "utf-8")
    return path.with_suffix(".xml")
