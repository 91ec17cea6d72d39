"""Count the split screens that are found, and draw them on contact sheets. docs/panes.md has the results.

python -m scripts.measure_panes ddti DDTI OUTPUT_DIRECTORY
python -m scripts.measure_panes images IMAGE_DIRECTORY OUTPUT_DIRECTORY
"""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import fire
import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.opening import open_cohort
from rcaf_monai.imaging.frame import Mask
from rcaf_monai.imaging.io.readers import read_frames
from rcaf_monai.imaging.scan_area import find_scan_area
from rcaf_monai.imaging.seam import find_seam
from rcaf_monai.quantitative.dimensions import measure_dimensions

MIN_DDTI_SPLIT_WIDTH = 430
"""DDTI's scan is at most 385 pixels wide with one view, and at least 486 with two."""
TILE_SIZE, TILES_PER_ROW, TILES_PER_SHEET = (224, 150), 7, 42


def measure_images(image_directory: str, output_directory: str, pattern: str = "*") -> list[Path]:
    """Print the number of frames that are split and the median time, and return those frames.

    Args:
        image_directory: holds stills.
        output_directory: receives contact sheets of the split frames.
        pattern: a glob that selects frames.
    """
    seams, seconds = {}, []
    for path in sorted(Path(image_directory).glob(pattern)):
        pixels, start = read_frames(path)[0].pixels, time.process_time()
        seam = find_seam(pixels)
        seconds.append(time.process_time() - start)
        if seam is not None:
            seams[path] = seam
    print(f"{len(seams)} of {len(seconds)} frames are split; {1000 * np.median(seconds):.1f} ms of CPU each")
    _write_contact_sheets(list(seams.items()), Path(output_directory))
    return list(seams)


def measure_ddti(ddti_directory: str, output_directory: str) -> None:
    """Compare the detection with DDTI's screen layout, and taller-than-wide with its contours.

    Args:
        ddti_directory: DDTI in its original layout.
        output_directory: receives contact sheets of the split frames.
    """
    detected, labelled = set(measure_images(ddti_directory, output_directory, "*.jpg")), set()
    for path in Path(ddti_directory).glob("*.jpg"):
        columns = find_scan_area(read_frames(path)[0].pixels).box[1]
        if columns.stop - columns.start >= MIN_DDTI_SPLIT_WIDTH:
            labelled.add(path)
    print(f"{len(labelled)} split screens; missed: {sorted(path.stem for path in labelled - detected)}")
    print(f"single frames that are split: {sorted(path.stem for path in detected - labelled)}")

    answers, split_names = Counter[bool | None](), {path.name for path in labelled}
    for exam in open_cohort(Path(ddti_directory), labels=False).exams:
        for sample in (sample for sample in exam.samples if sample.image.name in split_names):
            annotated = load_sample(replace(sample, spacing=(0.1, 0.1)))  # shape needs only square pixels
            if annotated.mask is not None and _has_tall_component(annotated.mask):
                answer = measure_dimensions([annotated], [""]).taller_than_wide
                answers[answer] += 1
                if answer is False:
                    print(f"{sample.image.stem} has a taller-than-wide contour, and the answer is no")
    print(f"answers for split screens with a taller-than-wide contour: {dict(answers)}")


def _has_tall_component(mask: Mask) -> bool:
    boxes = ndimage.find_objects(ndimage.label(mask)[0])
    return any(rows.stop - rows.start > columns.stop - columns.start for rows, columns in boxes)


def _write_contact_sheets(seams: Sequence[tuple[Path, int]], output_directory: Path) -> None:
    """Draw each frame with a red tick above and below its seam."""
    output_directory.mkdir(parents=True, exist_ok=True)
    width, height = TILE_SIZE
    for start in range(0, len(seams), TILES_PER_SHEET):
        sheet = Image.new("RGB", (TILES_PER_ROW * width, TILES_PER_SHEET // TILES_PER_ROW * height))
        for index, (path, seam) in enumerate(seams[start : start + TILES_PER_SHEET]):
            image = Image.open(path).convert("RGB")
            tile, x = image.resize(TILE_SIZE), seam * width / image.width
            draw = ImageDraw.Draw(tile)
            for y in 0, height - 12:
                draw.line([x, y, x, y + 12], "red", 2)
            draw.text((2, height - 14), path.stem, "yellow")
            sheet.paste(tile, (index % TILES_PER_ROW * width, index // TILES_PER_ROW * height))
        sheet.save(output_directory / f"sheet-{start // TILES_PER_SHEET + 1}.png")


if __name__ == "__main__":
    fire.Fire({"ddti": measure_ddti, "images": measure_images})
