"""Local entropy by sliding histograms. It takes over half of the time of a measurement."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rcaf_monai.imaging.frame import Mask, Pixels
from rcaf_monai.quantitative.morphology import find_bounding_window

_MAX_PAIRED_FOOTPRINT_SIZE = 1200
"""In pixels. The lookup table for pairs of counts grows with the square of the footprint size."""


def compute_local_entropy(pixels: Pixels, mask: Mask, footprint: Mask) -> NDArray[np.float64]:
    """Return the entropy in bits of the grey levels under the footprint, for each mask pixel in row order.

    Equals `skimage.filters.rank.entropy` on a mirror-padded frame, and is several times as fast. Each column
    has one histogram. Moving down a row subtracts the footprint's upper edge and adds its lower edge.

    Args:
        pixels: 8-bit grey levels, shape (rows, columns).
        mask: the pixels at which the entropy is computed, shape (rows, columns).
        footprint: a centred disc, as from `make_disc`.
    """
    rows, columns = find_bounding_window(mask)
    height, width = footprint.shape
    padded = np.pad(pixels, [(height // 2,), (width // 2,)], mode="symmetric")
    patch = padded[rows.start : rows.stop + height - 1, columns.start : columns.stop + width - 1]
    mask = mask[rows, columns]
    histograms = _ColumnHistograms(patch, mask.shape[1], int(footprint.sum()))
    top_rows, column_offsets = footprint.argmax(axis=0), np.arange(width)

    entropy = np.zeros(mask.shape)
    histograms.update_counts(np.add, *footprint.nonzero())
    for row, mask_row in enumerate(mask):
        if row:
            histograms.update_counts(np.subtract, row - 1 + top_rows, column_offsets)
            histograms.update_counts(np.add, row - 1 + height - top_rows, column_offsets)
        span = slice(mask_row.argmax(), len(mask_row) - mask_row[::-1].argmax())
        entropy[row, span] = histograms.compute_entropy(span)
    return entropy[mask]


class _ColumnHistograms:
    """One histogram of `footprint_size` pixels for each column, evaluated with a lookup table of −p log p.

    To reduce the number of lookups, a grey level that does not occur has no bin, and each bin stores the
    counts of two levels as the two digits of a number in base `footprint_size + 1`.
    """

    def __init__(self, patch: Pixels, column_count: int, footprint_size: int) -> None:
        is_paired = footprint_size <= _MAX_PAIRED_FOOTPRINT_SIZE
        level_ranks = np.bincount(patch.ravel()).astype(bool).cumsum() - 1
        bin_indices, digits = np.divmod(level_ranks.clip(0), 2 if is_paired else 1)
        self.bin_indices = sliding_window_view(bin_indices.take(patch), column_count, axis=1)
        self.increments = sliding_window_view(
            ((footprint_size + 1) ** digits).take(patch), column_count, axis=1
        )
        self.bins = np.zeros((column_count, bin_indices[-1] + 1), dtype=np.intp)
        self.histogram_offsets = np.arange(column_count) * self.bins.shape[1]
        self.ones = np.ones(self.bins.shape[1])
        counts = np.arange(footprint_size + 1)
        terms = counts / footprint_size * np.log2(footprint_size / counts.clip(1))
        self.lookup_table: NDArray[np.float64] = np.add.outer(terms, terms).ravel() if is_paired else terms

    def update_counts(
        self, operation: np.ufunc, rows: NDArray[np.intp], column_offsets: NDArray[np.intp]
    ) -> None:
        """Add or subtract, in each column's histogram, the pixels at (`rows`, column + `column_offsets`)."""
        flat_indices = self.bin_indices[rows, column_offsets]
        flat_indices += self.histogram_offsets
        operation.at(self.bins.ravel(), flat_indices.ravel(), self.increments[rows, column_offsets].ravel())

    def compute_entropy(self, columns: slice) -> NDArray[np.float64]:
        """Return the entropy in bits of the histograms of `columns`."""
        return self.lookup_table.take(self.bins[columns]) @ self.ones
