import pytest
import torch
from monai.transforms import Compose, LoadImaged
from PIL import Image

from rcaf_monai.errors import InputError
from rcaf_monai.imaging.morphology import erode_mask
from rcaf_monai.quantitative.features import measure
from rcaf_monai.quantitative.settings import FEATURES
from rcaf_monai.transforms.quantitative import QuantitativeFeaturesd
from tests.quantitative.phantoms import make_speckled_nodule

SPACING = (0.1, 0.2)
PIXELS, MASK = make_speckled_nodule((160, 100), SPACING, 7, seed=0)
GLAND = make_speckled_nodule((160, 100), SPACING, 12, seed=0)[1]
ARRAYS = {"image": PIXELS, "mask": MASK, "parenchyma": GLAND}


@pytest.fixture
def paths(tmp_path):
    for key, array in ARRAYS.items():
        Image.fromarray(array).save(tmp_path / f"{key}.png")
    return {key: str(tmp_path / f"{key}.png") for key in ARRAYS}


def test_paths_tensors_and_loaded_images_match_measure(paths):
    values = measure(PIXELS, MASK, SPACING, GLAND).values
    tensors = {key: torch.from_numpy(array)[None].float() for key, array in ARRAYS.items()}
    loading = Compose(
        [LoadImaged(list(ARRAYS), ensure_channel_first=True), QuantitativeFeaturesd(depth_axis=1)]
    )
    for transform, data in (
        (QuantitativeFeaturesd(), paths),
        (QuantitativeFeaturesd(), tensors),
        (loading, paths),
    ):
        assert transform(data | {"spacing": SPACING})["features"].tolist() == [
            values[name] for name in FEATURES
        ]


def test_image_loaded_by_monai_requires_depth_axis(paths):
    with pytest.raises(InputError, match="depth_axis=1"):
        QuantitativeFeaturesd()(LoadImaged(["image", "mask"])(paths))


def test_default_affine_is_not_used_as_spacing(paths):
    result = QuantitativeFeaturesd(depth_axis=1)(LoadImaged(["image", "mask"])(paths))
    assert result["features"][0].isnan()
    assert result["features_reasons"].startswith("the pixel spacing is unknown: aspect_ratio")


def test_mask_tensor_is_filled_and_validated():
    item = {"image": torch.from_numpy(PIXELS)[None], "spacing": SPACING}
    contour = torch.from_numpy(MASK & ~erode_mask(MASK, 3))[None]
    expected = measure(PIXELS, MASK, SPACING).values
    assert QuantitativeFeaturesd()(item | {"mask": contour})["features"].tolist() == [
        expected[name] for name in FEATURES
    ]
    dot = torch.zeros_like(contour)
    dot[0, 80, 50:52] = True
    with pytest.raises(InputError, match="dot or a line"):
        QuantitativeFeaturesd()(item | {"mask": dot})
