"""Limits on input size and spacing. Headers are validated before any pixel is decoded."""

from rcaf_monai.errors import InputError

MAX_SIDE = 8192
MAX_FRAMES = 10_000
MAX_PIXELS = 2**32
MIN_SPACING_MM, MAX_SPACING_MM = 0.005, 5
MAX_DEPTH_MM = 500
MIN_DEPTH_MM_BY_SPACING = {0.02: 15, 0.04: 5}
"""Below each spacing in mm, the minimum frame height in mm. Coarser pixels may be a crop of any size."""


def is_plausible_spacing(*millimetres: float) -> bool:
    """Return whether a scanner's pixels can have these sizes.

    Args:
        millimetres: pixel sizes in mm.
    """
    return all(MIN_SPACING_MM <= size <= MAX_SPACING_MM for size in millimetres)


def is_plausible_depth(row_count: int, row_spacing: float) -> bool:
    """Return whether a scan can have this height. A spacing given in cm makes it ten times too small.

    Args:
        row_count: frame height in pixels.
        row_spacing: mm between rows.
    """
    depth = row_count * row_spacing
    return depth <= MAX_DEPTH_MM and all(
        row_spacing >= spacing or depth >= min_depth for spacing, min_depth in MIN_DEPTH_MM_BY_SPACING.items()
    )


def check_size(name: str, rows: int, columns: int, frames: int = 1) -> None:
    """Raise `InputError` if a file has no pixels, or exceeds the size limits.

    Args:
        name: the file name, for messages.
        rows: frame height in pixels.
        columns: frame width in pixels.
        frames: the number of frames.
    """
    if min(rows, columns, frames) < 1:
        raise InputError(f"{name} holds no pixels.", "Export it again.")
    if max(rows, columns) > MAX_SIDE:
        raise InputError(
            f"{name} is {columns}x{rows}, over the limit of {MAX_SIDE} pixels a side.",
            "Export the frame at the scanner's own size.",
        )
    if frames > MAX_FRAMES or frames * rows * columns > MAX_PIXELS:
        raise InputError(
            f"{name} has {frames} frames of {columns}x{rows}, over the limit of {MAX_FRAMES} frames "
            f"or {MAX_PIXELS} pixels in all.",
            "Export a shorter clip.",
        )
