import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from rcaf_monai.data.cohort import Sample
from rcaf_monai.data.loading import load_sample
from rcaf_monai.data.phantom import simulate_frames
from rcaf_monai.evaluation.segmentation import compute_segmentation_metrics
from rcaf_monai.imaging.scan_area import ScanArea
from rcaf_monai.transforms.segmenter import LoadFramed, ResizeFramed, RestoreMaskd, SaveMaskd

RESTORE = RestoreMaskd(threshold=0.5, speck=0.005)


@pytest.mark.parametrize("seed", range(3))
def test_restore_inverts_resize(seed):
    annotated = simulate_frames(label=seed % 2, seed=seed)[0]
    resized = ResizeFramed(196)({"image": annotated.frame.pixels, "label": annotated.mask})
    assert resized["area"].crop(annotated.mask).size < annotated.mask.size
    restored = RESTORE(resized | {"pred": resized["label"] - 0.5})["pred"][0]
    assert compute_segmentation_metrics(restored, annotated.mask).dice > 0.985


def test_restore_fills_holes_and_removes_small_components():
    expected = np.zeros((50, 50), bool)
    expected[5:25, 5:25] = expected[40:45, 40:45] = True
    prediction = expected.copy()
    prediction[10:15, 10:15], prediction[30:32, 2:4] = False, True
    data = {
        "pred": torch.tensor(prediction).float()[None] - 0.5,
        "area": ScanArea.from_shape(prediction.shape),
    }
    assert np.array_equal(RESTORE(data)["pred"][0], expected)


@pytest.mark.parametrize(("peak", "expected_area"), [(0.0, 500), (0.9, 400), (0.99, 0)])
def test_restore_keeps_whole_components_that_reach_the_peak(peak, expected_area):
    probabilities = torch.full((1, 50, 50), 0.1)
    probabilities[:, 5:25, 5:25] = probabilities[:, 35:45, 35:45] = 0.6
    probabilities[:, 10, 10] = 0.95
    data = {"pred": probabilities.logit(), "area": ScanArea.from_shape((50, 50))}
    assert RestoreMaskd(threshold=0.5, speck=0.005, peak=peak)(data)["pred"].sum() == expected_area


def test_restored_mask_is_empty_outside_the_scan_area():
    blank = np.zeros((20, 30), bool)
    blank[:5, :5] = True
    area = ScanArea((40, 50), (slice(10, 30), slice(5, 35)), blank)
    assert np.array_equal(
        RESTORE({"pred": torch.ones(1, 14, 14), "area": area})["pred"][0], area.paste(~blank)
    )


@pytest.mark.parametrize("exif_orientation", [1, 3, 6])
def test_saved_mask_is_aligned_with_the_stored_image(exif_orientation, tmp_path):
    stored, exif, image_path = np.full((40, 60), 50, np.uint8), Image.Exif(), tmp_path / "scan.png"
    stored[5:15, 10:30], exif[ExifTags.Base.Orientation] = 200, exif_orientation
    Image.fromarray(stored).save(image_path, exif=exif)
    data = LoadFramed()({"image": str(image_path)})
    mask, mask_path = data["image"] > 100, tmp_path / "masks/scan.png-mask.png"
    SaveMaskd(str(mask_path.parent))(data | {"pred": mask[None]})
    assert np.array_equal(np.asarray(Image.open(mask_path)) > 0, stored > 100)
    assert np.array_equal(load_sample(Sample(image_path, mask=mask_path)).mask, mask)
