"""Phantom frames in memory: stills, sweeps, and frames without a nodule."""

import numpy as np

from rcaf_monai.data.phantom.patient import Patient, sample_patient
from rcaf_monai.data.phantom.screen import Size, get_scan_window, get_screen_shape, render_blank_screen
from rcaf_monai.data.phantom.tissue import ScanPlane, TissueSlice
from rcaf_monai.imaging.frame import AnnotatedFrame, Frame


def simulate_frames(*, label: int, seed: int, frames: int = 2, size: Size = None) -> list[AnnotatedFrame]:
    """Return one patient's stills, alternately transverse and longitudinal.

    Args:
        label: 1 for malignant, 0 for benign.
        seed: determines the patient, together with `label`.
        frames: the number of frames.
        size: the screen size in pixels; see `Size`.
    """
    rng = np.random.default_rng(seed)
    return simulate_stills(rng, sample_patient(rng, label, "PTC"), frames, size)


def simulate_sweep(
    *, label: int, seed: int, frames: int = 60, on_nodule: float = 0.35, size: Size = None
) -> list[AnnotatedFrame]:
    """Return a transverse clip of the patient that `simulate_frames` gives for this seed and label.

    Args:
        label: 1 for malignant, 0 for benign.
        seed: determines the patient, together with `label`.
        frames: the number of frames.
        on_nodule: the fraction of frames that intersect the nodule. They are consecutive, and the others
            have an all-False mask.
        size: the screen size in pixels; see `Size`.
    """
    rng = np.random.default_rng(seed)
    patient = sample_patient(rng, label, "PTC")
    nodule_center = rng.uniform(on_nodule / 2, 1 - on_nodule / 2)
    offsets = ((np.arange(frames) + 0.5) / frames - nodule_center) * 2 / on_nodule
    return [
        _simulate_frame(np.random.default_rng([seed, 1]), rng, patient, ScanPlane(True, float(offset)), size)
        for offset in offsets
    ]


def simulate_nodule_free(*, seed: int, frames: int = 1, size: Size = None) -> list[AnnotatedFrame]:
    """Return one patient's stills of normal gland, with all-False masks.

    Args:
        seed: determines the patient.
        frames: the number of frames.
        size: the screen size in pixels; see `Size`.
    """
    rng = np.random.default_rng(seed)
    patient = sample_patient(rng, 0, "PTC")
    return [
        _simulate_frame(rng, rng, patient, ScanPlane(index % 2 == 0, offset=2), size)
        for index in range(frames)
    ]


def simulate_stills(
    rng: np.random.Generator, patient: Patient, frame_count: int, size: Size
) -> list[AnnotatedFrame]:
    """Return frames near the centre of the nodule; those at even indices are transverse.

    Args:
        rng: the source of the anatomy and the speckle.
        patient: the patient to scan.
        frame_count: the number of frames.
        size: the screen size in pixels; see `Size`.
    """
    planes = [ScanPlane(index % 2 == 0, rng.uniform(-0.4, 0.4)) for index in range(frame_count)]
    return [_simulate_frame(rng, rng, patient, plane, size) for plane in planes]


def _simulate_frame(
    anatomy_rng: np.random.Generator,
    speckle_rng: np.random.Generator,
    patient: Patient,
    plane: ScanPlane,
    size: Size,
) -> AnnotatedFrame:
    shape = get_screen_shape(size)
    window = get_scan_window(shape)
    pixels = render_blank_screen(
        shape, patient.gain, patient.shortcut == "margin" and patient.label == 1
    ).copy()
    mask, parenchyma = np.zeros((2, *shape), bool)
    tissue = TissueSlice(anatomy_rng, patient, plane, pixels[window].shape)
    pixels[window], mask[window], parenchyma[window] = (
        tissue.render_pixels(speckle_rng),
        tissue.mask,
        tissue.parenchyma,
    )
    return AnnotatedFrame(Frame(pixels, (tissue.spacing, tissue.spacing), synthetic=True), mask, parenchyma)
