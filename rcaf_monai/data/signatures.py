"""Texture signatures, which recognise a frame after cropping, flipping, rescaling or recompression.

A signature is a few binary codes. Each describes the speckle of one patch, centred on a keypoint so that it
moves with the tissue when the frame is cropped. A code is the signs of fixed random projections of the
patch's fine texture. It holds no position, grey level or coarse structure, so no image can be rebuilt.
"""

import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from math import floor, log2, sqrt

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rcaf_monai.data.cohort import Sample
from rcaf_monai.imaging.frame import Mask, Pixels

Codes = NDArray[np.uint8]
"""Shape (code_count, CODE_BYTES)."""
Words = NDArray[np.uint64]
Indices = NDArray[np.intp]
FloatArray = NDArray[np.float32]

CODE_BYTES = 32
GRID_SIDE = 96
"""The nominal number of cells along each side of a scan."""
PATCH_SIDE = 36
"""In cells."""
KEYPOINTS_PER_GRID = 5
KEYPOINT_SIGMA = 2.0
"""The scale of the blobs that serve as keypoints, in cells."""
MIN_CONTRAST = 0.05
"""The mixed difference, in grey levels, above which a cell is textured."""
MIN_TEXTURED_FRACTION = 0.75
"""The fraction of a patch that must be textured."""
TEXT_GAIN, TEXT_OFFSET = 1.5, 50
"""A cell is text if it exceeds the local background times this gain, plus this offset in grey levels."""
MAX_TEXT_FRACTION = 0.04
"""The fraction of a patch that may be text. Different frames can have the same burnt-in text."""
MAX_DISTANCE = 60
"""The Hamming distance up to which codes match. Unrelated ones differ in about 115 of 256 bits."""
NEIGHBOR_COUNT = 2
"""The number of codes on each side, in a sort order, that a code is compared with."""
_FLIP_PARITIES = ((1, 1), (1, -1), (-1, 1), (-1, -1))
"""The parity of the projections of each 64-bit word of a code, under a vertical and a horizontal flip."""


def compute_signature(scan: Pixels) -> bytes:
    """Return the concatenated codes of a scan; empty if it is too small or has no texture.

    Args:
        scan: a frame cropped to its scan area, shape (rows, columns).
    """
    image = Image.fromarray(scan).convert("F")
    patches = [patch for size in _list_cell_sizes(*scan.shape) for patch in _extract_patches(image, size)]
    if not patches:
        return b""
    return np.packbits(np.reshape(patches, (len(patches), -1)) @ _build_projections() > 0).tobytes()


def stack_signatures(samples: Sequence[Sample]) -> Codes:
    """Return the codes of validated `samples`, sorted so that they do not show which belong to one frame."""
    return np.unique(_stack_codes([sample.signature for sample in samples])[0], axis=0)


def match_signatures(samples: Sequence[Sample], stored_codes: Codes) -> list[bool]:
    """Return, for each sample, whether it is a copy of a frame whose codes are stored.

    Args:
        samples: validated samples.
        stored_codes: the result of `stack_signatures`, shape (code_count, 32).
    """
    codes, owners = _stack_codes([sample.signature for sample in samples])
    matched = np.zeros(len(samples), bool)
    for key_index in range(CODE_BYTES if len(stored_codes) else 0):
        order, keys, words = _sort_codes(codes, key_index)
        _, stored_keys, stored_words = _sort_codes(stored_codes, key_index)
        indices = np.searchsorted(stored_keys, keys)
        for offset in range(-NEIGHBOR_COUNT, NEIGHBOR_COUNT):
            neighbors = np.take(stored_words, indices + offset, axis=0, mode="clip")
            matched[owners[order[_match_words(words, neighbors)]]] = True
    return [bool(is_matched) for is_matched in matched]


