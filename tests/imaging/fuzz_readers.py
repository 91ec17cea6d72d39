"""Read mutated image and mask files under memory and time limits. Any other outcome than a result or an
`InputError` ends the process with a nonzero status, after it has printed the case's seed.

Usage: python -m tests.imaging.fuzz_readers OUTPUT_DIRECTORY FIRST_SEED CASE_COUNT
"""

import gzip
import random
import re
import resource
import signal
import struct
import sys
import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from rcaf_monai import InputError, read_frames
from rcaf_monai.data.loading import load_annotated_frames
from tests.data.samples import make_nodule_mask, make_speckle, save_image
from tests.imaging import encodings
from tests.imaging.annotation_files import (
    COMPRESSED_RUNS,
    CONTOUR,
    encode_runs,
    save_coco,
    save_cvat,
    save_labelme,
)
from tests.imaging.segmentations import save_segmentation, save_source
from tests.imaging.videos import save_video, save_video_dicom

MAX_ADDRESS_SPACE_BYTES = 2 * 2**30
CASE_TIMEOUT_SECONDS = 20
EXTREME_TEXTS = (
    b"0",
    b"-1",
    b"1",
    b"3",
    b"17",
    b"8000",
    b"2147483647",
    b"99999999999",
    b"nan",
    b"1e308",
    b"",
)
EXTREME_FIELDS = (
    *(struct.pack(order + "h", value) for order in "<>" for value in (0, -1, 1, 7, 8000, 32767)),
    *(struct.pack(order + "i", value) for order in "<>" for value in (0, -1, 8000, 2**31 - 1)),
    *(struct.pack("<f", value) for value in (np.nan, np.inf, 1e30, -1)),
)


def write_seed_files(directory):
    mask = make_nodule_mask() * np.uint8(255)
    clip = np.stack([mask] * 3)
    writers = encodings.MASK_WRITERS
    names = [
        "bmp",
        "png_exif6",
        "jpg_exif3",
        "tif_exif1",
        "white_is_zero",
        "dcm2niix",
        "slicer_RAS",
        "pynrrd",
    ]
    names += [f"{suffix}_RAS" for suffix in ("nii", "nii.gz", "nrrd", "nhdr", "mha", "mhd")]
    paths = [writers[name][0](directory / f"seed{index}", mask) for index, name in enumerate(names)]
    Image.fromarray(mask).convert("P").save(directory / "palette.png")
    pages = {"save_all": True, "append_images": [Image.fromarray(mask)], "compression": "tiff_lzw"}
    encodings.sitk.WriteImage(encodings.build_itk_image(clip), directory / "compressed.mha", True)
    return [
        *paths,
        *write_video_seeds(directory),
        *write_annotation_seeds(directory),
        directory / "palette.png",
        directory / "compressed.mha",
        save_image(directory / "pages.tif", mask, **pages),
        save_image(directory / "wide.png", mask * np.uint16(257)),
        encodings.save_itk(directory / "float", clip.astype(np.float32), "nii"),
        encodings.save_nrrd(
            directory / "list.nrrd", clip, "kinds: domain domain list", "spacings: 0.1 0.1 nan"
        ),
    ]


def write_video_seeds(directory):
    frames = [make_speckle(0) // 32 * 32] * 3
    names = {"h264.mp4": "libx264", "hevc.mov": "libx265", "mpeg4.avi": "mpeg4", "mpeg2.mpg": "mpeg2video"}
    paths = [save_video(directory / name, frames, codec) for name, codec in names.items()]
    return [*paths, save_video_dicom(directory / "video.dcm", paths[0], frames)]


def write_annotation_seeds(directory):
    """Write masks that name their image: `image.dcm` by UID, or `image.png` by file name."""
    mask, image = make_nodule_mask(), save_source(directory / "image.dcm")
    polygon = ("nodule", CONTOUR)
    runs = [("nodule", {"size": mask.shape, "counts": c}) for c in (encode_runs(mask.T), COMPRESSED_RUNS)]
    elements = [
        '<ellipse label="nodule" cx="48" cy="36" rx="30" ry="12"/>',
        '<mask label="nodule" rle="1, 5" left="20" top="10" width="3" height="2"/>',
    ]
    return [
        save_labelme(directory / "labelme", [("image.png", [polygon])]),
        save_coco(directory / "coco", [("image.png", [polygon, *runs])]),
        save_cvat(directory / "cvat", [("image.png", [polygon, *elements])]),
        save_segmentation(directory / "binary.seg", [image], mask[None]),
        save_segmentation(directory / "labels.seg", [image], mask[None], kind="LABELMAP"),
    ]


def mutate_bytes(content, generator):
    content = bytearray(content)
    for _ in range(generator.choice((1, 1, 2, 4))):
        position = generator.randrange(min(len(content), generator.choice((128, 400, 3000, 10**6))) + 1)
        numbers = list(re.finditer(rb"(?<=[ (,=])-?[\d.]+", bytes(content[:1000])))
        lines = bytes(content).split(b"\n", 24)
        kind = generator.randrange(8)
        if kind < 2 and numbers:
            content[slice(*generator.choice(numbers).span())] = generator.choice(EXTREME_TEXTS)
        elif kind < 4:
            field = generator.choice(EXTREME_FIELDS)
            content[position & ~1 : (position & ~1) + len(field)] = field
        elif kind < 6:
            content[position : position + 1] = generator.randbytes(1)
        elif kind == 6:
            index = generator.randrange(len(lines))
            lines[index : index + 1] = generator.choice(([], [lines[index]] * 2, [lines[index] * 40]))
            content = bytearray(b"\n".join(lines))
        else:
            del content[position:]
    return bytes(content)


def write_case(seed_paths, seed):
    generator = random.Random(seed)
    source = generator.choice(seed_paths)
    content = source.read_bytes()
    if source.suffix == ".gz" and generator.random() < 0.8:
        content = gzip.compress(mutate_bytes(gzip.decompress(content), generator))
    else:
        content = mutate_bytes(content, generator)
    path = source.with_name(f"case_{source.name}")
    path.write_bytes(content)
    return path


def run_cases(directory, first_seed, case_count):
    """Return the numbers of results and refusals."""
    seed_paths = write_seed_files(directory)
    save_image(directory / "image.png", make_speckle(0))
    resource.setrlimit(resource.RLIMIT_AS, (MAX_ADDRESS_SPACE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    result_count = refusal_count = 0
    for seed in range(first_seed, first_seed + case_count):
        path = write_case(seed_paths, seed)
        print(seed, path.name, flush=True)
        signal.alarm(CASE_TIMEOUT_SECONDS)  # the default action ends the process, in native code too
        image = directory / ("image.dcm" if path.suffix == ".seg" else "image.png")
        for read, arguments in ((read_frames, (path,)), (load_annotated_frames, (image, path))):
            try:
                read(*arguments)
                result_count += 1
            except InputError as error:
                if re.search(r"allocate|bad_alloc", str(error.__cause__)):
                    raise MemoryError(path.name) from error
                refusal_count += 1
    return result_count, refusal_count


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(*run_cases(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])))
