"""Conversion between a viewer's voxel indices and depth-first pixels."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from rcaf_monai.data.cohort import Sample
from rcaf_monai.errors import InputError
from rcaf_monai.imaging.geometry import Transform
from rcaf_monai.imaging.io.readers import open_clip


class FramePoint(NamedTuple):
    """A pixel of a depth-first frame. All indices are zero-based."""

    frame_index: int
    row: int
    column: int


@dataclass(frozen=True)
class ViewerGrid:
    """A viewer indexes the stored voxels of a file as (x, y, z): column, row and frame."""

    frame_count: int
    frame_shape: tuple[int, int]
    """The rows and columns of a depth-first frame."""
    transform: Transform
    """From stored to depth-first pixels."""

    @classmethod
    def read(cls, sample: Sample) -> Self:
        """Read the header of an image.

        Args:
            sample: the image, with its stated orientation.
        """
        clip = open_clip(sample.image, sample.orientation)
        return cls(clip.length, (clip.shape[0], clip.shape[1]), clip.geometry.transform)

    def parse_points(self, points: object, name: str) -> list[FramePoint]:
        """Return a client's points as depth-first pixels, or raise `InputError`.

        Args:
            points: None, or a list of `[x, y, z]` in voxels. A still needs no `z`.
            name: the request parameter, for messages.
        """
        if not isinstance(points, list | None):
            raise InputError(f"{name} is {points!r}.", "Give a list of [x, y, z] in voxels.")
        return [self._parse_point(point, name) for point in points or ()]

    def convert_to_voxel(self, point: FramePoint) -> tuple[int, int, int]:
        """Return the stored (x, y, z) indices of a depth-first pixel.

        Args:
            point: the pixel.
        """
        y, x = self.transform.invert().apply_to_point((point.row, point.column), self.frame_shape)
        return x, y, point.frame_index

    def _parse_point(self, point: object, name: str) -> FramePoint:
        row_count, column_count = stored_shape = self.transform.permute_pair(self.frame_shape)
        limits = column_count, row_count, self.frame_count
        if not (
            isinstance(point, list)
            and len(point) in ((2, 3) if self.frame_count == 1 else (3,))
            and all(isinstance(value, int | float) for value in point)
        ):
            raise InputError(f"{name} has the point {point!r}.", "Give each point as [x, y, z] in voxels.")
        if not all(0 <= value < limit for value, limit in zip(point, limits, strict=False)):
            raise InputError(
                f"the {name} point {point} is outside the image, whose size is {list(limits)}.",
                "Delete that point, or move it onto the image.",
            )
        x, y, z = map(int, [*point, 0][:3])
        return FramePoint(z, *self.transform.apply_to_point((y, x), stored_shape))