def find_duplicate_pairs(signatures: Sequence[bytes]) -> Indices:
    """Return index pairs, shape (pair_count, 2), that connect each set of copies among `signatures`."""
    codes, owners = _stack_codes(signatures)
    pair_ids = []
    for key_index in range(CODE_BYTES):
        order, _, words = _sort_codes(codes, key_index)
        for offset in range(1, NEIGHBOR_COUNT + 1):
            indices = np.flatnonzero(_match_words(words[:-offset], words[offset:]))
            first, second = np.sort(owners[order[np.stack([indices, indices + offset])]], axis=0)
            pair_ids.append((first * len(signatures) + second)[first != second])
    return np.stack(np.divmod(np.unique(np.concatenate(pair_ids)), max(len(signatures), 1)), axis=1)


def _list_cell_sizes(row_count: int, column_count: int) -> list[tuple[float, float]]:
    """Return the (height, width) in pixels of a cell of each grid.

    The first grid scales with the scan, so a rescaled copy shares it. The others are adjacent powers of √2,
    so a cropped copy shares one of them. No cell is smaller than a pixel.
    """
    exponent = floor(2 * log2(sqrt(row_count * column_count) / GRID_SIDE))
    sizes = [(row_count / GRID_SIDE, column_count / GRID_SIDE)]
    sizes += [(2 ** (power / 2), 2 ** (power / 2)) for power in (exponent, exponent + 1)]
    return sorted({(max(height, 1.0), max(width, 1.0)) for height, width in sizes})


