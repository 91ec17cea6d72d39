"""Writers of phantom DICOM studies, and readers of the Structured Reports made from them."""

import shutil
import subprocess

import highdicom as hd
import numpy as np
from pydicom import Dataset, dcmwrite
from pydicom.encaps import encapsulate
from pydicom.uid import UltrasoundMultiFrameImageStorage, generate_uid
from skimage.measure import points_in_poly

from rcaf_monai.data.phantom import simulate_frames, simulate_sweep
from tests.data.samples import build_dicom, make_speckle, save_dicom

SIZE = 128  # the image size in tests/tiny.yaml


def build_study_tags(patient_id, name, **tags):
    """The attributes that all files of one study have in common."""
    dates = {"PatientBirthDate": "19700102", "StudyDate": "20250304", "StudyTime": "101112"}
    study = {"StudyInstanceUID": generate_uid(), "StudyID": "1", "AccessionNumber": f"A{patient_id}"}
    return {"PatientID": patient_id, "PatientName": name, "PatientSex": "F"} | dates | study | tags


def build_region(x=0.01, y=0.02, units=(3, 3), kind=(1, 1), corner=None):
    """An ultrasound region; `kind` is (RegionSpatialFormat, RegionDataType), `x` and `y` are in cm."""
    region = Dataset()
    region.RegionSpatialFormat, region.RegionDataType = kind
    region.PhysicalUnitsXDirection, region.PhysicalUnitsYDirection = units
    region.PhysicalDeltaX, region.PhysicalDeltaY = x, y
    if corner:
        region.RegionLocationMaxX1, region.RegionLocationMaxY1 = corner
    return region


def write_scan(path, frames, tags):
    """Write a still or a clip in a series of its own, with its spacing in an ultrasound region."""
    pixels = np.squeeze([annotated.frame.pixels for annotated in frames])
    row_mm, column_mm = frames[0].frame.spacing
    region = build_region(x=column_mm / 10, y=row_mm / 10)
    defaults = {"SeriesInstanceUID": generate_uid(), "SequenceOfUltrasoundRegions": [region]}
    if len(frames) > 1:
        defaults["SOPClassUID"] = UltrasoundMultiFrameImageStorage
    return save_dicom(path, build_dicom(pixels, **defaults | tags))


def write_study(directory, tags, *, label=1, seed=1, stills=2, clip=0):
    """Write `stills` stills and a clip of `clip` frames, and return their paths in that order."""
    scans = [[frame] for frame in simulate_frames(label=label, seed=seed, frames=stills, size=SIZE)]
    if clip:
        scans.append(simulate_sweep(label=label, seed=seed, frames=clip, size=SIZE))
    return [write_scan(directory / f"IM{seed}_{n}.dcm", frames, tags) for n, frames in enumerate(scans)]


def write_undecodable_dicom(path, syntax, **tags):
    """Write a valid header with the given transfer syntax, and an arbitrary encapsulated stream."""
    dataset = build_dicom(make_speckle(0), **tags)
    dataset.PixelData = encapsulate([bytes(range(200))])
    dataset["PixelData"].is_undefined_length = True
    dataset.file_meta.TransferSyntaxUID, dataset.preamble = syntax, bytes(128)
    dcmwrite(path, dataset, implicit_vr=False, little_endian=True, force_encoding=True)
    return path


def collect_content_values(parent):
    """The NUM, CODE and TEXT values under a content item, as a list for each concept's meaning."""
    values = {}
    for item in hd.sr.utils.find_content_items(parent, recursive=True):
        if item.ValueType in ("NUM", "CODE", "TEXT"):
            values.setdefault(item.name.meaning, []).append(getattr(item.value, "meaning", item.value))
    return values


def read_report(path):
    """The report, and the values of its measurement group for the exam."""
    report = hd.sr.srread(path)
    return report, collect_content_values(report.content.get_image_measurement_groups()[0][0])


def get_nodule_groups(path):
    """The measurement groups with an image region."""
    return hd.sr.srread(path).content.get_planar_roi_measurement_groups()


def rasterize_polyline(points, shape):
    """The pixels whose centres lie inside an SCOORD polyline of (column, row) points."""
    centres = np.indices(shape)[::-1].reshape(2, -1).T + 0.5
    return points_in_poly(centres, points).reshape(shape)


def find_validator_errors(path):
    """The errors that dciodvfy reports for a file."""
    assert shutil.which("dciodvfy"), "install dicom3tools"
    output = subprocess.run(["dciodvfy", path], capture_output=True, text=True, errors="replace").stderr
    assert {"ComprehensiveSR", "SCImage"} & set(output.splitlines()), output
    return [line for line in output.splitlines() if line.startswith("Error")]
