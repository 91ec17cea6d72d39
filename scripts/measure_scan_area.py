"""Count the frames in which the scan area removes tissue. docs/scan-area.md has the results.

python -m scripts.measure_scan_area IMAGE_DIRECTORY MASK_DIRECTORY [--pattern '*']
"""

from pathlib import Path

import fire
import numpy as np
from PIL import Image

from rcaf_monai.imaging.frame import Mask, Pixels
from rcaf_monai.imaging.morphology import dilate_mask
from rcaf_monai.imaging.scan_area import find_scan_area

LOSS_NAMES = ("nodule mask", "lit non-text pixels", "lit pixels")


def compute_losses(pixels: Pixels, mask: Mask) -> list[float]:
    """Return the fraction of each of `LOSS_NAMES` that is cropped or blanked.

    Args:
        pixels: 8-bit grey levels, shape (rows, columns).
        mask: the nodule, of the same shape.
    """
    is_removed = find_scan_area(pixels).extract_margins(np.ones_like(pixels)) > 0
    is_lit = pixels > np.percentile(pixels, 5) + 16
    is_text = dilate_mask(abs(np.diff(pixels.astype(np.int16), prepend=pixels[:, :1])) >= 80, 7)
    return [
        (region & is_removed).sum() / max(region.sum(), 1) for region in (mask, is_lit & ~is_text, is_lit)
    ]


def main(image_directory: str, mask_directory: str, pattern: str = "*") -> None:
    """Print the number of frames that lose over 5% and over 1% of each region, and the worst frame.

    Args:
        image_directory: holds the frames.
        mask_directory: holds a mask of the same name for each frame; `bus_` becomes `mask_`, as in BUS-BRA.
        pattern: a glob that selects frames.
    """
    paths = sorted(Path(image_directory).glob(pattern))
    losses = np.zeros((len(paths), len(LOSS_NAMES)))
    for index, path in enumerate(paths):
        mask_image = Image.open(Path(mask_directory) / path.name.replace("bus_", "mask_")).convert("RGB")
        mask = np.maximum.reduce([np.asarray(channel) for channel in mask_image.split()]) > 127
        losses[index] = compute_losses(np.asarray(Image.open(path).convert("L")), mask)
    print(f"{len(paths)} frames")
    for name, fractions in zip(LOSS_NAMES, losses.T, strict=True):
        print(
            f"{name}: {(fractions > 0.05).sum()} over 5%, {(fractions > 0.01).sum()} over 1%, "
            f"maximum {fractions.max():.1%} ({paths[fractions.argmax()].name})"
        )


if __name__ == "__main__":
    fire.Fire(main)