def _extract_patches(image: Image.Image, cell_size: tuple[float, float]) -> Iterator[FloatArray]:
    """Yield the fine texture around each keypoint of one grid, shape (PATCH_SIDE, PATCH_SIDE), in [-1, 1]."""
    cell_height, cell_width = cell_size
    side = PATCH_SIDE + 2
    grid_size = int(image.width / cell_width + 1e-6), int(image.height / cell_height + 1e-6)
    if min(grid_size) <= side + 2:
        return
    # The grid is centred, so that a flipped scan has the flipped grid.
    left = max((image.width - grid_size[0] * cell_width) / 2, 0)
    top = max((image.height - grid_size[1] * cell_height) / 2, 0)
    grid = image.resize(
        grid_size, Image.Resampling.BILINEAR, (left, top, image.width - left, image.height - top)
    )
    for row, column in _find_keypoints(np.asarray(grid), margin=side // 2 + 1):
        x, y = left + (column - side / 2) * cell_width, top + (row - side / 2) * cell_height
        box = x, y, x + side * cell_width, y + side * cell_height
        patch = np.asarray(image.resize((side, side), Image.Resampling.BILINEAR, box))
        texture = _compute_mixed_difference(patch)
        lower_quartile = np.partition(np.abs(texture), texture.size // 4, axis=None)[texture.size // 4]
        # Clipping limits the weight of calipers.
        yield np.clip(texture / (2 * max(float(lower_quartile), MIN_CONTRAST)), -1, 1)


def _compute_mixed_difference(values: FloatArray) -> FloatArray:
    """Return the fine texture. Tissue layers, straight edges and brightness, common to patients, cancel."""
    return values[2:, 2:] - values[2:, :-2] - values[:-2, 2:] + values[:-2, :-2]


def _find_speckle_cells(grid: FloatArray) -> Mask:
    """Return the cells whose patch is mostly textured and nearly free of text."""
    from scipy import ndimage

    background = ndimage.grey_opening(grid, 5)
    speckle_contrast = 3 * float(np.median((grid - background)[::2, ::2]))
    is_text = grid > TEXT_GAIN * background + max(TEXT_OFFSET, speckle_contrast)
    is_textured = np.pad(np.abs(_compute_mixed_difference(grid)) > MIN_CONTRAST, 1)
    text_fraction, textured_fraction = (
        ndimage.uniform_filter(cells.astype(np.float32), PATCH_SIDE + 1) for cells in (is_text, is_textured)
    )
    return np.asarray((text_fraction <= MAX_TEXT_FRACTION) & (textured_fraction >= MIN_TEXTURED_FRACTION))


def _find_keypoints(grid: FloatArray, margin: int) -> list[tuple[float, float]]:
    """Return the sub-cell (row, column) of the strongest blobs, by the determinant of the Hessian."""
    from scipy import ndimage

    smooth = ndimage.gaussian_filter(np.sqrt(np.maximum(grid, 0)), KEYPOINT_SIGMA)
    center = smooth[1:-1, 1:-1]
    vertical = smooth[2:, 1:-1] + smooth[:-2, 1:-1] - 2 * center
    horizontal = smooth[1:-1, 2:] + smooth[1:-1, :-2] - 2 * center
    mixed = _compute_mixed_difference(smooth) / 4
    response = np.pad(vertical * horizontal - mixed**2, 1)
    is_peak = (response == ndimage.maximum_filter(response, 5)) & (response > 0)
    is_peak &= _find_speckle_cells(grid)
    peaks = np.argwhere(is_peak[margin:-margin, margin:-margin]) + margin
    strongest = peaks[np.argsort(-response[tuple(peaks.T)])[:KEYPOINTS_PER_GRID]]
    return [
        (
            row + 0.5 + _interpolate_peak(*response[row - 1 : row + 2, column].tolist()),
            column + 0.5 + _interpolate_peak(*response[row, column - 1 : column + 2].tolist()),
        )
        for row, column in strongest.tolist()
    ]


def _interpolate_peak(before: float, peak: float, after: float) -> float:
    """Return the offset, in [-0.5, 0.5], of the maximum of the parabola through three values."""
    curvature = before - 2 * peak + after
    return (before - after) / (2 * curvature) if curvature else 0.0


@cache
def _build_projections() -> FloatArray:
    """Return the projections, shape (PATCH_SIDE², 8 * CODE_BYTES). Stored codes depend on their values."""
    shape = (len(_FLIP_PARITIES), 8 * CODE_BYTES // len(_FLIP_PARITIES), PATCH_SIDE // 2, PATCH_SIDE // 2)
    # NumPy does not guarantee the stream of a Generator across versions, whereas a hash is fixed.
    stream = hashlib.shake_128(b"rcaf-monai texture signature 1").digest(int(np.prod(shape)))
    quadrants = np.frombuffer(stream, np.uint8).reshape(shape).astype(np.float32) - 127.5
    projections = []
    for quadrant, (vertical_parity, horizontal_parity) in zip(quadrants, _FLIP_PARITIES, strict=True):
        upper_half = np.concatenate([quadrant, horizontal_parity * quadrant[:, :, ::-1]], axis=2)
        projections.append(np.concatenate([upper_half, vertical_parity * upper_half[:, ::-1]], axis=1))
    return np.concatenate(projections).reshape(8 * CODE_BYTES, -1).T


def _stack_codes(signatures: Sequence[bytes]) -> tuple[Codes, Indices]:
    """Return all codes, and for each the index of its signature."""
    codes = np.frombuffer(b"".join(signatures), np.uint8).reshape(-1, CODE_BYTES)
    code_counts = np.array([len(signature) // CODE_BYTES for signature in signatures], np.intp)
    return codes, np.repeat(np.arange(len(signatures)), code_counts)


def _sort_codes(codes: Codes, key_index: int) -> tuple[Indices, Words, Words]:
    """Return the order, keys and words of `codes`, sorted by a rotation of one word.

    Matching codes share a long prefix of some key, so only neighbours are compared, in O(n log n) time.
    """
    words = np.ascontiguousarray(codes).view("<u8")
    word_index, rotation = divmod(key_index, 8)
    keys = np.roll(codes[:, 8 * word_index : 8 * word_index + 8], rotation, axis=1).view("<u8")[:, 0]
    keys = np.minimum(keys, ~keys)
    order = np.argsort(keys, kind="stable")
    return order, keys[order], np.take(words, order, axis=0)


def _match_words(first: Words, second: Words) -> NDArray[np.bool_]:
    """Return whether each pair of codes matches. A flip inverts whole words, so inverted words match too."""
    distances = np.bitwise_count(first ^ second)
    return np.asarray(np.einsum("ij->i", np.minimum(distances, 64 - distances)) <= MAX_DISTANCE)
