"""The reply keys that Label's detector function for CVAT reads."""

from skimage.measure import approximate_polygon

from rcaf_label.viewer_grid import ViewerGrid
from rcaf_monai.files import JsonObject
from rcaf_monai.imaging.frame import Mask
from rcaf_monai.quantitative.contour import trace_contour
from rcaf_monai.quantitative.morphology import label_components

_POLYGON_TOLERANCE_PIXELS = 0.75


def build_annotations(planes: Mask, grid: ViewerGrid, label_name: str) -> list[JsonObject]:
    """Return a polygon of stored (x, y) pixels for each nodule of a still. CVAT sends no clips.

    Args:
        planes: the depth-first mask, shape (frame_count, rows, columns).
        grid: the image's stored voxels.
        label_name: the label of the polygons.
    """
    if len(planes) > 1:
        return []
    labels, pixel_counts = label_components(grid.transform.invert().apply(planes)[0])
    contours = [trace_contour(labels == label, (1.0, 1.0)) for label in range(1, len(pixel_counts))]
    polygons = [
        approximate_polygon(contour, _POLYGON_TOLERANCE_PIXELS)[:, ::-1].round().astype(int).tolist()
        for contour in contours
        if contour is not None
    ]
    return [{"annotation": {"elements": [{"label": label_name, "contours": polygons}]}}]
