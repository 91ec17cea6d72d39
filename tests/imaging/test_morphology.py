import numpy as np
import pytest
from scipy import ndimage

from rcaf_monai.imaging.morphology import dilate_mask, erode_mask


@pytest.mark.parametrize("size", [1, 3, 7, (1, 5), (15, 1), (3, 41)])
@pytest.mark.parametrize("shape", [(1, 1), (30, 1), (37, 53)])
def test_erosion_and_dilation_match_scipy(size, shape):
    mask = np.random.default_rng(0).random(shape) > 0.02
    assert np.array_equal(erode_mask(mask, size), ndimage.minimum_filter(mask, size, mode="constant", cval=1))
    assert np.array_equal(dilate_mask(~mask, size), ndimage.maximum_filter(~mask, size, mode="constant"))
