import numpy as np
import pytest
from skimage.filters import rank

from rcaf_monai.quantitative.entropy import compute_local_entropy
from rcaf_monai.quantitative.morphology import make_disc


@pytest.mark.parametrize("spacing", [(0.06, 0.06), (0.3, 0.1), (0.03, 0.03)])  # 0.03 disables paired bins
@pytest.mark.parametrize("levels", [(0, 256), (90, 93), (255, 256)])
def test_local_entropy_matches_scikit_image_on_mirror_padded_frame(spacing, levels):
    rng, footprint = np.random.default_rng(0), make_disc(0.7, spacing)
    pixels, mask = rng.integers(*levels, (30, 41), np.uint8), rng.random((30, 41)) < 0.5
    mask[7] = False
    expected = rank.entropy(np.pad(pixels, 25, mode="symmetric"), footprint)[25:-25, 25:-25]
    np.testing.assert_allclose(compute_local_entropy(pixels, mask, footprint), expected[mask], atol=1e-12)
