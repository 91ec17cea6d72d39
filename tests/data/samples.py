"""Small files for the data tests."""

import numpy as np
from PIL import Image
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, UltrasoundImageStorage, generate_uid
from scipy import ndimage

SHAPE = (72, 96)


def make_speckle(seed, shape=SHAPE):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), (0.7, 1.2))
    return (110 + 35 * noise / noise.std()).clip(10, 250).astype(np.uint8)


def make_nodule_mask(shape=SHAPE):
    """Return a mask that differs from each of its flips and rotations."""
    mask = np.zeros(shape, bool)
    mask[10:40, 20:40] = mask[28:40, 20:62] = True
    return mask


def save_image(path, values, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path, **options)
    return path


def write_cohort(directory, text, frame_count=4):
    """Write a manifest with this text, beside `images/<n>.png` and `mask.png`."""
    for number in range(frame_count):
        save_image(directory / "images" / f"{number}.png", make_speckle(number))
    save_image(directory / "mask.png", make_nodule_mask())
    path = directory / "cohort.csv"
    path.write_bytes(text.encode())
    return path


def build_dicom(values, photometric="MONOCHROME2", bits=8, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.set_pixel_data(values, photometric, bits)
    dataset.update(
        {"SOPClassUID": UltrasoundImageStorage, "SOPInstanceUID": generate_uid(), "Modality": "US"}
        | {"PatientID": "p", "StudyInstanceUID": "1.2.3"}
        | tags
    )
    return dataset


def save_dicom(path, dataset):
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def add_color_flow(grey, colour=(220, 30, 20)):
    rgb = np.dstack([grey] * 3)
    rgb[30:42, 50:66] = colour
    return rgb
