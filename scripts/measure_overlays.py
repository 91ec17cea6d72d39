"""Count the images in which overlays are detected, and time the detector.

python -m scripts.measure_overlays IMAGE [IMAGE ...]
"""

import time
from pathlib import Path

import fire
import numpy as np

from rcaf_monai.imaging.io.readers import read_frames
from rcaf_monai.imaging.overlays import detect_overlays
from rcaf_monai.imaging.scan_area import find_scan_area


def measure_overlays(*paths: str) -> None:
    """Print each image that has overlays, then the totals.

    Args:
        paths: still images.
    """
    seconds, marked_count = [], 0
    for path in map(Path, paths):
        pixels = read_frames(path)[0].pixels
        scan = find_scan_area(pixels).crop(pixels)
        start = time.process_time()
        overlays = detect_overlays(scan)
        seconds.append(time.process_time() - start)
        if overlays.mask.any():
            marked_count += 1
            print(f"{path.name}: {len(overlays.calipers)} calipers{', text' * overlays.has_text}")
    print(f"{marked_count} of {len(paths)} images have overlays; median {1000 * np.median(seconds):.0f} ms")


if __name__ == "__main__":
    fire.Fire(measure_overlays)
